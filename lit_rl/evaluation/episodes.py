"""Scoring a policy on whole episodes, apart from training."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Protocol, cast

import numpy as np

from lit_rl.envs.adapters.environment import Environment
from lit_rl.envs.adapters.vector import VectorEnvironment
from lit_rl.envs.batch.episodes import Episode
from lit_rl.envs.batch.player import Player
from lit_rl.envs.batch.vector_batch import VectorBatch
from lit_rl.envs.batch.watchdog import EVALUATION
from lit_rl.envs.simulators.batch import TensorBatch
from lit_rl.envs.simulators.environment import TensorEnvironment
from lit_rl.evaluation.metrics import statistics_of
from lit_rl.experience.actor import Policy
from lit_rl.experience.collector import Collector, forget
from lit_rl.experience.statistics import episode_columns
from lit_rl.support.devices import on_host
from lit_rl.support.messages import SayOnce, UserError
from lit_rl.support.named_arrays import stack
from lit_rl.support.seeding import draw_seed, globals_untouched, seed_globals

LOWEST_CAP = 10_000
CAP_OVER_LONGEST = 4
Annotate = Callable[[np.ndarray, Any, np.ndarray], np.ndarray]
"""From a frame, its environment and the policy's memory to the frame that is shown."""


def default_cap(time_limit: int | None, longest_episode: int) -> int:
    """Where to cut an episode that may never end.

    It doubles until it is well above the longest that training has seen, so it seldom changes.
    """
    cap = LOWEST_CAP
    while cap < max(time_limit or 0, CAP_OVER_LONGEST * longest_episode):
        cap *= 2
    return cap


class Screen(Protocol):
    def wants_frame(self, episode_start: bool) -> bool: ...

    def show(self, frame: np.ndarray) -> None: ...


@dataclass
class Evaluator:
    environment: Environment
    policy: Policy
    memory_size: int
    cap: Callable[[], int]
    """The length at which an episode is cut."""
    info_keys: Sequence[str]
    pulses: Any
    """See ``Watchdog``."""
    annotate: Annotate
    say_once: Any = field(default_factory=SayOnce)

    def run(
        self,
        episodes: int,
        seeds: np.random.Generator,
        screen: Screen | None = None,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> dict[str, float] | None:
        """The metrics, or None if interrupted. Equal seeds give equal episodes."""
        played: list[Episode] = []
        self._cap, self._cut = self.cap(), 0
        with globals_untouched(), ExitStack() as ending:
            ending.callback(self.pulses.__setitem__, EVALUATION, 0.0)
            self.pulses[EVALUATION] = monotonic()
            seed_globals(seeds)
            player = Player(self.environment, seeds, self.info_keys)
            while (wanted := episodes - len(played)) > 0:
                is_simulator = isinstance(self.environment, TensorEnvironment)
                together = self._simulated if is_simulator else self._together
                steps = together(seeds, wanted) if self.environment.size else self._one(player)
                for time, ended in enumerate(steps):
                    if interrupted():
                        return None
                    if screen is not None and not ended and screen.wants_frame(time == 0):
                        frame, env = self.environment.render(), self.environment.env
                        screen.show(self.annotate(frame, env, on_host(self._memory)))
                    played += ended
                    self.pulses[EVALUATION] = monotonic()
        self.played = played
        columns = episode_columns(played, self.say_once)
        if self._cut:
            self.say_once(
                f"An evaluation episode was stopped at the cap of {self._cap:,} steps. "
                "Set eval_max_steps to change it."
            )
        return statistics_of(columns) | {"cut_share": self._cut / len(played)}

    def _one(self, player: Player) -> Iterator[list[Episode]]:
        """Pauses before each step, and then gives the episode."""
        memory = np.zeros((1, self.memory_size), np.float32)
        try:
            player.begin()
            while True:
                self._memory = memory
                yield []
                action, memory = self.policy(stack([player.obs]), memory)
                step = player.step(action[0])
                if step.done or player.length >= self._cap:
                    self._cut += not step.done
                    break
                memory = forget(memory, np.zeros(1, bool), np.asarray(step.terminated))
        except UserError as error:
            raise UserError(f"At step {player.length + 1} of an episode: {error}") from None
        yield [player.summary(step.info)]

    def _together(self, seeds: np.random.Generator, wanted: int) -> Iterator[list[Episode]]:
        """Each environment's first episode: the first ones to end would be the short ones."""
        environment = cast(VectorEnvironment, self.environment)
        collector = Collector(envs := VectorBatch(environment, 0, self.info_keys), self.memory_size)
        envs.begin(draw_seed(seeds))
        collector.obs, counted = envs.observe(), range(min(wanted, environment.size))
        first: dict[int, Episode] = {}
        for time in itertools.count(1):
            self._memory = collector.memory
            yield []
            feedback = collector.advance(self.policy, time)[1]
            (ended,) = (feedback.done & ~np.asarray(feedback.was_reset)).nonzero()
            first = dict(zip(ended.tolist(), feedback.episodes, strict=True)) | first
            if first.keys() >= set(counted) or time >= self._cap:
                break
        self._cut += len(set(counted) - first.keys())
        yield [first.get(index) or envs.summary(index, {}) for index in counted]

    def _simulated(self, seeds: np.random.Generator, wanted: int) -> Iterator[list[Episode]]:
        """The same on a simulator. One that cannot be reset first ends the episodes under way."""
        environment = cast(TensorEnvironment, self.environment)
        collector = Collector(envs := TensorBatch(environment, 0, self.info_keys), self.memory_size)
        envs.begin(draw_seed(seeds))
        collector.obs, counted = envs.observe(), range(min(wanted, environment.size))
        first: dict[int, Episode] = {}
        for time in range(self._cap * (1 if envs.ledger.is_whole.all() else 2)):
            self._memory = collector.memory
            yield []
            collector.advance(self.policy, time * environment.size)
            first = {i: one for i, one in envs.ledger.read() if i in counted} | first
            if len(first) == len(counted):
                break
        self._cut += len(counted) - len(first)
        yield [first.get(index) or envs.ledger.unfinished(index) for index in counted]
