"""One way to reset and step a simulator, for each convention that simulators follow."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from lit_rl.envs.simulators.declared import as_gymnasium, space_showing
from lit_rl.envs.state.layers import Layers, has_own, layers_of
from lit_rl.support.messages import UserError

Pair = tuple[gym.Space[Any], gym.Space[Any]]
"""One environment's observation and action spaces."""


class Outcome(NamedTuple):
    """A step as the simulator gave it. Its tensors may be written over by the next call."""

    obs: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: Mapping[str, Any]
    final_obs: Any = None
    """Of the whole batch, and true where an episode has ended."""


def attribute(env: Any, name: str, default: Any = None) -> Any:
    """From the outermost layer that has it."""
    return next((getattr(one, name) for one in layers_of(env) if hasattr(one, name)), default)


def declared_autoreset(env: Any) -> AutoresetMode | None:
    metadata = attribute(env, "metadata") or {}
    mode = attribute(env, "autoreset_mode") or metadata.get("autoreset_mode")
    return AutoresetMode(mode) if mode else None


class Simulator:
    """Five values from ``step``, as in Isaac Lab, mjlab, ManiSkill and Gymnasium."""

    agents: tuple[str, ...] = ()
    """If there are several, observations, rewards and actions are lists over them."""

    def __init__(self, env: Any) -> None:
        self.env, self.layers, self.size = env, Layers(env), int(attribute(env, "num_envs"))
        self.resets_itself = self._resets_itself()
        limit = attribute(env, "max_episode_length", attribute(env, "max_episode_steps"))
        self.time_limit = None if limit is None else int(torch.as_tensor(limit).max())
        first = self.reset(seed=0)[0]
        self.spaces, self.device = self._spaces(first), _device_of(first)
        self.start = self.state()
        """As it was made, if it can say."""

    def _resets_itself(self) -> bool:
        if self._is_bare_maniskill() or declared_autoreset(self.env) is AutoresetMode.DISABLED:
            return False
        owners = self.env, attribute(self.env, "cfg")
        return all(getattr(one, "auto_reset", True) for one in owners)

    def _is_bare_maniskill(self) -> bool:
        """Only its vector wrapper resets an environment that has ended."""
        return self._is_maniskill() and not isinstance(self.env, gym.vector.VectorEnv)

    def _is_maniskill(self) -> bool:
        classes = (cls for layer in self.layers.all for cls in type(layer).__mro__)
        return any(cls.__module__.startswith("mani_skill") for cls in classes)

    def _spaces(self, first: Any) -> list[Pair]:
        declared = attribute(self.env, "single_observation_space")
        is_usable = isinstance(declared, gym.Space)
        observations = declared if is_usable else space_showing(first, self.size)
        if (actions := attribute(self.env, "single_action_space")) is not None:
            return [(observations, as_gymnasium(actions))]
        if (count := attribute(self.env, "num_actions")) is not None:
            return [(observations, gym.spaces.Box(-np.inf, np.inf, (int(count),)))]
        raise UserError(
            f"{type(self.env).__name__} must say what one environment's action is. Give it a "
            "single_action_space, or num_actions."
        )

    def reset(self, seed: int) -> tuple[Any, Mapping[str, Any]]:
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise UserError("A simulator's reset must return the observations and an info dict.")
        return result

    def ages(self) -> Tensor | None:
        """The steps that each episode has had after a reset, if it may have had any."""
        return None

    def step(self, action: Any) -> Outcome:
        result = self.env.step(action)
        if len(result) != 5:
            raise UserError(
                f"The simulator's step gives {len(result)} values. Give observations, rewards, "
                "terminated, truncated and info; or follow rsl_rl's VecEnv, with get_observations."
            )
        obs, reward, terminated, truncated, info = result
        final = info.get("final_obs", info.get("final_observation"))
        # Where it is the very buffers that the reset wrote over, it shows the next episode.
        is_copy = final is not None and not _are_the_same(obs, final)
        return Outcome(obs, reward, terminated, truncated, info, final if is_copy else None)

    def reset_ended(self, done: Tensor) -> tuple[Any, Mapping[str, Any]]:
        """For one that does not reset by itself. Returns the whole batch."""
        indices = done.nonzero().flatten()
        if "env_ids" in inspect.signature(self.env.reset).parameters:
            arguments: dict[str, Any] = {"env_ids": indices}
        elif self._is_maniskill():
            arguments = {"options": {"env_idx": indices}}
        else:
            arguments = {"options": {"reset_mask": done.clone()}}
        obs, info = self.env.reset(**arguments)
        return obs, info

    def state(self) -> Any:
        """A copy of all its state, or None if it gives none."""
        gives_state = has_own(self.layers.all[-1], "load_state_dict")
        return self.layers.state() if gives_state else None

    def restore(self, state: Any) -> None:
        self.layers.go_back(state)

    def render(self) -> Any:
        return self.env.render()


class RslSimulator(Simulator):
    """rsl_rl's ``VecEnv``: four values, time-outs among the extras, and perhaps no ``reset``."""

    def _resets_itself(self) -> bool:
        return True

    def reset(self, seed: int) -> tuple[Any, Mapping[str, Any]]:
        if callable(seeding := getattr(self.env, "seed", None)):
            seeding(seed)
        if reset := getattr(self.env, "reset", None):
            reset(**({"seed": seed} if "seed" in inspect.signature(reset).parameters else {}))
        result = self.env.get_observations()
        obs, extras = result if isinstance(result, tuple) else (result, {})
        return _with_groups(obs, extras, self._privileged()), extras

    def _privileged(self) -> Tensor | None:
        """legged_gym and rsl_rl's first version give these apart."""
        return getattr(self.env, "get_privileged_observations", lambda: None)()

    def ages(self) -> Tensor | None:
        if hasattr(self.env, "reset"):
            return None
        return getattr(self.env, "episode_length_buf", torch.ones(self.size))

    def step(self, action: Any) -> Outcome:
        if len(result := self.env.step(action)) not in (4, 5):
            raise UserError(
                f"The simulator's step gives {len(result)} values. In rsl_rl's convention it gives "
                "observations, rewards, dones and extras."
            )
        obs, *privileged, reward, done, extras = result
        obs, done = _with_groups(obs, extras, *privileged), done.bool()
        timed_out = done & extras.get("time_outs", torch.zeros_like(done)).bool().view_as(done)
        return Outcome(obs, reward, done & ~timed_out, timed_out, extras)


def _are_the_same(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return all(_are_the_same(part, second.get(key, None)) for key, part in first.items())
    return first is second


def _device_of(obs: Any) -> torch.device:
    if isinstance(obs, Tensor):
        return obs.device
    if not isinstance(obs, Mapping | list | tuple):
        raise UserError(f"A simulator's observations must be tensors, not {type(obs).__name__}.")
    return _device_of(next(iter(obs.values() if isinstance(obs, Mapping) else obs)))


def _with_groups(obs: Any, extras: Mapping[str, Any], privileged: Any = None) -> Any:
    """Before its third version, rsl_rl kept the critic's group among the extras."""
    if privileged is not None and isinstance(obs, Tensor):
        return {"policy": obs, "critic": privileged}
    groups = extras.get("observations") if isinstance(obs, Tensor) else None
    return {**groups, "policy": obs} if groups else obs
