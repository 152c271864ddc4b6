"""How far back each update samples: by default through the whole replay."""

from typing import Any, Protocol


class Window(Protocol):
    def is_open(self, steps_per_env: int, episode_ended: bool) -> bool:
        """Whether the owed updates are made after a round of this many steps."""

    def size(self, stored: int, k: int, updates: int) -> int:
        """How many of the newest transitions update k (from 1) of ``updates`` draws from."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        return None


class WholeReplay(Window):
    def is_open(self, steps_per_env: int, episode_ended: bool) -> bool:
        return True

    def size(self, stored: int, k: int, updates: int) -> int:
        return stored
