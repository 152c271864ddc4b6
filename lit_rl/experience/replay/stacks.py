"""Observations that a user's wrapper stacks along their first axis, each frame stored once."""

from typing import Any

import numpy as np

from lit_rl.experience.replay.chains import Chain


class StackChain(Chain):
    """Takes nothing on trust: a stack that is not the last one moved on is kept whole.

    So it is right for any padding, and for a wrapper that changes the stack afterwards.
    """

    def __init__(
        self, slots: int, num_envs: int, shape: tuple[int, ...], dtype: Any, depth: int
    ) -> None:
        super().__init__(slots, num_envs, (shape[0] // depth, *shape[1:]), dtype)
        self.shape, self.depth = shape, depth
        self.age = np.full(slots, depth - 1, np.uint8)  # earlier rows that a stack reads
        self.starts: dict[int, np.ndarray] = {}
        """By slot, the older frames of each stack of age 0."""

    def _frames(self, positions: np.ndarray) -> np.ndarray:
        back = np.arange(self.depth)[::-1] * self.num_envs
        frames = super().read(positions[:, None] - back)
        ages = self.age[positions % self.slots].astype(int)
        for row in (ages < self.depth - 1).nonzero()[0]:
            start = (positions[row] - ages[row] * self.num_envs) % self.slots
            frames[row, : -1 - ages[row]] = self.starts[start][ages[row] :]
        return frames

    def read(self, positions: np.ndarray) -> np.ndarray:
        return self._frames(positions.ravel()).reshape(*positions.shape, *self.shape)

    def write(self, position: int, rows: np.ndarray) -> None:
        stacks = rows.reshape(self.num_envs, self.depth, *self.values.shape[1:])
        slots = np.arange(position, position + self.num_envs) % self.slots
        self.values[slots] = stacks[:, -1]
        self.age[slots] = np.minimum(self.age[slots - self.num_envs], self.depth - 2) + 1
        for slot, stack, read in zip(slots.tolist(), stacks, self._frames(slots), strict=True):
            self.starts.pop(slot, None)
            if not np.array_equal(stack, read):
                self.age[slot], self.starts[slot] = 0, stack[:-1].copy()

    def _restore_rows(self, start: int, arrays: dict[str, np.ndarray]) -> None:
        for row in range(0, len(arrays["values"]), self.num_envs):
            self.write(start + row, arrays["values"][row : row + self.num_envs])

    def _export_rows(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """Needs no earlier row, since its first stacks count as starts."""
        slots = positions % self.slots
        age = np.minimum(self.age[slots], np.arange(len(slots)) // self.num_envs)
        starts = self._frames(positions[age == 0])[:, :-1]
        return {"values": self.values[slots], "age": age.astype(np.uint8), "starts": starts}


def with_whole_stacks(arrays: dict[str, np.ndarray], num_envs: int) -> dict[str, np.ndarray]:
    """What any chain exported, in the form that any can restore."""
    if "starts" not in arrays:
        return arrays
    frames, age, starts, finals = (arrays[name] for name in ("values", "age", "starts", "finals"))
    chain = StackChain(len(age), num_envs, finals.shape[1:], frames.dtype, starts.shape[1] + 1)
    chain.values, chain.age = frames, age
    chain.starts = dict(zip((age == 0).nonzero()[0].tolist(), starts, strict=True))
    return {"values": chain.at(np.arange(len(age))), "finals": finals}
