"""Several environments stepped together in one process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lit_rl.envs.episodes import Episode, Player
from lit_rl.envs.task import Task
from lit_rl.messages import UserError
from lit_rl.seeding import stream

Result = TypeVar("Result")


@dataclass(frozen=True)
class GroupPlan:
    """What every process needs to make its share of the environments."""

    task: Task
    num_envs: int
    seed: int
    info_keys: Sequence[str] = ()


class Steps(NamedTuple):
    """One step of each environment. Arrays are [env, ...]."""

    next_obs: np.ndarray
    """Where the action led: the final observation if the episode is done."""
    obs: np.ndarray
    """What to act on next: a new episode's first observation if the last is done."""
    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    episodes: list[Episode]


class EnvGroup:
    """The environments with the given indices. Each resets by itself when its episode ends."""

    def __init__(self, plan: GroupPlan, indices: range) -> None:
        self.plan, self.indices = plan, indices
        self.players = [
            Player(plan.task.open(), stream(plan.seed, "episodes", index), plan.info_keys)
            for index in indices
        ]
        self.spaces = self.players[0].environment.spaces

    def begin(self) -> None:
        for player in self.players:
            player.begin()

    def observe(self) -> np.ndarray:
        return np.array([player.obs for player in self.players])

    def step(self, actions: np.ndarray, steps_before: int) -> Steps:
        """``actions`` is [env, ...]; ``steps_before`` lets an error name its step."""
        steps, episodes = [], []
        for index, player, action in zip(self.indices, self.players, actions, strict=True):
            try:
                step = player.step(action)
                if step.done:
                    episodes.append(player.summary(step.info))
                    player.begin()
            except UserError as error:
                raise UserError(f"At step {steps_before + index + 1}: {error}") from None
            steps.append(step)
        next_obs, reward, _, terminated, done, _ = zip(*steps, strict=True)
        reached = np.array(next_obs)
        return Steps(
            reached,
            self.observe() if episodes else reached,
            np.array(reward, np.float32),
            np.array(terminated, bool),
            np.array(done, bool),
            episodes,
        )

    def map(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        """Run ``function(group, *args)`` where the environments live: one result a process."""
        return [function(self, *args)]

    def state_dict(self) -> list[dict[str, Any]]:
        return [player.state_dict() for player in self.players]

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[int]:
        """Take the states of all groups; return the environments that could not be restored."""
        pairs = zip(self.indices, self.players, strict=True)
        return [index for index, player in pairs if not player.load_state_dict(states[index])]

    def close(self) -> None:
        for player in self.players:
            player.environment.close()
