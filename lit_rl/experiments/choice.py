"""Choosing an algorithm and its settings from a task's facts, never from its name."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, groupby
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium import spaces

import lit_rl
from lit_rl.algorithms.base import FEWEST_STEPS_BETWEEN, MANY_ENVIRONMENTS
from lit_rl.algorithms.catalog import SETTINGS_BY_NAME
from lit_rl.algorithms.offline.settings import OfflineSettings
from lit_rl.envs.diagnose.facts import Facts, privileged_keys
from lit_rl.envs.diagnose.sides import are_opposed
from lit_rl.envs.diagnose.stillness import changing_share
from lit_rl.envs.diagnose.time_limit import longest_episode
from lit_rl.envs.simulators import opening
from lit_rl.envs.task import Task
from lit_rl.experience.logs.sources import open_log
from lit_rl.experience.replay.storage import Layout
from lit_rl.experience.task_setup import as_the_choice_takes
from lit_rl.networks.board import WINDOW
from lit_rl.networks.image_torso import is_large_image
from lit_rl.settings.declaration import declared_in
from lit_rl.settings.extensions import Dataset
from lit_rl.settings.presets import read_preset
from lit_rl.settings.task import TaskSettings
from lit_rl.support.messages import UserError, say

PRESETS = {
    "opposed": ("mappo/self_play", "two sides with opposed rewards"),
    "agents": ("mappo/fast", "several agents"),
    "many": ("ppo/fast", "a simulator of hundreds of environments or more"),
    "unbounded": ("ppo/fast", "actions without bounds"),
    "joint": ("ppo/fast", "several actions at once"),
    "discrete with a critic": ("ppo/fast", "Discrete actions and parts that only a critic sees"),
    "discrete": ("bootstrapped_dqn/fast", "Discrete actions"),
    "bounded": ("sac/fast", "Box actions"),
}
"""By the first of these traits that a task has."""
BRIEF_STEP, FOR_BRIEF_STEPS = 0.01, {"gamma": 0.99, "n_step": 5, "noise_correlation": 0.5}
"""In seconds. The same foresight then takes more steps."""
MANY_JOINTS, FOR_MANY_JOINTS = 6, {"n_step": 1, "tau": 0.02, "noise_correlation": 0.5}
"""Lasting noise on so many joints topples a robot, and makes sums of rewards misleading."""
FOR_SMALL_IMAGES, FOR_LARGE_IMAGES = "bootstrapped_dqn/minatar_breakout", "bootstrapped_dqn/pong"
"""Convolutions make an update dear, so DQN takes the settings of these in place of its own."""
OF_THE_TASK = ("env", "env_wrappers", "total_steps", "eval_epsilon", "motion_gain")
MOST_CHANGE_OF_A_STILL_SCENE = 0.05
"""A share of the pixels. Where the background moves, motion_gain drowns what matters."""
FOR_ANY_UNITS = ("normalize_obs", "normalize_reward", "huber_delta")
"""Those presets suit Atari's small rewards, so DQN keeps these of its own."""
SHORT_GAME_RUN, FOR_SHORT_GAME_RUNS = 1_000_000, {"entropy_coef": 0.25}
SHORTEST_HORIZON = 10
MOST_REPLAY_BYTES = 4 * 10**9
STEPS_OF_EACH_SIMULATED = 2_500
THOUSANDS = 2_048
FOR_THOUSANDS = {"rollout_length": 8, "epochs": 2, "lr": 3e-3, "gae_lambda": 0.9}
"""So many give a small network a sound gradient from few steps each, so it can learn more often."""
WIDE_OBSERVATION, SMALL_BOARD = 32, 256

FOR_GAME_BOARDS = {"encoder": "lit_rl.BoardEncoder", "hidden_sizes": [128]}
EVALUATIONS_OF_A_SHORT_RUN = 4

Change = tuple[str, dict[str, Any]]
"""A reason to depart from a preset, and the arguments that it sets."""


class Choice(NamedTuple):
    algorithm: str
    arguments: dict[str, Any]
    """What the user's own arguments are laid over."""
    reasons: str


def auto(env: Any = None, **overrides: Any) -> Any:
    """A model with our best settings for this task, or for ``dataset``.

    ``overrides`` are any of its arguments.
    """
    choice = choose({"env": env, **overrides})
    say(choice.reasons)
    return getattr(lit_rl, choice.algorithm)(env=env, **choice.arguments | overrides)


def choose(given: Mapping[str, Any]) -> Choice:
    """``given`` are the user's arguments, with ``env`` or ``dataset`` among them."""
    if given.get("dataset") is not None:
        return _for_a_log(given)
    of_the_task = {name: given[name] for name in declared_in(TaskSettings) if name in given}
    settings = TaskSettings(**of_the_task)
    opening.offer_to_the_next(False)
    environments = as_the_choice_takes(settings, "action_masks" in given)
    task, facts = environments.task, cast(Facts, environments.facts)
    facts = replace(facts, longest_episode=longest_episode(task, facts))
    traits = _traits(facts, task, given)
    preset, kind = next(PRESETS[trait] for trait in PRESETS if trait in traits)
    if given.get("self_play") and "opposed" in traits:
        kind = "several agents, and self_play is on"
    wrappers = [*task.wrappers]
    text = [("as its text never changes", {"env_wrappers": wrappers})] * bool(wrappers)
    choice = _laid_over(
        preset, kind, lambda now: chain(text, _changes(facts, task, now, given)), given
    )
    opening.offer_to_the_next()
    return choice


def _for_a_log(given: Mapping[str, Any]) -> Choice:
    try:
        log = open_log(cast(Dataset, OfflineSettings(dataset=given["dataset"]).dataset))
    except UserError as error:
        raise UserError(f"dataset: {error}") from None
    masks = [("as it has masks", {"action_masks": True})] * log.has_masks
    preset, kind = ("iql/fast", "rewards") if log.has_rewards else ("bc/fast", "no rewards")
    return _laid_over(preset, f"a log with {kind}", lambda _: masks, given)


def _laid_over(
    preset: str,
    kind: str,
    departures: Callable[[Mapping[str, Any]], Iterable[Change]],
    given: Mapping[str, Any],
) -> Choice:
    """``departures`` gets a mapping of the arguments, which takes in each change as it is made."""
    algorithm, arguments = read_preset(preset)
    known = declared_in(SETTINGS_BY_NAME[algorithm])
    now = {name: one.default for name, one in known.items()} | arguments
    chosen = f"Chose {algorithm} with the preset {preset}, since the task has {kind}"
    last_reason = dict[str, str]()
    for why, changes in departures(now):
        for name, value in changes.items():
            if name in known and name not in given and value != now[name]:
                arguments[name] = now[name] = value
                last_reason.pop(name, None)  # so that it is listed with its new neighbours
                last_reason[name] = why
    if unknown := [name for name in given if name not in known]:
        raise UserError(
            f"{chosen}, and it has no argument '{unknown[0]}'. Leave that out, or name an "
            f"algorithm. fit --model.help {algorithm} lists its arguments."
        )
    reasons = (
        ", ".join([*(f"{name} {_shown(now[name])}" for name in names), why])
        for why, names in groupby(last_reason, last_reason.__getitem__)
    )
    return Choice(algorithm, arguments, "; ".join([chosen, *reasons]) + ".")


def _traits(facts: Facts, task: Task, given: Mapping[str, Any]) -> set[str]:
    traits = facts.spaces.needs()
    if "agents" in traits and (given["self_play"] if "self_play" in given else are_opposed(task)):
        traits.add("opposed")
    if facts.device and (facts.size or 0) >= MANY_ENVIRONMENTS:
        traits.add("many")
    if "discrete" in traits and given.get("critic_only", privileged_keys(facts.spaces)):
        traits.add("discrete with a critic")
    return traits


def _changes(
    facts: Facts, task: Task, now: Mapping[str, Any], given: Mapping[str, Any]
) -> Iterator[Change]:
    own: Any = facts.spaces
    if "masks" in own.needs():
        yield "as it offers masks", {"action_masks": True}
    if keys := privileged_keys(own):
        yield "as the name says", {"critic_only": keys}
    if facts.judges_goals:
        yield "as it has goals", {"her": True}
    if "noise_correlation" in now and (facts.step_seconds or np.inf) < BRIEF_STEP:
        yield f"for steps of {1000 * (facts.step_seconds or 0):g} ms", FOR_BRIEF_STEPS
    elif "noise_correlation" in now and own.actions.size >= MANY_JOINTS:
        yield f"for {own.actions.size} actions at once", FOR_MANY_JOINTS
    if (gamma := _discount_over(facts, 2)) < now["gamma"]:
        yield f"for episodes of {facts.longest_episode} steps", {"gamma": gamma}
    yield from _for_the_observations(own, now, given)
    if _can_show_motion(facts, now, given) and changing_share(task) <= MOST_CHANGE_OF_A_STILL_SCENE:
        gain = read_preset(FOR_LARGE_IMAGES)[1]["motion_gain"]
        yield "as little moves from frame to frame", {"motion_gain": gain}
    if given.get("ebu", False) is not False:
        yield "as ebu builds its own targets", {"n_step": 1, "prioritized": False}
    if facts.device:
        yield "for the simulator", _for_a_simulator(facts, now)
    yield from _for_the_budget(facts, now, given.get("total_steps") or now["total_steps"])
    if facts.size or facts.is_one_instance:
        yield "as the task makes its own environments", {"num_envs": facts.size or 1}
    elif (workers := given.get("num_workers") or 0) > now["num_envs"]:
        yield "one for each worker", {"num_envs": workers}


def _for_the_observations(
    own: Any, now: Mapping[str, Any], given: Mapping[str, Any]
) -> Iterator[Change]:
    members = own.members.values() if own.agents else [own]
    pictures = [one for member in members for one in member.observations.pictures.values()]
    is_board = 0 < max((math.prod(one.shape) for one in pictures), default=0) <= SMALL_BOARD
    is_asked_for = {"encoder", "image_layout"} & given.keys() or given.get("motion_gain")
    is_left_to_us = is_board and not is_asked_for
    if is_left_to_us and now.get("self_play") and all(min(p.shape[1:]) > WINDOW for p in pictures):
        yield "as a pattern means the same all over a board", FOR_GAME_BOARDS
    elif is_left_to_us:
        yield "as so small a board is quicker without convolutions", {"image_layout": "flat"}
    elif pictures and not is_board and "num_heads" in now:
        is_large = any(is_large_image(one.shape) for one in pictures)
        yield "for images", _as_in(FOR_LARGE_IMAGES if is_large else FOR_SMALL_IMAGES)
    has_codes = now.get("image_layout") == "flat" and any(one.brightest > 1 for one in pictures)
    if not (own.agents or has_codes or _has_measurements(own.observations)):
        yield "as it shows only images or choices", {"normalize_obs": False}
    elif not is_board and any(_has_measurements(member.observations) for member in members):
        yield "as it shows measurements", {"normalize_obs": True}


def _can_show_motion(facts: Facts, now: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Whether DQN's own convolutions get one stack of large frames, and nothing else."""
    own: Any = facts.spaces
    if "motion_gain" not in now or "motion_gain" in given or given.get("encoder") or own.is_named:
        return False
    is_large = any(is_large_image(one.shape) for one in own.observations.pictures.values())
    return is_large and bool(facts.stack_depth or own.frame_stack > 1)


def _for_the_budget(facts: Facts, now: Mapping[str, Any], steps: int) -> Iterator[Change]:
    if now.get("self_play") and steps < SHORT_GAME_RUN:
        yield "to meet the rare positions in so few steps", FOR_SHORT_GAME_RUNS
    layout = Layout.of(facts.spaces, depth=facts.stack_depth)
    most = MOST_REPLAY_BYTES // layout.bytes_per_transition
    if most < min(now.get("buffer_size", 0), steps):
        yield "to keep the replay within 4 GB", {"buffer_size": int(most)}
    every = steps // EVALUATIONS_OF_A_SHORT_RUN
    if steps < 2 * now["eval_every"] and every >= FEWEST_STEPS_BETWEEN["eval_every"]:
        yield "to score so short a run along the way", {"eval_every": every}


def _as_in(preset: str) -> dict[str, Any]:
    """Its settings for learning, with the defaults of those that it leaves alone."""
    algorithm, own = read_preset(preset)
    known = declared_in(SETTINGS_BY_NAME[algorithm])
    _, fast = read_preset(PRESETS["discrete"][0])
    undone = {name: known[name].default for name in fast if name not in FOR_ANY_UNITS}
    # Pong's preset plays few games, as they are long. On short ones luck would pick the best.
    own["eval_episodes"] = max(own["eval_episodes"], fast["eval_episodes"])
    return {name: value for name, value in (undone | own).items() if name not in OF_THE_TASK}


def _for_a_simulator(facts: Facts, now: Mapping[str, Any]) -> dict[str, Any]:
    size, changes = facts.size or 1, dict[str, Any]()
    if now.get("adapt_horizon"):  # it would keep the replay on the host
        changes["adapt_horizon"] = False
    if size >= MANY_ENVIRONMENTS:
        changes |= {"total_steps": max(now["total_steps"], STEPS_OF_EACH_SIMULATED * size)}
        changes |= {"epochs": min(now["epochs"], 4)}
    own: Any = facts.spaces
    if size >= MANY_ENVIRONMENTS and not own.agents and own.observations.size > WIDE_OBSERVATION:
        changes |= {"hidden_sizes": [256, 128], "activation": "elu"}
    elif size >= THOUSANDS and not own.agents:
        # Short rollouts lean on the critic, which is slow to learn a distant horizon.
        gamma = _discount_over(facts, 6)
        changes |= FOR_THOUSANDS | {"gamma": min(gamma, now["gamma"])}
    return changes


def _discount_over(facts: Facts, parts: int) -> float:
    """The gamma that looks ahead over one of so many parts of the longest episode."""
    return round(1 - 1 / max((facts.longest_episode or np.inf) / parts, SHORTEST_HORIZON), 3)


def _has_measurements(observations: Any) -> bool:
    """A one-hot column that is seldom set would be scaled up out of all proportion."""
    return any(isinstance(leaf.space, spaces.Box) for leaf, _ in observations.columns)


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, dict):
        return str(value["class_path"])
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else f"{value:,}"
