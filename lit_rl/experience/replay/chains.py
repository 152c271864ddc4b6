"""Values whose successor is the next step's own, such as observations, stored only once.

Positions are absolute: the transition of environment e at time t is ``t * num_envs + e``.
"""

from typing import Any

import numpy as np


class Chain:
    """A ring of values, with each episode's final one kept beside it."""

    def __init__(self, slots: int, num_envs: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.slots, self.num_envs = slots, num_envs
        self.shape, self.values = shape, np.zeros((slots, *shape), dtype)
        self.finals: dict[int, np.ndarray] = {}

    def add(self, position: int, value: np.ndarray, successor: np.ndarray) -> None:
        self.write(position, value)
        # Written ahead, so the newest transition is whole. A new episode's start replaces it.
        self.write(position + self.num_envs, successor)
        if self.finals:
            for overwritten in range(self.num_envs):
                self.finals.pop(position + self.num_envs + overwritten - self.slots, None)

    def write(self, position: int, rows: np.ndarray) -> None:
        """One time step of all environments."""
        slot = position % self.slots
        self.values[slot : slot + self.num_envs] = rows

    def read(self, positions: np.ndarray) -> np.ndarray:
        """What was written there."""
        return self.values.take(positions % self.slots, axis=0)

    def end_episode(self, position: int) -> None:
        """Keep the successor of this transition, which is among the newest."""
        self.finals[position] = self.read(np.array([position + self.num_envs]))[0]

    def at(self, positions: np.ndarray) -> np.ndarray:
        return self.read(positions)

    def after(self, positions: np.ndarray, done: np.ndarray) -> np.ndarray:
        successors = self.read(positions + self.num_envs)
        for row in done.nonzero()[0]:
            successors[row] = self.finals[positions[row]]
        return successors

    def export(self, start: int, done: np.ndarray) -> dict[str, np.ndarray]:
        """The transitions from ``start`` that ``done`` covers, with their successors."""
        finals = [self.finals[start + int(row)] for row in done.nonzero()[0]]
        positions = np.arange(start, start + len(done) + self.num_envs)
        stacked = np.array(finals, self.values.dtype).reshape(-1, *self.shape)
        return {**self._export_rows(positions), "finals": stacked}

    def _export_rows(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        return {"values": self.read(positions)}

    def _restore_rows(self, start: int, arrays: dict[str, np.ndarray]) -> None:
        write_newest(self.values, start, arrays["values"])

    def restore(self, start: int, done: np.ndarray, arrays: dict[str, np.ndarray]) -> None:
        self._restore_rows(start, arrays)
        for row, final in zip(done.nonzero()[0], arrays["finals"], strict=True):
            self.finals[int(start + row)] = final.copy()

    def forget_before(self, position: int) -> None:
        self.finals = {key: final for key, final in self.finals.items() if key >= position}


class FrameChain(Chain):
    """Stacks of frames, each frame stored once. An episode's first frame pads its first stacks."""

    def __init__(self, slots: int, num_envs: int, shape: tuple[int, ...], dtype: Any) -> None:
        super().__init__(slots, num_envs, shape[1:], dtype)
        self.depth = shape[0]
        self._steps_back = np.arange(self.depth)[::-1]
        self.age = np.zeros(slots, np.uint8)  # earlier frames of the same episode, up to depth - 1

    def add(self, position: int, value: np.ndarray, successor: np.ndarray) -> None:
        super().add(position, value[:, -1], successor[:, -1])
        slot, ahead = position % self.slots, (position + self.num_envs) % self.slots
        older = self.age[slot : slot + self.num_envs] + 1
        self.age[ahead : ahead + self.num_envs] = np.minimum(older, self.depth - 1)

    def end_episode(self, position: int) -> None:
        super().end_episode(position)
        self.age[(position + self.num_envs) % self.slots] = 0

    def _history(self, positions: np.ndarray) -> np.ndarray:
        back = np.minimum(self._steps_back, self.age[positions % self.slots, None])
        return positions[:, None] - back * self.num_envs

    def at(self, positions: np.ndarray) -> np.ndarray:
        return self.read(self._history(positions))

    def after(self, positions: np.ndarray, done: np.ndarray) -> np.ndarray:
        frames = np.column_stack([self._history(positions)[:, 1:], positions + self.num_envs])
        stacks = self.read(frames)
        for row in done.nonzero()[0]:
            stacks[row, -1] = self.finals[positions[row]]
        return stacks

    def _export_rows(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        return {**super()._export_rows(positions), "age": self.age[positions % self.slots]}

    def _restore_rows(self, start: int, arrays: dict[str, np.ndarray]) -> None:
        super()._restore_rows(start, arrays)
        write_newest(self.age, start, arrays["age"])


class NamedChains:
    """A chain for each part of an observation, used as one."""

    def __init__(self, chains: dict[str, Chain]) -> None:
        self.chains = chains

    def add(self, position: int, value: Any, successor: Any) -> None:
        for name, chain in self.chains.items():
            chain.add(position, value[name], successor[name])

    def at(self, positions: np.ndarray) -> Any:
        return {name: chain.at(positions) for name, chain in self.chains.items()}

    def after(self, positions: np.ndarray, done: np.ndarray) -> Any:
        return {name: chain.after(positions, done) for name, chain in self.chains.items()}


def write_newest(ring: np.ndarray, start: int, rows: np.ndarray) -> None:
    """Write rows from an absolute position; of more than fit, the newest."""
    positions = np.arange(start, start + len(rows))
    ring[positions[-len(ring) :] % len(ring)] = rows[-len(ring) :]
