"""Sums over ranges of non-negative values, and their inverse, for a whole batch at once."""

import numpy as np

BRANCHES = 16  # few levels, since each costs several NumPy calls


class SumTree:
    """Parents are always summed afresh from their children, so the leaves are its whole state."""

    def __init__(self, size: int) -> None:
        self.levels: list[np.ndarray] = []  # each [node, branch], from the leaves up
        while not self.levels or size > 1:
            size = -(-size // BRANCHES)
            self.levels.append(np.zeros((size, BRANCHES)))
        self.leaves = self.levels[0].reshape(-1)

    @property
    def total(self) -> float:
        return float(self.levels[-1].sum())

    def set(self, indices: np.ndarray, values: np.ndarray | float) -> None:
        self.leaves[indices] = values
        for children, parents in zip(self.levels, self.levels[1:], strict=False):
            indices = indices // BRANCHES
            parents.reshape(-1)[indices] = children.take(indices, axis=0).sum(axis=1)

    def sum_before(self, index: int) -> float:
        total = 0.0
        for level in self.levels:
            index, branch = divmod(index, BRANCHES)
            total += level[index, :branch].sum()
        return total

    def find(self, masses: np.ndarray) -> np.ndarray:
        """For each mass, the leaf at which the running sum passes it."""
        rows = np.arange(len(masses))
        nodes = np.zeros(len(masses), np.int64)
        for level in reversed(self.levels):
            children = level.take(nodes, axis=0, mode="clip")
            running = children.cumsum(axis=1)
            branch = (running > masses[:, None]).argmax(axis=1)
            masses = masses - (running[rows, branch] - children[rows, branch])
            nodes = nodes * BRANCHES + branch
        return nodes
