"""One seed for a run, and the independent generators that come from it."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

SEED_RANGE = 2**32


def claim_seed() -> int:
    """Take a new model's seed from torch's generator, and restart that generator from it.

    Straight after ``seed_everything(n)`` the seed is n; later models get one drawn from it.
    Either way, seeding with the result builds the same model again.
    """
    seed = torch.initial_seed()
    first_draw = _draw(torch.Generator().manual_seed(seed))
    drawn = _draw(None)
    if drawn != first_draw or seed >= SEED_RANGE:
        seed = drawn
    torch.manual_seed(seed)
    _draw(None)  # so that the next model sees a used generator
    return seed


def _draw(generator: torch.Generator | None) -> int:
    return int(torch.randint(SEED_RANGE, (), generator=generator, device="cpu"))


def generator_for(seed: int, *purpose: str | int) -> np.random.Generator:
    """A generator that is independent of the one for any other purpose."""
    return np.random.default_rng([seed, zlib.crc32(repr(purpose).encode())])


def draw_seed(generator: np.random.Generator) -> int:
    return int(generator.integers(2**31))  # some simulators take only a signed 32-bit seed


def seed_globals(generator: np.random.Generator) -> None:
    seed = draw_seed(generator)
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def global_states() -> dict[str, Any]:
    states = {
        "python": random.getstate(),
        "numpy": np.random.get_state(legacy=False),
        "torch": torch.get_rng_state(),
    }
    if torch.cuda.is_initialized():
        states["cuda"] = torch.cuda.get_rng_state()
    if torch.backends.mps.is_available():
        states["mps"] = torch.mps.get_rng_state()
    return states


def restore_global_states(states: dict[str, Any]) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if "cuda" in states and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(states["cuda"])
    if "mps" in states and torch.backends.mps.is_available():
        torch.mps.set_rng_state(states["mps"])


@contextmanager
def globals_untouched() -> Iterator[None]:
    """Whatever is drawn inside leaves training's generators as they were."""
    states = global_states()
    try:
        yield
    finally:
        restore_global_states(states)
