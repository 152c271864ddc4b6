"""A simulator in plain torch: quadrotors that fly to a point, each with its own mass and wind."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

GRAVITY, SECONDS, DRAG = 9.81, 0.04, 0.4
MOST_THRUST, MOST_RATE, RATE_LAG = 2.2 * GRAVITY, 4.0, 0.4
"""In newtons, in radians a second, and the share of a rate's error that one step takes off."""
MASSES, MOST_WIND, FARTHEST = (0.6, 1.4), 4.0, 5.0
POSITION, VELOCITY, UP, RATE, MASS, WIND = (
    slice(*ends) for ends in ((0, 3), (3, 6), (6, 9), (9, 11), (11, 12), (12, 15))
)


class Quadrotors(VectorEnv[Any, Any, Any]):
    """Each sets its thrust and its rates of roll and pitch, and is paid for nearness to the origin.

    The group ``policy`` holds its position, velocity, tilt and rates. ``critic`` holds its mass
    and the wind, which it cannot sense. A step pays at most 1. Turning over or flying off ends
    the episode.
    """

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    single_observation_space = spaces.Dict(
        policy=spaces.Box(-np.inf, np.inf, (11,)), critic=spaces.Box(-np.inf, np.inf, (4,))
    )
    single_action_space = spaces.Box(-1, 1, (3,))

    def __init__(
        self, num_envs: int = 4096, device: str = "cpu", max_episode_steps: int = 200
    ) -> None:
        self.num_envs, self.device = num_envs, torch.device(device)
        self.max_episode_steps = max_episode_steps
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.generator = torch.Generator(self.device)
        self.state, self.age = self._drawn(), torch.zeros(num_envs, device=self.device)

    def _drawn(self) -> Tensor:
        state = 2 * torch.rand(self.num_envs, 15, generator=self.generator, device=self.device) - 1
        state[:, POSITION] *= 2
        state[:, UP] *= 0.3
        state[:, UP][:, 2] = 1
        state[:, UP] /= state[:, UP].norm(dim=1, keepdim=True)
        state[:, MASS] = sum(MASSES) / 2 + (MASSES[1] - MASSES[0]) / 2 * state[:, MASS]
        state[:, WIND] *= MOST_WIND
        return state

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.generator.manual_seed(seed)
        self.state, self.age = self._drawn(), torch.zeros_like(self.age)
        return _groups(self.state), {}

    def step(self, actions: Tensor) -> tuple[Any, Tensor, Tensor, Tensor, dict[str, Any]]:
        state, actions = self.state, actions.clamp(-1, 1)
        rate = torch.lerp(state[:, RATE], MOST_RATE * actions[:, 1:], RATE_LAG)
        spin = torch.nn.functional.pad(rate, (0, 1))
        up = state[:, UP] + SECONDS * torch.linalg.cross(spin, state[:, UP])
        up = up / up.norm(dim=1, keepdim=True)
        thrust = MOST_THRUST * (actions[:, :1] + 1) / 2
        acceleration = (thrust * up + DRAG * (state[:, WIND] - state[:, VELOCITY])) / state[:, MASS]
        acceleration[:, 2] -= GRAVITY
        velocity = state[:, VELOCITY] + SECONDS * acceleration
        position = state[:, POSITION] + SECONDS * velocity
        reached = torch.cat([position, velocity, up, rate, state[:, MASS.start :]], 1)

        distance, self.age = position.norm(dim=1), self.age + 1
        terminated = (distance > FARTHEST) | (up[:, 2] < 0)
        truncated = self.age >= self.max_episode_steps
        done = terminated | truncated
        self.state = torch.where(done[:, None], self._drawn(), reached)
        self.age = torch.where(done, 0, self.age)
        info = {"final_obs": _groups(reached), "distance": distance}
        return _groups(self.state), (-distance).exp(), terminated, truncated, info

    def state_dict(self) -> dict[str, Tensor]:
        return {"state": self.state, "age": self.age, "generator": self.generator.get_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.state, self.age = state["state"], state["age"]
        self.generator.set_state(state["generator"])


def _groups(state: Tensor) -> dict[str, Tensor]:
    return {"policy": state[:, : MASS.start], "critic": state[:, MASS.start :]}
