"""``check``: what to know of an environment before an hour is spent on it."""

import contextlib
import io
import re
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from gymnasium.utils.env_checker import check_env

from lit_rl.algorithms.base import Algorithm
from lit_rl.algorithms.serving import NEEDS, able_to_serve
from lit_rl.envs.adapters.agent_tuple import AgentTuple
from lit_rl.envs.batch.episodes import Episode
from lit_rl.envs.batch.protocol import EnvBatch, GroupPlan
from lit_rl.envs.diagnose.independence import SecondOpeningFailed, try_together
from lit_rl.envs.diagnose.time_limit import longest_episode
from lit_rl.envs.simulators.batch import TensorBatch
from lit_rl.envs.task import Task
from lit_rl.evaluation.references import random_policy
from lit_rl.experience.collector import Collector
from lit_rl.experience.environments import Environments
from lit_rl.experience.replay.transitions import TimeStep
from lit_rl.experience.task_setup import as_the_choice_takes, number_of
from lit_rl.settings.learning import AlgorithmSettings
from lit_rl.storage.plain_state import pack, unpack
from lit_rl.support.devices import on_host
from lit_rl.support.messages import UserError, first_line
from lit_rl.support.named_arrays import arrays_of, each
from lit_rl.support.seeding import generator_for, seed_globals

EPISODES, MOST_STEPS, MOST_SECONDS = 5, 10_000, 10.0
FAR_FROM_ONE = 50
SCALING = ("normalize_obs", "normalize_reward")
"""Their notices are needless here, where the ranges are printed."""
COLOURS = re.compile(r"\x1b\[\d+m|WARN: ")


@dataclass
class Played:
    steps: int = 0
    seconds: float = 0.0
    episodes: list[Episode] = field(default_factory=list)
    terminations: int = 0
    observations: tuple[float, float] = (np.inf, -np.inf)
    rewards: tuple[float, float] = (np.inf, -np.inf)


@dataclass
class Checkup:
    environments: Environments
    num_envs: int
    num_workers: int
    evaluates: bool

    @classmethod
    def of_task(cls, settings: AlgorithmSettings, says_masks: bool = True) -> Self:
        environments = as_the_choice_takes(settings, says_masks)
        number = number_of(environments, settings)
        return cls(environments, number, settings.num_workers, bool(settings.eval_episodes))

    @classmethod
    def of_model(cls, model: object) -> Self:
        if not isinstance(model, Algorithm):
            raise UserError(f"{type(model).__name__} has no environment to check.")
        return cls(model.environments, model.num_envs, model.num_workers, bool(model.eval_episodes))

    def findings(self) -> Iterator[tuple[str, str]]:
        """Raises where training would be refused."""
        spaces: Any = self.environments.spaces
        yield "Spaces", " ".join(str(spaces).split())  # NumPy wraps long bounds
        seen = each(lambda kind, shape: f"{kind} {list(shape)}", spaces.obs_dtype, spaces.obs_shape)
        yield "The networks see", str(seen).replace("'", "")
        yield "and give", _outputs(spaces)
        needs = spaces.needs()
        if self.environments.task.simulator and "unbounded" in needs:  # action_limit sets some
            needs = needs - {"unbounded"} | {"bounded"}
        if not (able := able_to_serve(Algorithm, needs)):
            kinds = ", ".join(sorted(NEEDS[need][0] for need in needs))
            raise UserError(f"No algorithm here learns a task with {kinds}.")
        yield "Algorithms", ", ".join(able)
        with self._open() as envs:
            played = self._play(collector := Collector(envs, 0))
            state = unpack(pack(envs.state_dict()))
        yield "Steps per second", f"{played.steps / played.seconds:,.0f}, at random"
        remedy = "normalize_obs" if spaces.obs_dtype == np.float32 else None
        yield "Observations", _range(played.observations, remedy)
        yield "Rewards", _range(played.rewards, "normalize_reward")
        facts = self.environments.facts
        limit = facts and longest_episode(self.environments.task, facts)
        yield "Episodes", _episodes(played, collector.envs.num_envs, bool(limit))
        yield "Time limit", f"{limit:,} steps" if limit else "none is declared"
        yield "Independent", self._independence()
        seed_globals(generator_for(1))  # as they would stand in another process
        with self._open(quietly=True) as envs:
            restarted = envs.load_state_dict(state)
        inexact = "no: a seed and the same actions do not repeat an episode. Nothing is lost"
        yield "Exact resume", inexact if restarted else "yes"
        for remark in _checkers_remarks(self.environments.task):
            yield "Checker", remark

    @contextlib.contextmanager
    def _open(self, quietly: bool = False) -> Iterator[EnvBatch]:
        environments = self.environments
        size = environments.facts and environments.facts.size
        plan = GroupPlan(environments.task, size or self.num_envs, 0)
        with contextlib.ExitStack() as opened:
            with contextlib.redirect_stdout(io.StringIO()) if quietly else contextlib.nullcontext():
                training = environments.open_training(
                    plan, self.num_workers, self.evaluates, SCALING
                )
                envs = opened.enter_context(training)
            if self.evaluates and not quietly:
                environments.open_evaluation(render=False)
                opened.callback(environments.close_evaluation)
            yield envs

    def _play(self, collector: Collector) -> Played:
        played, policy = Played(), random_policy(self.environments.spaces, generator_for(0))
        collector.begin()
        began, size, after_enough = time.perf_counter(), collector.envs.num_envs, 0
        envs, limit = collector.envs, 0
        if isinstance(envs, TensorBatch):  # else only the shortest episodes would be seen
            limit = envs.simulator.time_limit or 0
        # It stops inside an episode, where a resume is hardest.
        while after_enough < 3 and played.steps < MOST_STEPS * size:
            # A simulator that cannot be reset starts within episodes, and those do not count.
            counts = on_host(envs.ledger.is_whole) if isinstance(envs, TensorBatch) else True
            step, episodes = collector.step(policy, played.steps)
            step = TimeStep._make(map(on_host, step))
            played.steps, played.seconds = played.steps + size, time.perf_counter() - began
            played.episodes += episodes + collector.envs.late_episodes()
            terminated = step.done & step.terminated.reshape(size, -1).all(1)
            played.terminations += int((counts & terminated).sum())
            played.observations = _widened(played.observations, arrays_of(step.next_obs))
            played.rewards = _widened(played.rewards, [step.reward])
            is_enough = len(played.episodes) >= EPISODES and played.steps >= limit * size
            after_enough += is_enough or played.seconds > MOST_SECONDS
        return played

    def _independence(self) -> str:
        if simulator := self.environments.task.simulator:
            where = f"one simulator on {simulator.device}, which is opened once."
            return f"{where} {self.environments.how_it_is_scored()}"
        if not self.evaluates and self.num_envs == 1:
            return "not tried, since only one is ever open"
        task = self.environments.task
        try:
            verdict = try_together(task, task, in_processes=False)
            return verdict.value + ", as env_instances says" * (task.instances != "auto")
        except SecondOpeningFailed:
            return "no, a process can hold only one"


def _outputs(spaces: Any) -> str:
    own = spaces.members.values() if spaces.agents else [spaces]
    kinds = {
        "bounded": "{} within [-1, 1], scaled to the bounds",
        "unbounded": "{} unscaled",
        "discrete": "one of {}",
        "joint": "{} means and logits, for several actions at once",
    }
    return "; ".join(kinds[one.actions.kind].format(one.actions.size) for one in own)


def _widened(span: tuple[float, float], arrays: list[np.ndarray]) -> tuple[float, float]:
    ends = [*(one.min() for one in arrays), *(one.max() for one in arrays)]
    return float(min(span[0], *ends)), float(max(span[1], *ends))


def _range(span: tuple[float, float], remedy: str | None) -> str:
    if span[0] == span[1]:
        return f"always {span[0]:.4g}, so random play finds nothing to learn from"
    is_large = remedy and max(-span[0], span[1]) > FAR_FROM_ONE
    advice = f". If you name an algorithm, try {remedy}" if is_large else ""
    return f"from {span[0]:.4g} to {span[1]:.4g}{advice}"


def _episodes(played: Played, num_envs: int, has_limit: bool) -> str:
    if not played.episodes:
        advice = "" if has_limit else ". Set max_episode_steps"
        return f"none ended in {played.steps // num_envs:,} steps{advice}"
    scores, lengths, _ = zip(*played.episodes, strict=True)
    span = " to ".join(f"{length:,}" for length in sorted({min(lengths), max(lengths)}))
    return (
        f"{len(lengths)} ended, {played.terminations} by termination, after {span} steps, "
        f"with a mean return of {np.mean(scores):.4g}"
    )


def _checkers_remarks(task: Task) -> list[str]:
    """They are stricter than training is, so what they find is advice."""
    with (
        contextlib.closing(task.open()) as environment,
        warnings.catch_warnings(record=True) as seen,
    ):
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", ".*symmetric and normalized")  # we scale actions
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                _run_checker(environment)
        except Exception as error:
            warnings.warn(first_line(error), stacklevel=1)
    remarks = (one for one in seen if issubclass(one.category, UserWarning))
    return [*dict.fromkeys(COLOURS.sub("", str(one.message)) for one in remarks)]


def _run_checker(environment: Any) -> None:
    env = environment.env
    if environment.size or isinstance(env, AgentTuple):  # no library has a checker for these
        return
    if not environment.spaces.agents:
        return check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
    from pettingzoo.test import api_test, parallel_api_test

    (api_test if environment.spaces.takes_turns else parallel_api_test)(env, num_cycles=100)
