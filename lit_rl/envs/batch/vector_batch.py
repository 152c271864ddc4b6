"""A vector environment as training's batch: its episodes, its commands and its state."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from lit_rl.envs.adapters.vector import VectorEnvironment, info_of
from lit_rl.envs.batch.episodes import Episode, requested
from lit_rl.envs.batch.player import with_other_seeds
from lit_rl.envs.batch.protocol import BatchFeedback, EnvBatch, Result
from lit_rl.envs.state.attributes import capture_attributes, class_name
from lit_rl.envs.state.commands import Answer, Command, Journal
from lit_rl.envs.state.layers import Statistics, has_own
from lit_rl.envs.state.restoring import drop_newer_attributes, restore_attributes
from lit_rl.envs.state.wrapper_state import NOT_ITS_OWN
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import equal, mask_of
from lit_rl.support.seeding import draw_seed, generator_for, globals_untouched

TRIAL_STEPS = 8


class VectorBatch(EnvBatch):
    def __init__(self, environment: VectorEnvironment, seed: int, info_keys: Sequence[str]) -> None:
        self.environment, self.seed, self.info_keys = environment, seed, info_keys
        self.num_envs, self.indices = environment.size, range(environment.size)
        self.layers, self.journal = environment.layers, Journal()
        self.spends_steps_on_resets = environment.mode is AutoresetMode.NEXT_STEP
        self._is_fresh, self._restarts = True, 0
        self._failure: Exception | None = None
        self._lasting: dict[str, Any] = {"snapshot": [], "wrappers": [], "unsaved": []}
        self.pulses: Any = {}

    def begin(self, seed: int | None = None) -> None:
        self._is_fresh = False
        self.environment.reset(self.seed if seed is None else seed)
        self._clear()

    def _clear(self) -> None:
        size = self.environment.size
        self.scores, self.lengths = np.zeros(size), np.zeros(size, np.int64)
        self._resetting = np.zeros(size, bool)

    def observe(self) -> Any:
        return self.environment.obs

    def step(self, actions: np.ndarray, steps_before: int, marks: bool = False) -> BatchFeedback:
        self.pulses[0] = monotonic()
        try:
            step: Any = self.environment.step(actions)
        except Exception as error:
            self._failure, self.pulses[0] = error, 0.0
            if isinstance(error, UserError):
                raise UserError(f"At step {steps_before + 1}: {error}") from None
            raise
        self.pulses[0], was_reset = 0.0, self._resetting
        done = step.done & ~was_reset
        self.scores += step.score * ~was_reset
        self.lengths += ~was_reset
        episodes = [self.summary(index, step.info) for index in done.nonzero()[0]]
        self.scores[done], self.lengths[done] = 0, 0
        self._resetting = done & self.spends_steps_on_resets
        outcome = step.reward.astype(np.float32), step.terminated, done | was_reset
        return BatchFeedback(step.obs, self.observe(), *outcome, episodes, was_reset)

    def summary(self, index: int, info: dict[str, Any]) -> Episode:
        keys = self.info_keys
        details = requested(info_of(info, index, keys), keys)
        return Episode(float(self.scores[index]), int(self.lengths[index]), details)

    def mark(self) -> None:
        """Its state is too large to copy at every step, so a failure ends all its episodes."""

    def has_failed(self) -> bool:
        return self._failure is not None

    def map(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return [function(self, *args)]

    def command(self, commands: Sequence[Command]) -> list[Answer]:
        answers = command_vector(self.environment, self.journal, commands)
        if commands[0].is_reset:
            self.environment.read_reset(answers[0].result)
        elif answers[0].has_reset:  # we did not see where its own reset led
            self.environment.read_reset(self.environment.env.reset())
        if answers[0].has_reset:
            self._clear()
        return answers

    def on_first(self, function: Callable[..., Result], *args: Any) -> Result:
        return function(self.layers, *args)

    def statistics(self) -> list[Statistics]:
        return [self.layers.statistics()]

    def _quiet_layers(self) -> list[Any]:
        """Those that do not give their own state, and whose attributes are taken for it."""
        return [layer for layer in self.layers.all if not has_own(layer, "load_state_dict")]

    def _attributes(self) -> list[dict[str, Any]] | None:
        """None if they are not all of the state."""
        captures = [
            capture_attributes(layer, NOT_ITS_OWN, beside=self.layers.all, enters_envs=True)
            for layer in self._quiet_layers()
        ]
        is_whole = not any(one.incomplete for one in captures)
        return [one.attributes for one in captures] if is_whole else None

    def _restore(self, state: dict[str, Any]) -> bool:
        """Go back to a saved state, and say whether all of it could be restored."""
        self.layers.restore(state["snapshot"])
        for layer, own in zip(self._quiet_layers(), self._before_trials, strict=False):
            kept = dict.fromkeys(NOT_ITS_OWN, ("inert", None)) | own
            drop_newer_attributes(layer, ["object", kept, class_name(type(layer))])
        pairs = zip(self._quiet_layers(), state["attributes"], strict=False)
        return not [name for pair in pairs for name in restore_attributes(*pair)]

    def state_dict(self, at_mark: bool = False) -> list[dict[str, Any]]:
        # A value that we refused, such as a NaN, has by now spoilt the wrappers' statistics.
        if not isinstance(self._failure, UserError):
            self._lasting = self.layers.state()
        attributes = None if self._failure else self._attributes()
        state = {**self._lasting, "attributes": attributes, "commands": self.journal.to_data()}
        state["restarts"] = self._restarts
        counters = {"scores": self.scores, "lengths": self.lengths, "resetting": self._resetting}
        return [{**state, "obs": self.observe(), **{k: v.copy() for k, v in counters.items()}}]

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[int]:
        (state,) = states
        self.journal, self._restarts = Journal(state["commands"]), state["restarts"]
        if self._is_fresh:
            self.journal.repeat(self.layers)
        is_repeatable = False
        with suppress(Exception):  # if the trial fails, the episodes begin anew
            self.begin()
            self._before_trials = self._attributes() or []
            is_repeatable = state["attributes"] is not None and self._can_go_back_to(state)
        if not is_repeatable:
            self.layers.go_back(state)
            self.layers.mention_lost(state["unsaved"])
            with_other_seeds(self._restart)
            return list(self.indices)
        self._restore(state)
        self.environment.obs, self._resetting = state["obs"], state["resetting"]
        self.scores, self.lengths = state["scores"].copy(), state["lengths"].copy()
        return []

    def _restart(self) -> None:
        self._restarts += 1  # with the same seed, it could fail again at the same step
        self.begin(draw_seed(generator_for(self.seed, "restart", self._restarts)))

    def _can_go_back_to(self, state: dict[str, Any]) -> bool:
        """State that lies elsewhere, in a library or a server, shows when steps are repeated."""
        environment, trials = self.environment, []
        for _ in range(2):
            if not self._restore(state):
                return False
            generator, mask = np.random.default_rng(0), mask_of(state["obs"])
            with globals_untouched():
                for _ in range(TRIAL_STEPS):
                    actions = environment.spaces.random_actions(generator, environment.size, mask)
                    trials.append(environment.step(actions).obs)
                    mask = mask_of(environment.obs)
        return all(map(equal, trials[:TRIAL_STEPS], trials[TRIAL_STEPS:]))

    def close(self) -> None:
        self.environment.close()


def command_vector(environment: Any, journal: Journal, commands: Sequence[Command]) -> list[Answer]:
    """By the vector environment's own ``call`` and ``set_attr``; without those, on itself."""
    (verb, name, args, kwargs), layers = commands[0], environment.layers
    values = [command.args[0] for command in commands] if verb == "set" else []
    method, given = ("set_attr", (name, values)) if values else ("call", (name, *args))
    if passes_on := layers.owner_of(method) is not None and layers.owner_of(name) is None:
        verb, name, args = "call", method, given
    elif any(value is not values[0] for value in values):
        args = (np.array(values),)
    answer = journal.carry_out(layers, Command(verb, name, args, kwargs))
    result, size = answer.result, environment.size
    by_env = isinstance(result, np.ndarray) and result.shape[:1] == (size,)
    results = result if by_env or (passes_on and result) else [result] * size
    return [answer._replace(result=one) for one in results]
