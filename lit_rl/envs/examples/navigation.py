"""Tasks on which CEA's assumption holds: an action moves the state alike wherever it is taken."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

STRIDE = 0.125
GOAL, SWAMP = np.array([0.625, 0.625]), np.array([0.0, 0.125])
GOAL_RADIUS, SWAMP_RADIUS = 0.15, 0.4
MOVES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


class Navigation(gym.Env[np.ndarray, Any]):
    """A point in a square has to reach a goal beyond a swamp. With ``grid`` it has four moves.

    A step costs a tenth of the distance left, and 0.5 more in the swamp. Arriving pays 1.
    """

    observation_space = Box(-1, 1, (2,))

    def __init__(self, grid: bool = False) -> None:
        self.grid, self.action_space = grid, Discrete(len(MOVES)) if grid else Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.place = STRIDE * self.np_random.integers(-8, -3, 2)
        return self.place.astype(np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.place = (self.place + STRIDE * (MOVES[action] if self.grid else action)).clip(-1, 1)
        distance = float(np.linalg.norm(self.place - GOAL))
        is_stuck = bool(np.linalg.norm(self.place - SWAMP) < SWAMP_RADIUS)
        has_arrived = distance < GOAL_RADIUS
        reward = has_arrived - 0.1 * distance - 0.5 * is_stuck
        return self.place.astype(np.float32), reward, has_arrived, False, {}
