"""An environment and the wrappers around it: their state, their statistics and the raw reward."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from lit_rl.envs.state.attributes import BYTES_IN_A_UNIT
from lit_rl.envs.state.wrapper_state import WrapperState
from lit_rl.support.messages import SayOnce

LIBRARIES = ("gymnasium.", "pettingzoo.", "lit_rl.")
INNER = ("env", "aec_env")

Statistics = list[dict[str, Any]]
"""The mean, var and count of each wrapper that normalises observations, outermost first."""


def layers_of(env: Any) -> list[Any]:
    """The wrappers, outermost first, and then the environment itself."""
    of_pettingzoo = (base.__module__.startswith("pettingzoo.utils.") for base in type(env).__mro__)
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper) or any(of_pettingzoo):
        for name in INNER:
            if name in vars(env) and _is_environment(inner := vars(env)[name]):
                return [env, *layers_of(inner)]
    return [env]


def _is_environment(thing: Any) -> bool:
    return hasattr(thing, "step") and hasattr(thing, "reset")


def has_own(layer: Any, name: str) -> bool:
    """Unlike ``hasattr``, not by way of a wrapper's ``__getattr__``."""
    return hasattr(type(layer), name) or name in getattr(layer, "__dict__", ())


def normalizes_observations(layer: Any) -> bool:
    return has_own(layer, "obs_rms")


def normalizes_rewards(layer: Any) -> bool:
    return has_own(layer, "return_rms")


class RewardTap:
    """Stands in for a layer's ``step``, and adds up the rewards that leave that layer."""

    def __init__(self, layer: Any) -> None:
        self.step = layer.step
        self.total: Any = None
        layer.step = self

    @classmethod
    def on(cls, layer: Any) -> "RewardTap":
        return layer.step if isinstance(vars(layer).get("step"), cls) else cls(layer)

    def __call__(self, action: Any) -> Any:
        result = self.step(action)
        reward, total = result[1], self.total
        if total is None:
            self.total = copy.copy(reward)  # a wrapper may change it in place
        elif isinstance(reward, Mapping):
            self.total = {**total, **{k: total.get(k, 0) + own for k, own in reward.items()}}
        else:
            self.total = total + reward
        return result


class Layers:
    def __init__(self, env: Any) -> None:
        self.all = layers_of(env)
        self._stateful = [layer for layer in self.all if has_own(layer, "load_state_dict")]
        wrappers = filter(_may_keep_state, self.all[:-1])
        self.watched = [WrapperState(wrapper, self.all) for wrapper in wrappers]
        """Of the wrappers whose attributes we save for them."""
        self._say_once = SayOnce(on_any_rank=True)
        for outer, inner in zip(self.all, self.all[1:], strict=False):
            if normalizes_rewards(outer):
                RewardTap.on(inner)
        steps = (getattr(layer, "__dict__", {}).get("step") for layer in reversed(self.all))
        self.tap = next((step for step in steps if isinstance(step, RewardTap)), None)

    def step(self, action: Any) -> tuple[Any, Any]:
        """What the outermost layer returns, and the true reward if that may be another."""
        if self.tap is None:
            return self.all[0].step(action), None
        self.tap.total = None
        return self.all[0].step(action), self.tap.total

    def snapshot(self) -> list[Any]:
        """What the layers themselves say outlives a reset."""
        return [copy.deepcopy(layer.state_dict()) for layer in self._stateful]

    def restore(self, snapshot: Sequence[Any]) -> None:
        for layer, state in zip(self._stateful, snapshot, strict=False):
            layer.load_state_dict(copy.deepcopy(state))

    def restore_changes(self, changes: Sequence[dict[str, Any]]) -> None:
        for watched, own in zip(self.watched, changes, strict=False):
            self.mention_lost(_named(watched, watched.restore(own)))

    def mention_lost(self, attributes: Sequence[str]) -> None:
        if attributes:
            self._say_once(
                f"{', '.join(attributes)} cannot be saved whole, and may be as when it was made. "
                "If that matters, give the wrapper state_dict and load_state_dict."
            )

    def state_and_cost(self) -> tuple[dict[str, Any], float]:
        """All that outlives a reset, and how much work it was to copy."""
        snapshot, changes = self.snapshot(), [watched.changes() for watched in self.watched]
        pairs = zip(self.watched, changes, strict=True)
        state = {
            "snapshot": snapshot,
            "wrappers": [one.attributes for one in changes],
            "unsaved": [name for watched, one in pairs for name in _named(watched, one.incomplete)],
        }
        return state, _cost_of(snapshot) + sum(one.cost for one in changes)

    def state(self) -> dict[str, Any]:
        return self.state_and_cost()[0]

    def go_back(self, state: Mapping[str, Any]) -> None:
        self.restore(state["snapshot"])
        self.restore_changes(state["wrappers"])

    def statistics(self) -> Statistics:
        running = [layer.obs_rms for layer in self.all if normalizes_observations(layer)]
        return [{"mean": one.mean, "var": one.var, "count": float(one.count)} for one in running]

    def use_statistics(self, statistics: Statistics, frozen: bool) -> None:
        for layer, own in zip(filter(normalizes_observations, self.all), statistics, strict=False):
            running = layer.obs_rms
            running.mean, running.var = (np.array(own[name]) for name in ("mean", "var"))
            running.count, layer.update_running_mean = own["count"], not frozen

    def time_limit(self) -> int | None:
        limits = [one for one in self.all if isinstance(one, gym.wrappers.TimeLimit)]
        return min((one._max_episode_steps for one in limits), default=None)

    def owner_of(self, name: str) -> Any:
        """The outermost layer that has this attribute, or None."""
        own = (layer for layer in self.all if has_own(layer, name))
        return next(own, self.all[-1] if hasattr(self.all[-1], name) else None)


def _named(watched: WrapperState, attributes: Sequence[str]) -> list[str]:
    return [f"{type(watched.wrapper).__name__}.{name}" for name in attributes]


def _cost_of(state: Any) -> float:
    if isinstance(state, dict | list | tuple | set):
        return sum(map(_cost_of, state.values() if isinstance(state, dict) else state))
    return 1 + float(getattr(state, "nbytes", 0)) / BYTES_IN_A_UNIT


def _may_keep_state(wrapper: Any) -> bool:
    if has_own(wrapper, "load_state_dict"):
        return False
    normalizes = normalizes_observations(wrapper) or normalizes_rewards(wrapper)
    return normalizes or not type(wrapper).__module__.startswith(LIBRARIES)


def pooled(of_each: Sequence[Statistics]) -> Statistics:
    """As if one wrapper had seen what all the environments' did."""
    joined = []
    for parts in zip(*of_each, strict=True):
        counts = [part["count"] for part in parts]
        mean = np.average([part["mean"] for part in parts], 0, counts)
        var = np.average([part["var"] + (part["mean"] - mean) ** 2 for part in parts], 0, counts)
        joined.append({"mean": mean, "var": var, "count": sum(counts) / len(counts)})
    return joined
