"""Which transitions to draw: all alike, or by priority (Schaul et al. 2016)."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from lit_rl.experience.replay.sum_tree import SumTree
from lit_rl.settings.extensions import Prioritized


class Priorities(Protocol):
    """Ranges are of absolute positions, [start, stop)."""

    learns: bool
    largest: float

    def admit(self, start: int, stop: int) -> None:
        """The store now holds this range."""
        return None

    def mass(self, start: int, stop: int) -> float: ...

    def draw(
        self, generator: np.random.Generator, start: int, stop: int, size: int
    ) -> np.ndarray: ...

    def of(self, positions: np.ndarray) -> np.ndarray: ...

    def weights(self, priorities: np.ndarray) -> np.ndarray: ...

    def update(self, positions: np.ndarray, errors: np.ndarray) -> None:
        """Take the absolute TD errors of transitions that were drawn."""
        return None

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        return None


class Uniform(Priorities):
    """Every transition has priority 1."""

    learns, largest = False, 1.0

    def mass(self, start: int, stop: int) -> float:
        return stop - start

    def draw(self, generator: np.random.Generator, start: int, stop: int, size: int) -> np.ndarray:
        return generator.integers(start, stop, size)

    def of(self, positions: np.ndarray) -> np.ndarray:
        ones = np.empty(len(positions), np.float32)  # np.ones takes three times as long
        ones.fill(1)
        return ones

    def weights(self, priorities: np.ndarray) -> np.ndarray:
        return priorities


class Proportional(Priorities):
    learns, largest = True, 1.0

    def __init__(
        self, settings: Prioritized, capacity: int, fraction_done: Callable[[], float]
    ) -> None:
        self.settings, self.capacity, self.fraction_done = settings, capacity, fraction_done
        self.tree = SumTree(capacity)
        self.start = self.stop = 0

    def admit(self, start: int, stop: int) -> None:
        if stop > self.stop:
            self.tree.set(np.arange(max(start, self.stop), stop) % self.capacity, self.largest)
        self.start, self.stop = start, stop

    def _span(self, start: int, stop: int) -> tuple[float, float]:
        """The mass that lies before the range in the ring, and the range's own."""
        if (start, stop) == (self.start, self.stop):
            return 0.0, self.tree.total
        low, high = start % self.capacity, stop % self.capacity
        before = self.tree.sum_before(low)
        return before, self.tree.sum_before(high) - before + (high <= low) * self.tree.total

    def mass(self, start: int, stop: int) -> float:
        return self._span(start, stop)[1]

    def draw(self, generator: np.random.Generator, start: int, stop: int, size: int) -> np.ndarray:
        before, mass = self._span(start, stop)
        strata = (np.arange(size) + generator.random(size)) / max(size, 1)
        slots = self.tree.find((before + strata * mass) % self.tree.total)
        # Rounding at the range's very edge could name a slot outside it.
        return np.minimum(start + (slots - start) % self.capacity, stop - 1)

    def of(self, positions: np.ndarray) -> np.ndarray:
        return self.tree.leaves[positions % self.capacity]

    def weights(self, priorities: np.ndarray) -> np.ndarray:
        """(N * P) ** -beta over the batch's largest, in which N and P's denominator cancel."""
        beta = self.settings.beta + (1 - self.settings.beta) * self.fraction_done()
        weights: np.ndarray = (priorities.min() / priorities) ** beta
        return weights.astype(np.float32)

    def update(self, positions: np.ndarray, errors: np.ndarray) -> None:
        priorities = (errors.astype(np.float64) + self.settings.epsilon) ** self.settings.alpha
        # A diverged loss is reported by name elsewhere; here it would only break the tree.
        if len(positions) and np.isfinite(largest := priorities.max()):
            self.tree.set(positions % self.capacity, priorities)
            self.largest = max(self.largest, float(largest))

    def state_dict(self) -> dict[str, Any]:
        priorities = self.of(np.arange(self.start, self.stop))
        return {"priorities": priorities, "stop": self.stop, "largest": self.largest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not state:  # prioritized was switched on at this resume
            return
        priorities = state["priorities"][-self.capacity :]
        self.stop, self.largest = state["stop"], state["largest"]
        self.start = self.stop - len(priorities)
        for offset in range(0, len(priorities), 2**16):  # in pieces, to bound the memory it takes
            piece = priorities[offset : offset + 2**16]
            self.tree.set((self.start + offset + np.arange(len(piece))) % self.capacity, piece)
