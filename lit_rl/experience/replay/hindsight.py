"""Hindsight experience replay (Andrychowicz et al. 2017): goals that were reached anyway."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from lit_rl.experience.replay.n_step import stored_outcome
from lit_rl.experience.replay.storage import Replay
from lit_rl.networks.memory import History
from lit_rl.settings.extensions import HER
from lit_rl.support.named_arrays import INFO, vector_of

VERIFIED_AT_ONCE = 4096


@dataclass
class Hindsight:
    """All that it knows follows from the replay, so it has no state to save."""

    settings: HER
    replay: Replay
    achieved: slice
    desired: slice
    relabel: Callable[..., tuple[np.ndarray, np.ndarray]]
    """From next vectors, infos, terminations and new goals to new rewards and terminations."""
    verify: Callable[..., None]
    """Takes vectors, next ones, infos, rewards and terminations. Raises if they do not agree."""

    def __post_init__(self) -> None:
        self._first_of, self._last_of = (np.full(self.replay.slots, -1) for _ in range(2))
        self._starts, self._scanned = np.arange(self.replay.num_envs), 0

    def verify_newest(self, count: int) -> None:
        """Check that the true goal gives back what the newest transitions hold."""
        replay = self.replay
        for start in range(max(replay.first, replay.count - count), replay.count, VERIFIED_AT_ONCE):
            positions = np.arange(start, min(start + VERIFIED_AT_ONCE, replay.count))
            outcome = stored_outcome(replay, positions)
            self.verify(replay.vectors.at(positions), *self.reached(positions), *outcome)

    def _scan(self) -> None:
        """Note each transition's episode. An open newest step waits: a resume may close it."""
        replay, envs = self.replay, self.replay.num_envs
        oldest = replay.first + np.arange(envs)
        is_closed = replay.done[np.arange(replay.count - envs, replay.count) % replay.slots].all()
        end = replay.count if is_closed else replay.count - envs
        for time in range(max(self._scanned, replay.first), end, envs):
            row = slice(time % replay.slots, time % replay.slots + envs)
            self._first_of[row], self._last_of[row] = self._starts, -1
            for env in replay.done[row].nonzero()[0]:
                episode = np.arange(max(self._starts[env], oldest[env]), time + env + 1, envs)
                self._last_of[episode % replay.slots] = time + env
                self._starts[env] = time + env + envs
        self._scanned = max(self._scanned, end)

    def choose(self, positions: np.ndarray, generator: np.random.Generator) -> "NewGoals":
        self._scan()
        replay, envs, strategy = self.replay, self.replay.num_envs, self.settings.strategy
        slots, env = positions % replay.slots, positions % envs
        is_known, last = positions < self._scanned, self._last_of[slots]
        if strategy == "future":  # what an unfinished episode has reached so far will do
            last = np.where(last < 0, self._scanned - envs + env, last)
        drawn = generator.random(len(positions)) < self.settings.share
        (rows,) = (drawn & is_known & (last >= 0)).nonzero()
        held_from = np.maximum(self._first_of[slots], replay.first + env)
        first = {"future": positions, "final": last, "episode": held_from}[strategy][rows]
        source = first + envs * generator.integers((last[rows] - first) // envs + 1)
        return NewGoals(self, rows, self.reached(source)[0][:, self.achieved])

    def reached(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The vectors that these transitions led to, and their infos if any are kept."""
        replay = self.replay
        done, infos = replay.done[positions % replay.slots], replay.chains.get(f"obs[{INFO}]")
        return replay.vectors.after(positions, done), infos.after(
            positions, done
        ) if infos else None


@dataclass
class NewGoals:
    """For some rows of one batch."""

    hindsight: Hindsight
    rows: np.ndarray
    goals: np.ndarray

    def outcome(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = self.hindsight
        reward, terminated = stored_outcome(own.replay, positions)
        if len(chosen := positions[self.rows]):
            given = *own.reached(chosen), terminated[self.rows], self.goals
            reward[self.rows], terminated[self.rows] = own.relabel(*given)
        return reward, terminated

    def write_into(self, obs: Any) -> None:
        goals = torch.from_numpy(np.ascontiguousarray(self.goals))
        if isinstance(obs, History):
            obs, goals = obs.obs, goals[:, None]
        vector_of(obs)[torch.from_numpy(self.rows), ..., self.hindsight.desired] = goals
