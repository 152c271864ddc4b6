"""Speed cases for SAC."""

import stable_baselines3 as sb3

from lit_rl import SAC

from timing import Comparison, Ours, Peer

CHEETAH = "HalfCheetahBulletEnv-v0"
WARM_UP = 300


def against_sb3(env: str, width: int, timed_steps: int) -> Comparison:
    sizes = [width, width]
    peer = {"learning_starts": WARM_UP, "policy_kwargs": {"net_arch": sizes}}
    ours = {"env": env, "learning_starts": WARM_UP, "hidden_sizes": sizes}
    learners = {"SB3": Peer(sb3.SAC, env, peer), "lit_rl": Ours(SAC, ours)}
    return Comparison(dict(learners), span=(WARM_UP + 50, WARM_UP + 50 + timed_steps))


CASES = {
    "sac-halfcheetah": against_sb3(CHEETAH, 256, 500),
    "sac-pendulum": against_sb3("Pendulum-v1", 64, 1000),
}
