"""A reward scale that also keeps returns on a categorical critic's support."""

import torch
from torch import Tensor

from lit_rl.networks.reward_scale import RewardScale


class BoundedRewardScale(RewardScale):
    """Divides by max(std of G, largest abs(G) / limit), for the discounted return G."""

    largest: Tensor

    def __init__(self, limit: float) -> None:
        super().__init__()
        self.limit = limit
        self.register_buffer("largest", torch.zeros(()))

    def observe(self, values: Tensor) -> None:
        super().observe(values)
        seen = values if self.pool is None else self.pool(values)
        torch.maximum(self.largest, seen.abs().max(), out=self.largest)

    def forward(self, reward: Tensor) -> Tensor:
        return reward / torch.maximum(self.std, self.largest / self.limit)
