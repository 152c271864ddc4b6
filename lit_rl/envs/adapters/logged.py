"""The spaces of a table that no environment describes: its columns, labels and levels."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from lit_rl.envs.adapters.environment import Spaces
from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.spaces.actions import DiscreteActions
from lit_rl.envs.spaces.arrays import constant
from lit_rl.envs.spaces.observations import View
from lit_rl.envs.spaces.space_data import space_from_data
from lit_rl.support.messages import UserError, did_you_mean

NUMBERS = "numbers"
"""Beside columns of labels, the key of all the others."""


@dataclass(frozen=True)
class Legend:
    observations: list[str]
    actions: list[str]
    """The columns' names, in their order."""
    labels: dict[str, list[str]]
    """For each column of text, in the order of their numbers."""
    levels: list[float]
    """The values that a Discrete action of numbers takes."""

    def structured(self, rows: np.ndarray) -> Any:
        """From the observations' columns side by side, as the observation space has them."""
        labelled = [name in self.labels for name in self.observations]
        if not any(labelled):
            return rows
        parts = {
            self.key_of(name): rows[..., i].astype(np.int64)
            for i, name in enumerate(self.observations)
            if labelled[i]
        }
        return parts if all(labelled) else {NUMBERS: rows[..., np.logical_not(labelled)], **parts}

    def key_of(self, column: str) -> str:
        return f"label {column}"

    def side_by_side(self, observation: Any) -> np.ndarray:
        """From columns by name, or one or several rows in the columns' order."""
        names = self.observations
        if hasattr(observation, "keys"):
            columns = [np.asarray(_column(observation, name)) for name in names]
        elif not self.labels.keys() & set(names):
            return np.asarray(observation)
        else:
            rows = np.array(observation, object, ndmin=1)
            if rows.shape[-1] != len(names):
                raise UserError(f"predict takes a value for each of {', '.join(map(repr, names))}.")
            columns = list(np.moveaxis(rows, -1, 0))
        return np.stack([self._as_numbers(*pair) for pair in zip(names, columns, strict=True)], -1)

    def _as_numbers(self, name: str, values: Any) -> np.ndarray:
        if (labels := self.labels.get(name)) is None:
            if not np.isfinite(numbers := np.asarray(values, np.float32)).all():
                raise UserError(f"predict got a NaN or an infinite value for {name!r}.")
            return numbers
        texts = np.char.strip(np.asarray(values, str))
        for text in np.setdiff1d(texts, labels).tolist():
            known = ", ".join(map(repr, labels[:20])) + " and others" * bool(labels[20:])
            raise UserError(f"The log's {name!r} never holds {text!r}, but only {known}.")
        return np.searchsorted(labels, texts).astype(np.float32)

    def labelled(self, action: Any) -> Any:
        if (labels := self.labels.get(self.actions[0])) is None:
            return action
        return np.array(labels)[action] if np.ndim(action) else labels[action]


def _column(observation: Any, name: str) -> Any:
    by_plain = {str(key).strip().casefold(): key for key in observation.keys()}  # noqa: SIM118
    if (key := name if name in observation else by_plain.get(name.casefold())) is None:
        raise UserError(f"predict needs the column {name!r}.{did_you_mean(name, by_plain)}")
    return observation[key]


class Levels(DiscreteActions):
    """Maps an index to one of the numbers that a log's action takes."""

    def __init__(self, levels: list[float]) -> None:
        super().__init__(spaces.Discrete(len(levels)))
        is_whole = all(level == int(level) for level in levels)
        self.levels = np.array(levels, np.int64 if is_whole else np.float32)

    def decode(self, action: Any) -> Any:
        return constant(self.levels, action)[action]

    def encode(self, actions: np.ndarray) -> np.ndarray:
        index = np.searchsorted(self.levels, flat := actions.reshape(-1)).clip(max=self.size - 1)
        return np.where(self.levels[index] == flat, index, -1)


class LoggedSpaces(AgentSpaces):
    """A Box action's bounds are the least and the most that the log holds."""

    kind = "logged"

    def __init__(
        self, observations: Space[Any], actions: Space[Any], view: View, legend: Legend
    ) -> None:
        super().__init__(observations, actions, view=view)
        self.legend, self._data["legend"] = legend, asdict(legend)
        if legend.levels:
            self.actions = Levels(legend.levels)

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        observations, actions = (space_from_data(data[key]) for key in ("observation", "action"))
        return cls(observations, actions, View(**data.get("view", {})), Legend(**data["legend"]))

    def stands_in_for(self, other: Spaces) -> bool:
        """Those of a longer log of the same kind, or an environment with the same columns."""
        if not isinstance(other, AgentSpaces) or other.obs_shape != self.obs_shape:
            return False
        own, theirs = self.actions.space, other.actions.space
        if isinstance(other, LoggedSpaces):
            return other.legend == self.legend and own.shape == theirs.shape
        if isinstance(theirs, spaces.Discrete):
            return bool(self.legend.levels) and all(map(theirs.contains, self.actions.levels))  # type: ignore[union-attr]
        return isinstance(own, spaces.Box) and own.shape == theirs.shape
