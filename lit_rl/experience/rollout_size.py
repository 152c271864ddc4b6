"""The size of each rollout, which an algorithm may change as its returns come in."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol


class RolloutSize(Protocol):
    batch_size: int

    def iterations_until_change(self) -> int | None:
        return None

    def record(self, returns: Iterable[float]) -> None:
        """End an iteration, with the returns of the episodes that ended in it."""
        return None

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        return None


@dataclass
class FixedRolloutSize(RolloutSize):
    batch_size: int
