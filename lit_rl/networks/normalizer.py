"""Standardising values by everything seen so far."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from lit_rl.support.named_arrays import ABSENT, vector_of, with_vector

CLIP = 10.0
STD_OF_A_CONSTANT = 1e-4
"""Stands in while a value has never varied."""
SMALLEST = torch.finfo(torch.float32).tiny


class RunningNormalizer(nn.Module):
    """(x - mean) / std, clipped. The statistics move only in ``observe``.

    They are summed in float64: in float32, a large offset would swamp the deviation, and late
    values would no longer move the mean.
    """

    count: Tensor
    mean: Tensor
    std: Tensor
    exact_mean: Tensor
    squares: Tensor
    """The summed squared deviations."""

    def __init__(self, shape: tuple[int, ...], count_shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.pool: Callable[[Tensor], Tensor] | None = None
        """Adds the other ranks' values to ours."""
        self.register_buffer("count", torch.zeros(count_shape, dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))
        self.register_buffer("exact_mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("squares", torch.zeros(shape, dtype=torch.float64))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.std).clamp(-CLIP, CLIP)

    def observe(self, values: Tensor) -> None:
        """Add [batch, *shape] to the statistics (Welford's update, for a batch)."""
        values = values if self.pool is None else self.pool(values)
        before, count = self._count_in(values := values.to(self.squares.dtype))
        self.exact_mean.add_(before.sum(0) / count)
        self.squares.add_((before * (values - self.exact_mean)).sum(0)).clamp_(min=0)
        self.mean.copy_(self.exact_mean)
        std = (self.squares / count).sqrt()
        self.std.copy_(torch.where(std > SMALLEST, std, STD_OF_A_CONSTANT))

    def _count_in(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the values' distances from the mean so far, and the new count."""
        return values - self.exact_mean, self.count.add_(len(values))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        if fn(self.mean).device.type == "mps":  # Apple's GPUs have no float64
            self.exact_mean, self.squares = self.exact_mean.float(), self.squares.float()
        moved: Self = super()._apply(fn, recurse)
        return moved


class ObservationNormalizer(RunningNormalizer):
    """Of an observation's parts, only the vector."""

    def forward(self, obs: Any) -> Any:
        return with_vector(obs, self.scale(vector_of(obs)))

    def scale(self, values: Tensor) -> Tensor:
        return super().forward(values)

    def observe(self, obs: Any) -> None:
        super().observe(vector_of(obs))


class TeamNormalizer(ObservationNormalizer):
    """Leaves each agent's last column, which says whether it is in play, as it is.

    An absent agent's row of zeros is no observation, and does not count.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(shape, count_shape=(shape[0], 1))

    def _count_in(self, values: Tensor) -> tuple[Tensor, Tensor]:
        is_there = values[..., -1:] > ABSENT
        return (values - self.exact_mean) * is_there, self.count.add_(is_there.sum(0)).clamp(min=1)

    def scale(self, values: Tensor) -> Tensor:
        return torch.cat([super().scale(values)[..., :-1], values[..., -1:]], -1)
