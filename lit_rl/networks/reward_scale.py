"""``normalize_reward`` for a replay, whose rewards stay raw."""

import numpy as np
from torch import Tensor

from lit_rl.networks.normalizer import CLIP, RunningNormalizer
from lit_rl.support.devices import send


class RewardScale(RunningNormalizer):
    """Divides by the deviation of the training environments' discounted returns."""

    def __init__(self) -> None:
        super().__init__(())

    def observe_returns(self, returns: np.ndarray) -> None:
        self.observe(send(returns.ravel(), self.std.device))

    def forward(self, reward: Tensor) -> Tensor:
        return (reward / self.std).clamp(-CLIP, CLIP)
