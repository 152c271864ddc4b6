"""Deep Sea (Osband et al. 2019), a task that only directed exploration solves."""

from typing import Any

import gymnasium as gym
import numpy as np

from lit_rl.settings.checks import count

PICTURE_SIZE = 240


class DeepSea(gym.Env[np.ndarray, int]):
    """A diver sinks one row of a size x size grid at each step, moving left or right.

    Moving right costs 0.01 / size, and doing so at every step finds a treasure worth 1. Which
    action means right differs from cell to cell, as ``mapping_seed`` fixes.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(
        self, size: int = 10, mapping_seed: int = 0, render_mode: str | None = None
    ) -> None:
        self.size, self.render_mode = count("env_kwargs.size", size, at_most=1_024), render_mode
        shape = (self.size, self.size)
        self.observation_space = gym.spaces.Box(0, 1, shape, np.float32)
        self.action_space: Any = gym.spaces.Discrete(2)
        self.action_for_right = np.random.default_rng(mapping_seed).integers(2, size=shape)
        self.row = self.column = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.row = self.column = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        right = bool(action == self.action_for_right[self.row, self.column])
        treasure = right and self.column == self.size - 1
        self.column = min(max(self.column + (1 if right else -1), 0), self.size - 1)
        self.row += 1
        reward = treasure - right * 0.01 / self.size
        return self._observe(), reward, self.row == self.size, False, {"is_success": treasure}

    def _observe(self) -> np.ndarray:
        grid = np.zeros((self.size, self.size), np.float32)
        if self.row < self.size:
            grid[self.row, self.column] = 1
        return grid

    def render(self) -> Any:
        cells = np.full((self.size, self.size, 3), (16, 48, 96), np.uint8)
        cells[-1, -1] = (240, 200, 40)
        cells[self._observe() > 0] = 255
        zoom = max(1, PICTURE_SIZE // self.size)
        return cells.repeat(zoom, axis=0).repeat(zoom, axis=1)
