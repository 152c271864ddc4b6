"""Deep reinforcement learning on PyTorch Lightning. Public is what ``__all__`` lists."""

from lit_rl.algorithms.sac import SAC
from lit_rl.algorithms.stored import load

__all__ = ["SAC", "load"]
