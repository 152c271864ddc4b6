"""Emphasizing recent experience (Wang and Ross 2019): each update samples from a smaller window."""

from collections.abc import Callable
from typing import Any

from lit_rl.algorithms.sac.settings import ERE
from lit_rl.experience.replay.recency import Window


class RecentWindow(Window):
    def __init__(self, settings: ERE, fraction_done: Callable[[], float]) -> None:
        self.settings, self.fraction_done = settings, fraction_done
        self.waited = 0

    def is_open(self, steps_per_env: int, episode_ended: bool) -> bool:
        self.waited += steps_per_env
        if episode_ended or self.waited >= self.settings.max_wait:
            self.waited = 0
        return self.waited == 0

    def size(self, stored: int, k: int, updates: int) -> int:
        eta = self.settings.eta + (1 - self.settings.eta) * self.fraction_done()
        shrunk = stored * eta ** (k * self.settings.horizon / updates)
        return int(min(stored, max(shrunk, self.settings.min_window)))

    def state_dict(self) -> dict[str, Any]:
        return {"waited": self.waited}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.waited = state.get("waited", 0)  # ere may be new on this resume
