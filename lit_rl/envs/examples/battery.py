"""An operations task in natural units: a battery that trades on an hourly price."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

CAPACITY, POWER, EFFICIENCY = 40_000.0, 10_000.0, 0.95
"""In kWh, in kW, and each way."""
USUAL_PRICE, DAILY_SWING = 0.10, 0.04


class Battery(gym.Env[np.ndarray, np.ndarray]):
    """Sees the charge in kWh, the price of a kWh and the hour of the day. Sells so many kW.

    The price swings over the day, and drifts. The reward is the hour's takings.
    """

    observation_space = Box(np.array([0, -1, 0], "f4"), np.array([CAPACITY, 1, 23], "f4"))
    action_space = Box(-POWER, POWER, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.charge, self.drift, self.hour = 0.0, 0.0, int(self.np_random.integers(24))
        return self._observe(), {}

    @property
    def price(self) -> float:
        return USUAL_PRICE - DAILY_SWING * math.cos(2 * math.pi * (self.hour - 4) / 24) + self.drift

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        most_bought, most_sold = (CAPACITY - self.charge) / EFFICIENCY, self.charge * EFFICIENCY
        sold = min(max(float(action[0]), -most_bought), most_sold)
        self.charge -= sold / EFFICIENCY if sold > 0 else sold * EFFICIENCY
        takings = sold * self.price
        self.hour = (self.hour + 1) % 24
        self.drift = 0.8 * self.drift + 0.01 * self.np_random.standard_normal()
        return self._observe(), takings, False, False, {}

    def _observe(self) -> np.ndarray:
        return np.array([min(max(self.charge, 0), CAPACITY), self.price, self.hour], "f4")


def rule(observation: np.ndarray) -> float:
    """Buy when the price is low, and sell when it is high."""
    return -POWER if observation[1] < 0.075 else POWER if observation[1] > 0.125 else 0.0
