"""Where among an environment's wrappers its observations are normalised, as plain data."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.wrappers import vector

from lit_rl.envs.spaces.space_data import space_to_data
from lit_rl.envs.state.layers import normalizes_observations
from lit_rl.envs.suites.quirks import NewWorldEachEpisode

KEEP_OBSERVATIONS: tuple[Any, ...] = (
    *(gym.Wrapper, gym.ActionWrapper, gym.RewardWrapper, NewWorldEachEpisode),
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker),
    *(wrappers.RecordEpisodeStatistics, wrappers.RecordVideo, wrappers.NormalizeReward),
    *(gym.vector.VectorWrapper, gym.vector.VectorActionWrapper, gym.vector.VectorRewardWrapper),
    *(vector.RecordEpisodeStatistics, vector.NormalizeReward),
)
"""Wrappers whose ``step`` and ``reset`` hand an observation on as it is."""


def describe_normalization(layers: Sequence[Any]) -> dict[str, Any]:
    """The normaliser's ``epsilon``, the ``space`` that enters it, and the wrappers ``inside`` it.

    Or only an ``obstacle``: why its statistics alone do not give what the policy sees.
    ``layers`` go from the outermost wrapper to the environment.
    """
    places = [place for place, layer in enumerate(layers) if normalizes_observations(layer)]
    if len(places) != 1:
        return {"obstacle": f"evaluation's environment has {len(places)} such wrappers, not one"}
    normalizer, inner = layers[place := places[0]], layers[place + 1 :]
    kind, is_vector = type(normalizer), isinstance(normalizer, gym.vector.VectorEnv)
    standard: Any = vector.NormalizeObservation if is_vector else wrappers.NormalizeObservation
    methods = ("step", "reset", "observations" if is_vector else "observation")
    if any(getattr(kind, name, None) is not getattr(standard, name) for name in methods):
        return {"obstacle": f"{kind.__name__} has its own formula, not NormalizeObservation's"}
    if outer := _may_change_observations(layers[:place]):
        return {"obstacle": f"{outer[0]} lies outside that wrapper, and may change what it gives"}
    space = inner[0].single_observation_space if is_vector else inner[0].observation_space
    return {
        "epsilon": float(normalizer.epsilon),
        "space": space_to_data(space),
        "inside": _may_change_observations(inner[:-1]),
    }


def _may_change_observations(layers: Sequence[Any]) -> list[str]:
    """The names of such wrappers, innermost first."""
    steps, resets = (
        {getattr(kind, name) for kind in KEEP_OBSERVATIONS} for name in ("step", "reset")
    )
    kinds = [type(layer) for layer in reversed(layers)]
    return [kind.__name__ for kind in kinds if kind.step not in steps or kind.reset not in resets]
