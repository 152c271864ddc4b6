"""Gymnasium environments."""

import math
import operator
from collections.abc import Callable
from typing import Any, Self

import gymnasium as gym
import numpy as np

from lit_rl.envs.adapters.environment import LARGEST, Environment, Feedback, Spaces, require_finite
from lit_rl.envs.adapters.interfaces import from_reset, from_step
from lit_rl.envs.spaces.actions import actions_for
from lit_rl.envs.spaces.info_columns import as_columns
from lit_rl.envs.spaces.masks import MaskReader
from lit_rl.envs.spaces.observations import Observations, View
from lit_rl.envs.spaces.space_data import require_bounded, space_from_data, space_to_data
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import INFO, MASK, each

SHORT = 32


class AgentSpaces(Spaces):
    """One agent's observation and action spaces."""

    kind = "single"

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        frame_stack: int = 1,
        view: View | None = None,
    ) -> None:
        self.view, self.frame_stack = view or View(), frame_stack
        require_bounded(observation_space)
        require_bounded(action_space)
        self.actions = actions_for(action_space)
        self.action_shape, self.action_dtype = self.actions.shape, self.actions.dtype
        self._data = {
            "kind": self.kind,
            "observation": space_to_data(observation_space),
            "action": space_to_data(action_space),
            "frame_stack": frame_stack,
        }
        self.observations = Observations(observation_space, self.view)
        self.has_mask = self.view.masks and bool(self.actions.choices)
        self._masks = MaskReader(action_space, self.actions.choices)
        parts = dict(self.observations.parts)
        if self.has_mask:
            parts[MASK] = (sum(self.actions.choices),), np.dtype(bool)
        if shapes := self.view.info_shapes:
            parts[INFO] = (sum(map(math.prod, shapes.values())),), np.dtype(np.float32)
        self.is_named = self.observations.is_named or len(parts) > 1
        layout = parts if self.is_named else next(iter(parts.values()))
        self.obs_shape, self.obs_dtype = (each(operator.itemgetter(i), layout) for i in (0, 1))
        is_vector = type(observation_space) is gym.spaces.Box and len(observation_space.shape) == 1
        self._plain = is_vector and not self.is_named and (self.obs_shape, self.obs_dtype)
        """The shape and type of observations that need no encoding, if they are the usual kind."""
        if in_effect := self._view_in_effect():
            self._data["view"] = in_effect

    @property
    def is_plain(self) -> bool:
        """Whether an observation of float32 is its own encoding."""
        return bool(self._plain)

    def _view_in_effect(self) -> dict[str, Any]:
        """Only what makes a difference, so that equal inputs give equal data."""
        data = {"masks": self.has_mask, "info_shapes": self.view.info_shapes}
        data["critic_only"] = sorted(self.view.critic_only)
        return {k: v for k, v in (data | {"layout": self.observations.layouts}).items() if v}

    def __str__(self) -> str:
        own: Any = self._data.get("view", {})
        if "" in own.get("layout", ()):  # a lone image has no name
            own = own | {"layout": own["layout"][""]}
        taken = ("masks" if name == "masks" else f"{name} {own[name]}" for name in own)
        view = f" (with {', '.join(taken)})" * bool(own)
        return f"observations {self.observations.space}{view} and actions {self.actions.space}"

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        observations, actions = (space_from_data(data[key]) for key in ("observation", "action"))
        return cls(observations, actions, data["frame_stack"], View(**data.get("view", {})))

    def to_data(self) -> dict[str, Any]:
        return self._data

    def needs(self) -> set[str]:
        inputs = "images" if self.observations.pictures else "vectors"
        options = {"masks": self.has_mask, "critic_only": self.view.critic_only}
        return {"one agent", inputs, self.actions.kind, *filter(options.get, options)}

    def by_name(self, obs: Any) -> dict[str, Any]:
        return obs if self.is_named else {next(iter(self.observations.parts)): obs}

    def read(
        self,
        observation: Any,
        batch: tuple[int, ...] = (),
        info: Any = None,
        ask_for_mask: Callable[[], Any] | None = None,
        is_final: Any = False,
        as_actor: bool = False,
    ) -> Any:
        """An environment's own observation as an input."""
        is_array = type(observation) is np.ndarray and not batch
        if is_array and (observation.shape, observation.dtype) == self._plain:
            # A short list's sum takes a third of the time of NumPy's check.
            if len(observation) > SHORT or not math.isfinite(sum(observation.tolist())):
                require_finite("observation", observation)
            return observation.copy()
        if not self.is_named:
            encoded = self.observations.encode(observation, batch, as_actor)
            if encoded.itemsize > 1:
                require_finite("observation", encoded)
            return encoded
        parts = self.observations.encode_parts(observation, batch, as_actor)
        for part in parts.values():
            if part.dtype != np.uint8:
                require_finite("observation", part)
        if self.has_mask:
            parts[MASK] = self._masks.read(observation, info, ask_for_mask, batch, is_final)
        if shapes := self.view.info_shapes:
            parts[INFO] = as_columns(info or {}, shapes, batch)
        return parts

    def encode(self, observation: Any, mask: Any = None) -> tuple[Any, bool]:
        observation, batch = self.observations.as_given(observation)
        ask = None if mask is None else lambda: mask
        encoded = self.read(observation, batch, ask_for_mask=ask, as_actor=True)
        return encoded if batch else each(lambda part: part[None], encoded), bool(batch)

    def decode(self, actions: np.ndarray, observation: Any, batched: bool) -> Any:
        return self.actions.decode(actions if batched else actions[0])

    def random_actions(
        self, generator: np.random.Generator, count: int, mask: Any = None
    ) -> np.ndarray:
        return self.actions.random(generator, count, mask)


class GymEnvironment(Environment):
    spaces: AgentSpaces

    def __init__(self, env: gym.Env[Any, Any], view: View | None = None) -> None:
        super().__init__(env)
        self.spaces = AgentSpaces(env.observation_space, env.action_space, view=view)
        self.time_limit = self.layers.time_limit()

    def read_reset(self, result: Any) -> Any:
        observation, self.info = from_reset(result)
        return self.spaces.read(observation, (), self.info, self.ask_for_mask)

    def step(self, action: np.ndarray) -> Feedback:
        return self.step_decoded(self.spaces.actions.decode(action))

    def decode_together(self, actions: np.ndarray) -> Any:
        own = self.spaces.actions
        # A row of a Box without axes would be a scalar, where the space has an array.
        has_rows = own.kind == "discrete" or (own.kind != "joint" and own.space.shape)
        return own.decode(actions) if has_rows else None

    def step_decoded(self, action: Any) -> Feedback:
        result, true_reward = self.layers.step(action)
        # The usual forms pass with no call, since each costs a fiftieth of a small task's step.
        is_usual = type(result) is tuple and len(result) == 5
        observation, reward, terminated, truncated, info = result if is_usual else from_step(result)
        reward, terminated = scalar_reward(reward), bool(terminated)
        score = reward if true_reward is None else scalar_reward(true_reward)
        done = terminated or bool(truncated)
        obs = self.spaces.read(observation, (), info, self.ask_for_mask, done)
        return Feedback(obs, reward, score, terminated, done, info)


def scalar_reward(reward: Any) -> float:
    if isinstance(reward, float) and abs(reward) <= LARGEST:
        return float(reward)
    array = np.asarray(reward)
    if array.size != 1 or array.dtype.kind in "cUS" or reward is None:
        raise UserError(f"A reward must be one number, but the environment gave {reward!r}.")
    require_finite("reward", array := array.astype(np.float64))
    return float(array.item())
