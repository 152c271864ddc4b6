"""CartPole without its velocities, a task that needs memory."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

POSITIONS = [0, 2]


class CartPolePositions(CartPoleEnv):
    """Shows only where the cart is and how far the pole leans."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)
        whole: Any = self.observation_space
        self.observation_space = gym.spaces.Box(whole.low[POSITIONS], whole.high[POSITIONS])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        observation, info = super().reset(seed=seed, options=options)
        return observation[POSITIONS], info

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, *outcome = super().step(action)
        return observation[POSITIONS], *outcome
