"""Says which edges checkpoints of maddpg/whispers use.

python benchmarks/kept_edges.py RUN/checkpoints/best.ckpt ...
"""

import sys
from typing import Any

import numpy as np
import torch

import lit_rl
from lit_rl.envs.examples import whispers

EPISODES = 200


def edge_use(model: Any) -> tuple[float, float]:
    """The share of first steps that use the edge that matters, and their mean count of others."""
    env = whispers.parallel_env()
    states = [model.predict(env.reset(seed=episode)[0])[1] for episode in range(EPISODES)]
    memory = torch.as_tensor(np.stack(states)).flatten(1)[:, : model.actor.state_size]
    used = model.actor.edges(memory).float().mean(0)
    return float(used[0, 1]), float(used.sum() - used[0, 1])


if __name__ == "__main__":
    for path in sys.argv[1:]:
        needed, others = edge_use(lit_rl.load(path))
        print(f"{path}: the edge that matters in {needed:.0%} of episodes; {others:.2f} others")
