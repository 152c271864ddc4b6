"""RLtools on Gymnasium's Pendulum, in a process of its own: it cannot share one with torch.

    python benchmarks/rltools_peer.py sac|ppo

It reads numbers of steps from its input, trains up to each, and answers with the steps so far.
"""

import sys
from typing import Any

import gymnasium as gym
import rltools

ROLLOUT = 4 * 1024


def make_env() -> Any:
    env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1, 1)  # type: ignore[arg-type]
    env.reset(seed=0)
    return env


def main(name: str) -> None:
    if name == "sac":  # its defaults are its own benchmark's settings
        module, stride = rltools.SAC(make_env, enable_evaluation=False, STEP_LIMIT=10**6), 1
    else:
        module, stride = (
            rltools.PPO(
                make_env,
                enable_evaluation=False,
                TOTAL_STEP_LIMIT=10**7,
                N_ENVIRONMENTS=4,
                ON_POLICY_RUNNER_STEPS_PER_ENV=ROLLOUT // 4,
                BATCH_SIZE=256,
                N_EPOCHS=2,
                GAMMA=0.9,
                NORMALIZE_OBSERVATIONS=True,
                EPISODE_STEP_LIMIT=200,
            ),
            ROLLOUT,
        )
    state, steps = module.State(0), 0
    for line in sys.stdin:
        while steps < int(line):
            state.step()
            steps += stride
        print(f"steps {steps}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
