"""The steps that led to an observation, for a network that remembers (Kapturowski et al. 2019)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lit_rl.experience.replay.storage import Replay
from lit_rl.networks.memory import History
from lit_rl.support.named_arrays import each


@dataclass(frozen=True)
class Lookback:
    length: int
    state_size: int
    """The last columns of the stored memory."""

    def up_to(self, replay: Replay, positions: np.ndarray, obs: Any) -> History:
        """``obs`` is at ``positions``."""
        return self._history(replay, positions - replay.num_envs, obs, follows=False)

    def after(self, replay: Replay, positions: np.ndarray, next_obs: Any) -> History:
        """``next_obs`` follows ``positions``, even where the episode is done."""
        return self._history(replay, positions, next_obs, follows=True)

    def _history(self, replay: Replay, before: np.ndarray, newest: Any, follows: bool) -> History:
        steps = before[:, None] - replay.num_envs * np.arange(self.length - 1)[::-1]
        is_held = steps >= replay.first
        steps = np.maximum(steps, replay.first)
        slots = steps % replay.slots
        goes_on = is_held & ~replay.done[slots] & ~replay.terminated[slots]
        goes_on[:, -1] |= follows
        keep = np.column_stack([is_held[:, :1], goes_on]).astype(np.float32)

        def joined(earlier: np.ndarray, last: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [earlier.reshape(*steps.shape, *last.shape[1:]), last[:, None]], 1
            )

        state = np.zeros((len(steps), self.state_size), np.float32)  # demonstrations have none
        if memory := replay.chains.get("memory"):
            state[:] = memory.at(steps[:, 0])[:, -self.state_size :]
        return History(each(joined, replay.obs.at(steps.ravel()), newest), state, keep)
