"""The statistics of a ``NormalizeObservation`` wrapper, which an export must hold."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from lit_rl.algorithms.base import Algorithm
from lit_rl.envs.diagnose.normalization import describe_normalization
from lit_rl.envs.spaces.space_data import space_from_data
from lit_rl.storage.checkpoints import KEY
from lit_rl.support.imports import FUNCTION
from lit_rl.support.messages import UserError


@dataclass(frozen=True)
class Normalization:
    mean: np.ndarray
    var: np.ndarray
    epsilon: float
    space: Any
    """Of the observations that enter the wrapper."""
    inside: list[str]
    """The wrappers that may have changed them before."""


def needs_environment(checkpoint: Mapping[str, Any]) -> bool:
    """Whether it has a wrapper's statistics, but does not say where that wrapper lies."""
    header = checkpoint[KEY]
    return bool(header.get("environments", {}).get("statistics")) and "normalization" not in header


def normalization_of(model: Algorithm, checkpoint: Mapping[str, Any]) -> Normalization | None:
    """None if no wrapper normalised the run's observations. Refuses what a file cannot repeat."""
    if not (statistics := model.environments.statistics()):
        return None
    if len(statistics) > 1:
        raise _refusal(f"there are {len(statistics)} such wrappers")
    found = (
        _from_environment(model)
        if needs_environment(checkpoint)
        else checkpoint[KEY]["normalization"]
    )
    if "obstacle" in found:
        raise _refusal(found["obstacle"])
    mean, var = (np.asarray(statistics[0][name]) for name in ("mean", "var"))
    space = space_from_data(found["space"])
    if (
        model.spaces.agents
        or not mean.shape == space.shape == model.spaces.observations.space.shape
    ):
        raise _refusal("its observations do not have the shape that the policy takes")
    return Normalization(mean, var, found["epsilon"], space, found["inside"])


def _from_environment(model: Algorithm) -> dict[str, Any]:
    task = model.environments.eval_task
    if task.env in (None, FUNCTION):
        raise _refusal(
            "the checkpoint does not say where among the wrappers it lies, and env was a function. "
            "A checkpoint that is saved now, with eval_episodes above 0, says so"
        )
    model.vet_stored_names()
    with closing(task.open(evaluation=True)) as environment:
        return describe_normalization(environment.layers.all)


def _refusal(reason: str) -> UserError:
    return UserError(
        "This policy learned from observations that a wrapper normalised, and an export cannot "
        f"repeat that: {reason}. Nothing was written. Train with normalize_obs in place of the "
        "wrapper, or with one NormalizeObservation outside all that changes observations."
    )
