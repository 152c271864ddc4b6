"""Scores a speaker-listener checkpoint with and without the speaker's message.

python benchmarks/zeroed_message.py RUN/checkpoints/best.ckpt
"""

import sys
from typing import Any

from mpe2 import simple_speaker_listener_v4

import lit_rl

EPISODES = 200
MESSAGE = slice(-3, None)  # the end of the listener's observation


def mean_return(model: Any, hears: bool) -> float:
    env, total = simple_speaker_listener_v4.parallel_env(), 0.0
    for seed in range(EPISODES):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            observations["listener_0"][MESSAGE] *= hears
            observations, rewards, *_ = env.step(model.predict(observations)[0])
            total += rewards["listener_0"]
    return total / EPISODES


if __name__ == "__main__":
    model = lit_rl.load(sys.argv[1])
    print(
        f"with the message {mean_return(model, True):.1f}, zeroed {mean_return(model, False):.1f}"
    )
