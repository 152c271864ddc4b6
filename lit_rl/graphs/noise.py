"""torch's random operations, as fills of an empty tensor that draw the very same numbers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

FILLS = {"normal_", "uniform_", "exponential_", "random_", "bernoulli_"}


def _like(x: Tensor, **options: Any) -> Tensor:
    return torch.empty_like(x, **options)


def _multinomial(chances: Tensor, count: int, replacement: bool = False) -> Any:
    """A race of exponential clocks, which is how torch draws one sample."""
    if count != 1:
        return NotImplemented
    torch._assert_async((chances >= 0).all())  # which a NaN fails
    return (chances / torch.empty_like(chances).exponential_()).argmax(-1, keepdim=True)


AS_FILLS: dict[str, Callable[..., Any]] = {
    "randn.default": lambda size, **options: torch.empty(size, **options).normal_(),
    "rand.default": lambda size, **options: torch.empty(size, **options).uniform_(),
    "randn_like.default": lambda x, **options: _like(x, **options).normal_(),
    "rand_like.default": lambda x, **options: _like(x, **options).uniform_(),
    "randint_like.default": lambda x, high, **options: _like(x, **options).random_(0, high),
    "multinomial.default": _multinomial,
}
