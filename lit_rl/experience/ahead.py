"""``overlap``: the next round's steps, which workers take while this round is learned from."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lit_rl.envs.batch.episodes import Episode
from lit_rl.experience.replay.transitions import TimeStep

Played = tuple[TimeStep, list[list[Episode]]]
"""Arrays [time, env, ...], and the episodes that ended at each time."""
Place = tuple[np.ndarray, np.ndarray]
"""A collector's memory, and which of its environments are at an episode's start."""


class Ahead:
    """Steps that are under way or taken, and not yet used. An error waits until they are needed."""

    def __init__(self) -> None:
        self._wait: Callable[[], Played] | None = None
        self._played: Played | None = None
        self.error: Exception | None = None
        self.place: Place | None = None
        """Where the steps began."""

    def __bool__(self) -> bool:
        return bool(self._wait or self._played or self.error)

    def start(self, begin: Callable[[], Callable[[], Played]], place: Place) -> None:
        self.place = place
        try:
            self._wait = begin()
        except Exception as error:
            self.error = error

    def settle(self) -> None:
        """Wait until the environments stand still."""
        wait, self._wait = self._wait, None
        try:
            self._played = wait() if wait else self._played
        except Exception as error:
            self.error = error

    def take(self) -> Played:
        self.settle()
        if self.error:
            raise self.error
        played, self._played = self._played, None
        assert played is not None
        return played

    def cut(self, envs: Sequence[int]) -> None:
        """End these environments' episodes at the last step."""
        if self._played:
            self._played[0].done[-1, envs] = True

    def state_dict(self) -> dict[str, Any] | None:
        """Call ``settle`` first."""
        if self._played is None:
            return None
        steps, ended = self._played
        return {"steps": list(steps), "episodes": [list(map(list, some)) for some in ended]}

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        self._played = None
        if state:
            ended = [[Episode(*one) for one in some] for some in state["episodes"]]
            self._played = TimeStep._make(state["steps"]), ended
