"""An environment played episode after episode, in a way that can be repeated after a restart.

Simulators cannot be pickled. So every episode is seeded, a tape keeps the actions, and a resume
plays the tape again.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lit_rl.envs.adapters.environment import Environment, Feedback
from lit_rl.envs.batch.episodes import Episode, requested
from lit_rl.envs.state.commands import Answer, Command, Journal, carry_out, require_repeatable
from lit_rl.support.named_arrays import equal
from lit_rl.support.seeding import draw_seed

COST_THAT_A_STEP_PAYS = 4
"""A new tape copies the wrappers' state, so it begins only once enough steps have shared that."""
MOST_SEEDS_TRIED = 10


def with_other_seeds(begin: Callable[[], object]) -> None:
    """Call ``begin`` until it passes. A resume must not hang on one seed whose reset fails."""
    for _ in range(MOST_SEEDS_TRIED - 1):
        with suppress(Exception):
            begin()
            return
    begin()


@dataclass
class Tape:
    """All that was done since the start of some episode."""

    start: dict[str, Any]
    """The seed of that episode, the generator of the later ones, and the layers' state."""
    time: int
    due: float
    """From this time on, the next episode begins a new tape."""
    actions: bytearray = field(default_factory=bytearray)
    scores: list[tuple[int, float]] = field(default_factory=list)
    """The time and score of each episode that has ended."""


class Place(NamedTuple):
    """A moment on a tape, and what was seen there."""

    tape: Tape
    time: int
    obs: Any
    score: Any
    reward: Any


class Player:
    """Plays one environment, and can bring another instance of it to the same place."""

    def __init__(
        self, environment: Environment, seeds: np.random.Generator, info_keys: Sequence[str] = ()
    ) -> None:
        self.environment, self.seeds, self.info_keys = environment, seeds, info_keys
        self.layers, self.journal = environment.layers, Journal()
        self.seed = self.time = self.length = 0
        """This episode's seed, the steps in all, and those of this episode."""
        self.fatal: set[tuple[int, int]] = set()
        """The seeds and lengths at which the environment keeps failing, and episodes are cut."""
        self.has_failed = False
        self._tape: Any = None
        self.obs: Any = None

    def begin(self) -> Any:
        """Start the next episode, and return its first observation."""
        while (seed := draw_seed(self.seeds), 0) in self.fatal:
            pass
        if self._tape is None or self.time >= self._tape.due:
            self._start_tape(seed)
        self._clear(seed)
        self.obs = self.environment.reset(seed)
        return self.obs

    def _start_tape(self, seed: int) -> None:
        state, cost = self.layers.state_and_cost()
        start = {**state, "seed": seed, "seeds": self.seeds.bit_generator.state}
        self._tape = Tape(start, self.time, self.time + cost / COST_THAT_A_STEP_PAYS)
        self.journal.tape_time = self.time

    def _clear(self, seed: int) -> None:
        self.seed, self.length = seed, 0
        self.score: Any = 0.0
        self._reward: Any = 0.0

    def step(self, action: np.ndarray, decoded: Any = None) -> Feedback:
        """``decoded`` is the same action in the environment's own form, if that is at hand."""
        environment = self.environment
        if decoded is None:
            action = np.asarray(action, environment.spaces.action_dtype)
        self._tape.actions += action.tobytes()
        self.time += 1
        step = environment.step(action) if decoded is None else environment.step_decoded(decoded)
        self.length += 1
        self.score, self._reward, self.obs = self.score + step.score, step.reward, step.obs
        if self.fatal and (self.seed, self.length) in self.fatal:
            step = step._replace(done=True)
        if step.done:
            self._tape.scores.append((self.time, float(np.sum(self.score))))
        return step

    def summary(self, info: dict[str, Any]) -> Episode:
        agents = self.environment.spaces.agents
        details = {f"return/{agent}": float(self.score[i]) for i, agent in enumerate(agents)}
        score = float(np.mean(self.score) if agents else self.score)
        return Episode(score, self.length, details | requested(info, self.info_keys))

    def command(self, command: Command) -> Answer:
        """Carry out a callback's command, and keep it for a resume if it changed anything."""
        if (answer := self._carry_out(command)).has_changed:
            self.journal.add(self.layers, command, self.time)
        return answer

    def _carry_out(self, command: Command) -> Answer:
        """One that resets the environment begins a new episode."""
        if command.is_reset:
            seed = draw_seed(self.seeds)
            answer = carry_out(self.layers, command.with_seed(seed))
            self._clear(seed)
            self.obs = self.environment.read_reset(answer.result)
        elif (answer := carry_out(self.layers, command)).has_reset:
            self._clear(draw_seed(self.seeds))  # we did not see where its own reset led
            self.obs = self.environment.reset(self.seed)
        return answer

    # Saving.

    def mark(self) -> None:
        """Note this place, to be saved if an environment fails before the next mark."""
        self._marked = self._tape, self.time, self.obs, self.score, self._reward

    def state_dict(self, at_mark: bool = False) -> dict[str, Any]:
        here = Place(self._tape, self.time, self.obs, self.score, self._reward)
        if at_mark:
            failure = self._state_at(here) if self.has_failed else None
            return self._state_at(Place(*self._marked)) | {"latest": None, "failure": failure}
        latest = {**self.layers.state(), "seeds": self.seeds.bit_generator.state}
        return self._state_at(here) | {"latest": latest, "failure": None}

    def _state_at(self, place: Place) -> dict[str, Any]:
        spaces, tape = self.environment.spaces, place.tape
        shape = place.time - tape.time, *spaces.action_shape
        actions = np.frombuffer(bytes(tape.actions), spaces.action_dtype, math.prod(shape))
        return {
            **tape.start,
            "actions": actions.reshape(shape),
            "scores": [(time - tape.time, score) for time, score in tape.scores],
            "commands": self.journal.to_data(tape.time),
            "fatal": sorted(self.fatal),
            "obs": place.obs,
            "score": place.score,
            "reward": place.reward,
        }

    # Resuming.

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Play the tape. If that leads elsewhere, begin another episode and return False."""
        is_there, latest = self.replay(state), state["latest"]
        if is_there and (self.seed, self.length) not in self.fatal:
            if latest:  # a wrapper may keep what no seed repeats, such as a time
                self.layers.restore_changes(latest["wrappers"])
                self.layers.mention_lost(latest["unsaved"])
            return True
        if latest:
            self.layers.go_back(latest)
            self.layers.mention_lost(latest["unsaved"])
            self.seeds.bit_generator.state = latest["seeds"]
        self.time = len(state["actions"]) + 1  # after every command
        with_other_seeds(self._begin_a_tape)
        return False

    def _begin_a_tape(self) -> None:
        self._tape = None
        self.begin()

    def replay(self, state: dict[str, Any]) -> bool:
        """Play a saved tape, and say whether all went as it did then."""
        is_used = self._tape is not None
        self.journal, self.time = Journal(state["commands"]), 0
        self.fatal |= {(seed, length) for seed, length in state["fatal"]}
        commands = self.journal.by_time()
        for command in commands.pop(-1, ()):
            if not is_used:
                carry_out(self.layers, require_repeatable(self.layers, command))
        self.layers.go_back(state)
        self.seeds.bit_generator.state = state["seeds"]
        self._start_tape(state["seed"])
        self._clear(state["seed"])
        self.obs = self.environment.reset(state["seed"])
        is_same, scores = True, dict(state["scores"])
        for action in state["actions"]:
            self._repeat(commands.pop(self.time, ()), is_used)
            if self.step(action).done:
                if not (is_same := scores.get(self.time) == float(np.sum(self.score))):
                    break
                self.begin()
        for due in commands.values():
            self._repeat(due, is_used)
        reached = {"score": self.score, "reward": self._reward}
        known = {name: value for name, value in reached.items() if state[name] is not None}
        is_same = is_same and all(np.array_equal(known[name], state[name]) for name in known)
        return is_same and equal(self.obs, state["obs"])

    def _repeat(self, commands: Sequence[Command], is_used: bool) -> None:
        """An instance that has had a call must not get it twice."""
        for command in commands:
            if not is_used or command.verb == "set" or command.is_reset:
                self._carry_out(require_repeatable(self.layers, command))
