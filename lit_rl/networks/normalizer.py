"""Standardising values by everything seen so far."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

CLIP = 10.0


class RunningNormalizer(nn.Module):
    """(x - mean) / std, clipped. The statistics move only in ``observe``."""

    count: Tensor
    mean: Tensor
    std: Tensor
    squares: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.pool: Callable[[Tensor], Tensor] | None = None
        """Adds the other ranks' values to ours."""
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))
        self.register_buffer("squares", torch.zeros(shape))  # summed squared deviations

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.std).clamp(-CLIP, CLIP)

    def observe(self, values: Tensor) -> None:
        """Add [batch, *shape] to the statistics (Welford's update, for a batch)."""
        values = values if self.pool is None else self.pool(values)
        self.count.add_(len(values))
        before = values - self.mean
        self.mean.add_(before.sum(0) / self.count)
        self.squares.add_((before * (values - self.mean)).sum(0)).clamp_(min=0)
        torch.sqrt(self.squares / self.count + 1e-8, out=self.std)
