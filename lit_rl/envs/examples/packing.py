"""Loading trucks as parcels arrive, a task with several choices at once and a mask."""

from typing import Any

import gymnasium as gym
import numpy as np

DOCKS, TRUCKS, CAPACITY, LARGEST, STEPS = 2, 3, 8, 6, 20
OPTIONS = 1 + TRUCKS


class Packing(gym.Env[np.ndarray, Any]):
    """At each step a parcel arrives at each of two docks. Refuse it (0), or load it on one of that
    dock's three trucks (1 to 3), which pays its value. There is room for about a third of them.

    The mask forbids a truck that lacks the room, and choosing one is an error. With ``discrete``,
    one action names both choices, as 4 * first + second.
    """

    def __init__(self, discrete: bool = False) -> None:
        self.discrete = discrete
        self.observation_space = gym.spaces.Box(0, 1, (DOCKS * (TRUCKS + 2) + 1,), np.float32)
        joint: Any = gym.spaces.MultiDiscrete([OPTIONS] * DOCKS)
        self.action_space = gym.spaces.Discrete(OPTIONS**DOCKS) if discrete else joint

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.room, self.time = np.full((DOCKS, TRUCKS), CAPACITY), 0
        self.sizes = self.np_random.integers(1, LARGEST + 1, (STEPS + 1, DOCKS))
        self.values = self.np_random.random((STEPS + 1, DOCKS))
        return self._observe(), {}

    def action_masks(self) -> np.ndarray:
        allowed = np.ones((DOCKS, OPTIONS), bool)
        allowed[:, 1:] = self.room >= self.sizes[self.time, :, None]
        return (np.outer(*allowed) if self.discrete else allowed).ravel()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward = 0.0
        for dock, choice in enumerate(divmod(action, OPTIONS) if self.discrete else action):
            if not choice:
                continue
            if self.room[dock, choice - 1] < (size := self.sizes[self.time, dock]):
                raise ValueError(f"Truck {choice} at dock {dock} is too full. Use action_masks.")
            self.room[dock, choice - 1] -= size
            reward += float(self.values[self.time, dock])
        self.time += 1
        return self._observe(), reward, self.time == STEPS, False, {}

    def _observe(self) -> np.ndarray:
        parcels = self.sizes[self.time] / LARGEST, self.values[self.time]
        parts = self.room.ravel() / CAPACITY, *parcels, [1 - self.time / STEPS]
        return np.concatenate(parts, dtype=np.float32)
