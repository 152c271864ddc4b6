"""Holding a compiled function to the eager one, before its first use.

A fixed tolerance would be loose or flaky: one rounding can tip a ReLU, or the sign of Adam's step.
So the eager function also runs with its values jittered, which shows how far rounding can move
each result.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from lit_rl.support.seeding import globals_untouched

Function = Callable[..., Sequence[Tensor]]

JITTER = 1e-6
MOST_JITTERS = 8
TIMES_THE_SPREAD = 4
SHARE_OF_THE_CHANGE = 1e-4
"""For long sums, whose rounding grows with their length."""


@contextmanager
def undone(state: Sequence[Tensor]) -> Iterator[None]:
    """Whatever runs inside leaves these tensors and the random generators as they were."""
    before = [tensor.detach().clone() for tensor in state]
    try:
        with globals_untouched():
            yield
    finally:
        for tensor, values in zip(state, before, strict=True):
            tensor.detach().copy_(values)


def agree(
    eager: Function, compiled: Function, inputs: Sequence[Tensor], state: Sequence[Tensor]
) -> bool:
    """Whether the two give the same outputs and leave the same state, up to rounding."""

    def results(function: Function, seed: int = 0, jitter: float = 0) -> list[Tensor]:
        given, generator = [one.clone() for one in inputs], torch.Generator().manual_seed(seed)
        with undone(state):
            for tensor in (*given, *state) if jitter else ():
                _shake(tensor, jitter, generator)
            return [_comparable(one) for one in (*function(*given), *state)]

    expected = results(eager)
    start = [0] * (len(expected) - len(state)) + [_comparable(one) for one in state]
    error = _distances(results(compiled), expected)
    error -= SHARE_OF_THE_CHANGE * _distances(start, expected)
    spread = torch.zeros_like(error)
    for trial in range(2 * MOST_JITTERS):
        if (error <= TIMES_THE_SPREAD * spread).all():
            return True
        # Both ways, so that one of the two crosses any threshold that is near.
        shaken = results(eager, trial // 2, JITTER * (-1) ** trial)
        spread = spread.maximum(_distances(shaken, expected))
    return bool((error <= TIMES_THE_SPREAD * spread).all())


def _shake(tensor: Tensor, jitter: float, generator: torch.Generator) -> None:
    if tensor.is_floating_point():
        factor = 1 + jitter * torch.randn(tensor.shape, generator=generator)
        # Whole numbers may be counts or indices.
        tensor.copy_(torch.where(tensor == tensor.round(), tensor, tensor * factor))


def _comparable(tensor: Tensor) -> Tensor:
    """A copy in which NaN and infinity are far from any number that training holds."""
    return tensor.detach().double().nan_to_num(3e50, 1e50, -1e50)


def _distances(these: Sequence[Tensor | int], those: Sequence[Tensor]) -> Tensor:
    return torch.stack([(a - b).norm() for a, b in zip(these, those, strict=True)])
