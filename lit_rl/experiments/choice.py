"""Choosing an algorithm and its settings from a task's facts, never from its name."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

import lit_rl
from lit_rl.algorithms.catalog import SETTINGS_BY_NAME
from lit_rl.envs.diagnose.facts import Facts
from lit_rl.experience.replay.storage import Layout
from lit_rl.experience.task_setup import environments_for
from lit_rl.settings.declaration import declared_in
from lit_rl.settings.presets import read_preset
from lit_rl.settings.task import TaskSettings
from lit_rl.support.messages import UserError, say

PRESETS = {
    "agents": ("maddpg/fast", "several agents"),
    "unbounded": ("ppo/fast", "actions without bounds"),
    "joint": ("ppo/fast", "several actions at once"),
    "discrete": ("bootstrapped_dqn/fast", "Discrete actions"),
    "bounded": ("sac/fast", "Box actions"),
}
"""By the first of these needs that a task has."""
SHORTEST_HORIZON = 10
MOST_REPLAY_BYTES = 4 * 10**9


class Choice(NamedTuple):
    algorithm: str
    arguments: dict[str, Any]
    """What the user's own arguments are laid over."""
    reasons: str


def auto(env: Any, **overrides: Any) -> Any:
    """A model with our best settings for this task. ``overrides`` are any of its arguments."""
    choice = choose({"env": env, **overrides})
    say(choice.reasons)
    return getattr(lit_rl, choice.algorithm)(env=env, **choice.arguments | overrides)


def choose(given: Mapping[str, Any]) -> Choice:
    """``given`` are the user's arguments, with ``env`` among them."""
    facts = _facts_for({name: given[name] for name in declared_in(TaskSettings) if name in given})
    preset, kind = next(PRESETS[need] for need in PRESETS if need in facts.spaces.needs())
    algorithm, arguments = read_preset(preset)
    known = declared_in(SETTINGS_BY_NAME[algorithm])
    usual = {name: one.default for name, one in known.items()} | arguments
    reasons = [f"Chose {algorithm} with the preset {preset}, since the task has {kind}"]
    for why, changes in _changes(facts, usual, given):
        if changes := {
            name: changes[name] for name in changes if name in known and name not in given
        }:
            arguments |= changes
            reasons.append(f"{', '.join(f'{k} {_shown(v)}' for k, v in changes.items())}, {why}")
    if unknown := [name for name in given if name not in known]:
        raise UserError(
            f"{reasons[0]}, and it has no argument '{unknown[0]}'. Leave that out, or name an "
            f"algorithm. fit --model.help {algorithm} lists its arguments."
        )
    return Choice(algorithm, arguments, "; ".join(reasons) + ".")


def _facts_for(task: dict[str, Any]) -> Facts:
    """With masks where the task has them, since it may fail on an action that they forbid."""
    facts = None
    if "action_masks" not in task:
        with suppress(UserError):  # it has none, or is wrong in a way that is said below
            facts = environments_for(TaskSettings(**task, action_masks=True)).facts
    facts = facts or environments_for(TaskSettings(**task)).facts
    assert facts is not None
    return facts


def _changes(
    facts: Facts, usual: Mapping[str, Any], given: Mapping[str, Any]
) -> list[tuple[str, dict[str, Any]]]:
    """Each reason to depart from the preset, and the arguments that it sets."""
    own: Any = facts.spaces
    found: list[tuple[str, dict[str, Any]]] = []
    if "masks" in own.needs():
        found.append(("as it offers masks", {"action_masks": True}))
    if facts.judges_goals:
        found.append(("as it has goals", {"her": True}))
    horizon = max((facts.longest_episode or np.inf) / 2, SHORTEST_HORIZON)
    if (gamma := round(1 - 1 / horizon, 3)) < usual["gamma"]:
        found.append((f"for episodes of {facts.longest_episode} steps", {"gamma": gamma}))
    if not own.agents and not _has_measurements(own.observations):
        found.append(("as it shows only images or choices", {"normalize_obs": False}))
    most = MOST_REPLAY_BYTES // Layout.of(own, depth=facts.stack_depth).bytes_per_transition
    if most < min(usual.get("buffer_size", 0), given.get("total_steps") or usual["total_steps"]):
        found.append(("to keep the replay within 4 GB", {"buffer_size": int(most)}))
    if facts.size or facts.is_one_instance:
        found.append(("as the task makes its own environments", {"num_envs": facts.size or 1}))
    elif (workers := given.get("num_workers") or 0) > usual["num_envs"]:
        found.append(("one for each worker", {"num_envs": workers}))
    return found


def _has_measurements(observations: Any) -> bool:
    """A one-hot column that is seldom set would be scaled up out of all proportion."""
    return any(isinstance(leaf.space, spaces.Box) for leaf, _ in observations.columns)


def _shown(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else f"{value:,}"
