"""Tasks on which CEA's assumption holds: an action moves the state alike wherever it is taken."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

AXES, CELLS_TO_A_WALL = 3, 16
STRIDE, GOAL = 1 / CELLS_TO_A_WALL, 0.375
MOVES = np.vstack([np.eye(AXES), -np.eye(AXES)])


class Navigation(gym.Env[np.ndarray, Any]):
    """A point starts anywhere in a cube, and each step costs a tenth of its distance from a goal.

    With ``grid`` it has six moves, each to a neighbouring cell.
    """

    observation_space = Box(-1, 1, (AXES,))

    def __init__(self, grid: bool = False) -> None:
        self.grid, self.action_space = grid, Discrete(len(MOVES)) if grid else Box(-1, 1, (AXES,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.place = STRIDE * self.np_random.integers(-CELLS_TO_A_WALL, CELLS_TO_A_WALL + 1, AXES)
        return self.place.astype(np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.place = (self.place + STRIDE * (MOVES[action] if self.grid else action)).clip(-1, 1)
        cost = 0.1 * float(np.linalg.norm(self.place - GOAL))
        return self.place.astype(np.float32), -cost, False, False, {}
