"""An operations task with Discrete actions: a stockroom whose orders take a day to come."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

CRATE, ROOM = 10, 80
MARGIN, DELIVERY, KEEPING = 3.0, 20.0, 0.3
"""Earned for a unit sold, and paid for an order and for a unit kept overnight."""
DEMAND = (6, 6, 6, 8, 12, 22, 18)
"""The mean on each day of the week."""


class Stockroom(gym.Env[np.ndarray, Any]):
    """Sees the units in stock and the day of the week. Orders 0 to 4 crates for tomorrow."""

    observation_space = Box(np.zeros(2, "f4"), np.array([ROOM, 6], "f4"))
    action_space = Discrete(5)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.stock, self.day = 2 * CRATE, int(self.np_random.integers(7))
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        sold = min(self.stock, int(self.np_random.poisson(DEMAND[self.day])))
        profit = MARGIN * sold - DELIVERY * bool(action) - KEEPING * (self.stock - sold)
        self.stock = min(self.stock - sold + CRATE * int(action), ROOM)
        self.day = (self.day + 1) % 7
        return self._observe(), profit, False, False, {}

    def _observe(self) -> np.ndarray:
        return np.array([self.stock, self.day], "f4")


def rule(observation: np.ndarray) -> int:
    """Order two crates whenever there are fewer than that in stock."""
    return 2 if observation[0] < 2 * CRATE else 0
