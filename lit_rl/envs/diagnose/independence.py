"""Whether two instances of a task disturb each other, and how to arrange them if they do.

One instance plays the same few steps alone, and then in turn with another.
"""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lit_rl.envs.adapters.environment import Environment
from lit_rl.envs.batch.hosts import Hosts
from lit_rl.envs.state.layers import LIBRARIES
from lit_rl.envs.suites.quirks import bullet_clients, no_bullet_client_left
from lit_rl.envs.suites.registry import find_spec, names_team_module
from lit_rl.envs.task import Task
from lit_rl.support.messages import UserError, type_and_last_line
from lit_rl.support.named_arrays import arrays_of
from lit_rl.support.seeding import generator_for, globals_untouched, seed_globals

STEPS = 8
KNOWN_INDEPENDENT = (
    *LIBRARIES,
    "ale_py",
    "pybullet_envs_gymnasium",
    "minatar",
    "mpe2.",
    "lbforaging.",
)

Instance = Callable[..., Any]
"""Runs ``function(environment, *args)`` wherever the environment lives."""


class Verdict(Enum):
    INDEPENDENT = "yes"
    UNKNOWN = "cannot tell, since a seed and the same actions do not repeat an episode"
    SHARED = "no, they share one simulator"
    SAME = "no, they are the same object"


class SecondOpeningFailed(UserError):
    def __init__(self, task: Task, error: Exception) -> None:
        super().__init__(
            f"{task.name} could not be opened while another instance was open "
            f"({type_and_last_line(error)}). If only one can be open at a time, set eval_episodes "
            "to 0 and num_envs to 1."
        )


class Arrangement(NamedTuple):
    num_workers: int
    takes_turns: bool = False
    """Evaluation disturbs training, which must then find its place again."""
    notice: str = ""


def arrange(
    training: Task, evaluation: Task | None, num_envs: int, num_workers: int, is_vector: bool
) -> Arrangement:
    if training.simulator:  # it is never opened a second time
        return Arrangement(num_workers)
    instances = 1 if is_vector else num_envs
    others = [training] * (instances > 1)
    if evaluation and not (others and evaluation.env == training.env):
        others.append(evaluation)
    if not others or (training.instances == "auto" and all(map(_is_known, [training, *others]))):
        return Arrangement(num_workers)
    is_apart = num_workers == instances
    try:
        verdicts = {try_together(training, other, is_apart) for other in others}
    except SecondOpeningFailed:
        if is_apart or is_vector:
            raise
        verdicts = {Verdict.SHARED}  # perhaps it allows one for each process
    if not verdicts & {Verdict.SHARED, Verdict.SAME}:
        return Arrangement(num_workers)
    may_part = not (is_apart or is_vector or Verdict.SAME in verdicts)
    if may_part and Verdict.SHARED not in {try_together(training, one, True) for one in others}:
        notice = f"Instances of {training.name} share one simulator, so each gets its own process."
        return Arrangement(instances, notice=notice)
    cause = f"Instances of {training.name} drive the same simulator, even from separate processes"
    if Verdict.SAME in verdicts:
        cause = f"{training.name} gives the same environment each time"
    if instances > 1:
        raise UserError(f"{cause}. Make a new one at each call, or set num_envs to 1.")
    notice = f"{cause}, so training replays its unfinished episode after each evaluation."
    return Arrangement(num_workers, takes_turns=True, notice=notice)


def _is_known(task: Task) -> bool:
    if not isinstance(task.env, str):
        return False
    maker = task.env if names_team_module(task.env) else find_spec(task.env).entry_point
    names = [maker, *task.wrappers, *task.train_wrappers]
    return all(isinstance(name, str) and name.startswith(KNOWN_INDEPENDENT) for name in names)


def try_together(task: Task, other: Task, in_processes: bool) -> Verdict:
    """What the trial finds, or without one what ``env_instances`` says."""
    if task.instances != "auto":
        shared = Verdict.INDEPENDENT if in_processes else Verdict.SHARED
        return {"same": Verdict.SAME, "processes": shared}.get(task.instances, Verdict.INDEPENDENT)
    tidy = no_bullet_client_left(
        unless=lambda: task.reuses_one_instance or other.reuses_one_instance
    )
    with globals_untouched(), tidy, ExitStack() as opened:
        clients = bullet_clients()
        first = _open(task, 0, in_processes, opened)
        try:
            start = first(_state)
            alone = [_trace(first, start) for _ in range(2)]
        except Exception:  # training will meet it too, and show it
            return Verdict.UNKNOWN
        index = min(1, len(other.members) - 1) if other is task and other.members else 0
        try:
            second = _open(other, index, in_processes, opened)
        except Exception as error:
            if isinstance(error, UserError):
                raise
            raise SecondOpeningFailed(other, error) from error
        if not in_processes and first(_innermost) is second(_innermost):
            task.reuses_one_instance = other.reuses_one_instance = True
            (
                first(setattr, "reuses_one_instance", True),
                second(setattr, "reuses_one_instance", True),
            )
            return Verdict.SAME
        together = [_trace_or_none(first, start, second) for _ in range(2)]
        if together[0] is None and _fails_alone(second):
            return Verdict.UNKNOWN
        verdict = _compare(alone, together)
        if verdict is Verdict.UNKNOWN and not in_processes and bullet_clients() - clients:
            return Verdict.SHARED  # PyBullet's default client is, and processes are never wrong
        return verdict


def _compare(alone: list[np.ndarray], together: list[np.ndarray | None]) -> Verdict:
    """Only a value that repeats in both settings can show a difference between them."""
    if together[0] is None or together[1] is None:
        return Verdict.SHARED if together[0] is together[1] else Verdict.UNKNOWN
    repeats = (alone[0] == alone[1]).all(0)
    differs = (together[0] != alone[0]).any(0) & (together[1] != alone[0]).any(0)
    if not repeats.all():
        differs &= (together[0] == together[1]).all(0)
    if (repeats & differs).any():
        return Verdict.SHARED
    return Verdict.INDEPENDENT if repeats.all() else Verdict.UNKNOWN


def _open(task: Task, index: int, apart: bool, opened: ExitStack) -> Instance:
    if apart:
        hosts = opened.enter_context(closing(Hosts([partial(task.open, index)])))
        return lambda function, *args: hosts.call(function, [args])[0]
    environment = task.open(index)
    opened.callback(_close, environment)
    return lambda function, *args: function(environment, *args)


def _close(environment: Environment) -> None:
    with suppress(Exception):  # the other instance may have closed what they share
        environment.close()


def _trace(instance: Instance, start: Any, other: Instance | None = None) -> np.ndarray:
    """[step, value]"""
    instance(_go_back, start)
    rows, obs, other_obs = [], None, None
    for step in range(STEPS):
        row, obs = instance(_advance, obs, step)
        rows.append(row)
        if other is not None:
            _, other_obs = other(_advance, other_obs, STEPS + step)
    return np.array(rows)


def _trace_or_none(instance: Instance, start: Any, other: Instance) -> np.ndarray | None:
    try:
        return _trace(instance, start, other)
    except Exception:
        return None


def _fails_alone(instance: Instance) -> bool:
    """On the steps that it plays beside the first."""
    obs = None
    try:
        for step in range(STEPS):
            _, obs = instance(_advance, obs, STEPS + step)
    except Exception:
        return True
    return False


def _advance(environment: Environment, obs: Any, seed: int) -> tuple[np.ndarray, Any]:
    """The values seen, and the next ``obs``, which is None where a reset is due."""
    seed_globals(generator := generator_for(seed))  # sharing these does no harm
    if obs is None:
        obs, outcome = environment.reset(seed), (0.0, False)
    else:
        step = environment.step(environment.random_action(generator, obs))
        obs, outcome = step.obs, (np.sum(step.score), bool(np.any(step.done)))
    return np.concatenate([*map(np.ravel, arrays_of(obs)), outcome]), None if outcome[1] else obs


def _state(environment: Environment) -> Any:
    return environment.layers.state()


def _go_back(environment: Environment, state: Any) -> None:
    environment.layers.go_back(state)


def _innermost(environment: Environment) -> Any:
    return environment.layers.all[-1]
