"""MinAtar's games (Young and Tian 2019), made repeatable and big enough to watch."""

from typing import Any

import gymnasium as gym
import numpy as np

PIXELS_IN_A_CELL = 24


class MinAtarGame(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.metadata = {**env.metadata, "render_fps": 10}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.env.get_wrapper_attr("game").last_action = 0  # it would stick into the next episode
        return super().reset(seed=seed, options=options)

    def render(self) -> Any:
        cells = np.asarray(self.env.render())
        return cells.repeat(PIXELS_IN_A_CELL, axis=0).repeat(PIXELS_IN_A_CELL, axis=1)
