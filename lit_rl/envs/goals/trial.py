"""Trying a goal environment before hindsight replay relies on it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import numpy as np

from lit_rl.envs.adapters.environment import Environment, Feedback
from lit_rl.envs.goals.methods import REWARD, GoalMethods
from lit_rl.envs.goals.relabelling import GOALS, Goals
from lit_rl.envs.spaces.info_columns import EVERY_KEY, WatchedInfo, as_columns
from lit_rl.envs.state.attributes import capture_attributes, is_same
from lit_rl.envs.state.commands import MOST_COMPARED
from lit_rl.envs.state.layers import INNER
from lit_rl.envs.suites.quirks import no_bullet_client_left
from lit_rl.envs.task import Task
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import vector_of
from lit_rl.support.seeding import generator_for, globals_untouched, seed_globals

STEPS = 32


class TrialStep(NamedTuple):
    """One step of the environment, or of a vector's first."""

    before: np.ndarray
    after: np.ndarray
    reward: float
    terminated: bool
    info: dict[str, Any]


def info_that_rewards_need(task: Task, keys: Sequence[str] | None) -> dict[str, list[int]]:
    """The shapes of the entries of ``info`` to keep: these ``keys``, or those that are read.

    Refuses a task whose rewards could not be worked out again for another goal.
    """
    with globals_untouched(), no_bullet_client_left(lambda: task.reuses_one_instance):
        seed_globals(generator_for(0))
        with closing(task.open()) as environment:
            if task.simulator:
                raise UserError("her does not serve tensor simulators. Leave it off.")
            goals, methods = Goals(environment.spaces), GoalMethods(environment.layers)
            if REWARD not in methods.owners:
                raise UserError(
                    f"her needs {task.name} to have {REWARD}(achieved_goal, desired_goal, info)."
                )
            steps = list(_play(environment, goals, methods))
            read = _keys_read(steps, goals, methods)
            if keys is None and EVERY_KEY in read:
                raise UserError(
                    f"her: {REWARD} goes through the whole info, so the entries to keep are not "
                    "known. List them in her.info_keys, which may be empty."
                )
            goals.info_shapes = _shapes(read if keys is None else keys, steps, environment)
            _verify(steps, goals, environment)
    return goals.info_shapes


def _play(environment: Environment, goals: Goals, methods: GoalMethods) -> Iterator[TrialStep]:
    """In a vector environment, only up to the first ending."""
    generator, obs = np.random.default_rng(0), environment.reset(0)
    for time in range(1, STEPS + 1):
        with _noting_observations(methods.owners[REWARD]) as inner:
            step = environment.step(environment.random_action(generator, obs))
        before, after = (np.atleast_2d(vector_of(one))[0] for one in (obs, step.obs))
        if not (environment.size and np.any(step.done)):
            _require_same_goals(inner, after, goals, methods)
        yield TrialStep(before, after, *_outcome(step), {**step.info})
        if environment.size and np.any(step.done):
            return
        obs = environment.reset(time) if np.any(step.done) else step.obs


def _outcome(step: Feedback) -> tuple[float, bool]:
    return float(np.ravel(step.reward)[0]), bool(np.ravel(step.terminated)[0])


@contextmanager
def _noting_observations(layer: Any) -> Iterator[list[Any]]:
    """Gives a list that gains what this layer's ``step`` observes."""
    observations, step, own = [], layer.step, vars(layer).get("step")

    def noting(action: Any) -> Any:
        result = step(action)
        if isinstance(result[0], Mapping) and result[0].keys() >= set(GOALS):
            observations.append([np.array(result[0][name], np.float32) for name in GOALS])
        return result

    layer.step = noting
    try:
        yield observations
    finally:
        delattr(layer, "step") if own is None else setattr(layer, "step", own)


def _require_same_goals(
    inner: list[Any], outer: np.ndarray, goals: Goals, methods: GoalMethods
) -> None:
    for given, where in zip(inner[-1] if inner else (), (goals.achieved, goals.desired)):  # noqa: B905
        if not np.array_equal(given.ravel()[: len(outer[where])], outer[where]):
            raise UserError(
                f"her: a wrapper ({', '.join(methods.wrappers_around(REWARD))}) changes the goals, "
                f"and {REWARD} beneath it would misread them. Give the wrapper a {REWARD} of its "
                "own, or leave the goals alone and use normalize_obs."
            )


def _keys_read(steps: list[TrialStep], goals: Goals, methods: GoalMethods) -> list[str]:
    """With the true goals, and with those that were reached. Neither may change anything."""
    asked: dict[str, None] = {}
    infos = np.array([WatchedInfo(step.info, asked) for step in steps])
    after = np.array([step.after for step in steps])
    for name in methods.owners:
        state = _state_of(methods.objects(name))
        for where in (goals.desired, goals.achieved):
            goals.ask(methods, name, after, after[:, where], infos, is_trial=True)
        for key, value in _state_of(methods.objects(name)).items():
            if not is_same(value, state.get(key)):
                raise UserError(
                    f"her: {name} changes {key}, and it is called for goals that were never "
                    "set. Make that change in step."
                )
    return list(asked)


def _state_of(objects: list[Any]) -> dict[str, Any]:
    return {
        f"{type(one).__name__}.{name}": data
        for one in objects
        for name, data in capture_attributes(
            one, INNER, beside=objects, most_cost=MOST_COMPARED
        ).attributes.items()
    }


def _shapes(
    keys: Sequence[str], steps: list[TrialStep], environment: Environment
) -> dict[str, Any]:
    """An entry that no step gave is taken to be one number."""
    shapes = {}
    for key in keys:
        values = [step.info[key] for step in steps if step.info.get(key) is not None]
        if values and environment.size:
            raise UserError(f"her cannot keep a vector environment's info, which {REWARD} reads.")
        if values and np.asarray(values[0]).dtype.kind not in "biuf":
            raise UserError(f"her can keep only numbers, but {REWARD} reads info['{key}'].")
        shapes[key] = list(np.shape(values[0])) if values else []
    return {} if environment.size else shapes


def _verify(steps: list[TrialStep], goals: Goals, environment: Environment) -> None:
    before, after, reward, terminated = (
        np.array(column) for column in [*zip(*steps, strict=True)][:4]
    )
    shapes = goals.info_shapes
    info = np.array([as_columns(step.info, shapes, ()) for step in steps]) if shapes else None
    goals.verify(environment.layers, before, after, info, reward, terminated)
