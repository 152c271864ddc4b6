"""Transitions that wait until every environment has one.

A vector environment may spend a step on a reset. Its transitions then fall behind the others',
while a replay and a rollout hold the same number from each.
"""

from typing import Any

import numpy as np

from lit_rl.experience.replay.transitions import TimeStep
from lit_rl.support.named_arrays import each, put


class Backlog:
    """A ring for each environment. One that is full drops what comes, and cuts its episode."""

    def __init__(self, depth: int, num_envs: int) -> None:
        self.depth, self.oldest = depth, 0
        self.counts = np.zeros(num_envs, np.int64)
        self.rows: Any = None

    def add(self, step: TimeStep, is_real: np.ndarray) -> None:
        if self.rows is None:
            self._allocate(step)
        self.cut(is_real & (self.counts == self.depth))
        (envs,) = (is_real & (self.counts < self.depth)).nonzero()
        place = (self.oldest + self.counts[envs]) % self.depth, envs
        for ring, part in zip(self.rows, step, strict=True):
            put(ring, place, each(lambda new: new[envs], part))
        self.counts[envs] += 1

    def _allocate(self, like: TimeStep) -> None:
        size = self.depth, len(self.counts)
        self.rows = TimeStep._make(
            each(lambda one: np.zeros(size + one.shape[1:], one.dtype), part) for part in like
        )

    def cut(self, chosen: np.ndarray) -> None:
        """End these environments' episodes at their newest waiting transition."""
        (envs,) = (chosen & (self.counts > 0)).nonzero()
        if len(envs):
            self.rows.done[(self.oldest + self.counts[envs] - 1) % self.depth, envs] = True

    def take(self) -> TimeStep:
        row, self.oldest = self.oldest, (self.oldest + 1) % self.depth
        self.counts -= 1
        return TimeStep._make(each(lambda rows: rows[row].copy(), part) for part in self.rows)

    def _waiting(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and environments of the transitions that wait, oldest first."""
        ages, envs = (np.arange(self.depth)[:, None] < self.counts).nonzero()
        return (self.oldest + ages) % self.depth, envs

    def state_dict(self) -> dict[str, Any]:
        place = self._waiting()
        waiting = self.rows and [each(lambda ring: ring[place], part) for part in self.rows]
        return {"counts": self.counts.copy(), "waiting": waiting}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.oldest, self.counts = 0, state["counts"]
        if waiting := state["waiting"]:
            self._allocate(TimeStep._make(waiting))
            for ring, part in zip(self.rows, waiting, strict=True):
                put(ring, self._waiting(), part)
