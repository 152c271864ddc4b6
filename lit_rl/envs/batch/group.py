"""Several environments stepped together in one process."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

import numpy as np

from lit_rl.envs.batch.player import Player
from lit_rl.envs.batch.protocol import BatchFeedback, EnvBatch, GroupPlan, Result
from lit_rl.envs.state.commands import Answer, Command
from lit_rl.envs.state.layers import Statistics
from lit_rl.support.messages import UserError, say, type_and_last_line
from lit_rl.support.named_arrays import stack
from lit_rl.support.seeding import generator_for


class EnvGroup(EnvBatch):
    def __init__(self, plan: GroupPlan, indices: range) -> None:
        self.num_envs, self.indices = plan.num_envs, indices
        self.plan, self.pulses = plan, plan.pulses
        self.players: list[Player] = []
        try:
            for index in indices:
                self.players.append(self._open(index))
        except BaseException:
            self.close()
            raise

    def _open(self, index: int) -> Player:
        environment = (plan := self.plan).task.open(index)
        environment.layers.use_statistics(plan.statistics, frozen=False)
        return Player(environment, generator_for(plan.seed, "episodes", index), plan.info_keys)

    def begin(self) -> None:
        for index, player in zip(self.indices, self.players, strict=True):
            self.pulses[index] = monotonic()
            player.begin()
            self.pulses[index] = 0.0

    def observe(self) -> Any:
        return stack([player.obs for player in self.players])

    def step(self, actions: np.ndarray, steps_before: int, marks: bool = False) -> BatchFeedback:
        if marks:
            self.mark()
        steps, episodes, pulses, first = [], [], self.pulses, self.players[0].environment
        actions = np.asarray(actions, first.spaces.action_dtype)
        decoded = first.decode_together(actions)
        for row, player in enumerate(self.players):
            index = self.indices[row]
            pulses[index] = monotonic()
            try:
                step = player.step(actions[row], None if decoded is None else decoded[row])
                if step.done:
                    episodes.append(player.summary(step.info))
                    player.begin()
            except Exception as error:
                player.has_failed, pulses[index] = True, 0.0
                if isinstance(error, UserError):
                    raise UserError(f"At step {steps_before + index + 1}: {error}") from None
                raise
            pulses[index] = 0.0
            steps.append(step)
        next_obs, reward, _, terminated, done, _ = zip(*steps, strict=True)
        reached = stack(next_obs)
        return BatchFeedback(
            reached,
            self.observe() if episodes else reached,
            np.array(reward, np.float32),
            np.array(terminated, bool),
            np.array(done, bool),
            episodes,
        )

    def mark(self) -> None:
        for player in self.players:
            player.mark()

    def has_failed(self) -> bool:
        return any(player.has_failed for player in self.players)

    def map(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return [function(self, *args)]

    def command(self, commands: Sequence[Command]) -> list[Answer]:
        pairs = zip(self.indices, self.players, strict=True)
        return [player.command(commands[index]) for index, player in pairs]

    def on_first(self, function: Callable[..., Result], *args: Any) -> Result:
        return function(self.players[0].layers, *args)

    def statistics(self) -> list[Statistics]:
        return [player.layers.statistics() for player in self.players]

    def state_dict(self, at_mark: bool = False) -> list[dict[str, Any]]:
        return [player.state_dict(at_mark) for player in self.players]

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[int]:
        for position, index in enumerate(self.indices):
            if failure := states[index]["failure"]:
                self._try_again(position, failure)
        pairs = zip(self.indices, self.players, strict=True)
        return [index for index, player in pairs if not player.load_state_dict(states[index])]

    def _try_again(self, position: int, failure: dict[str, Any]) -> None:
        """Play up to a step that failed, on an instance that is then replaced."""
        trial, index, fatal = self.players[position], self.indices[position], set()
        try:
            trial.replay(failure)
        except Exception as error:
            fatal.add((trial.seed, trial.length))
            say(
                f"Environment {index} fails again after {trial.length:,} steps of that episode "
                f"({type_and_last_line(error)}). The episode is cut there, and the run goes on.",
                on_any_rank=True,
            )
        with suppress(Exception):  # it may be past closing
            trial.environment.close()
        self.players[position] = self._open(index)
        self.players[position].fatal = fatal

    def close(self) -> None:
        for player in self.players:
            player.environment.close()
