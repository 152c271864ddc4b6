"""A table as a log: its episodes, the steps within them, and the spaces that fit it."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from lit_rl.envs.adapters.logged import NUMBERS, Legend, LoggedSpaces
from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.spaces.leaves import nested
from lit_rl.envs.spaces.observations import View
from lit_rl.experience.logs.fields import Fields
from lit_rl.experience.logs.files import open_columns
from lit_rl.experience.logs.log import Log
from lit_rl.experience.logs.roles import find_roles, likely_names, shown
from lit_rl.experience.logs.steps import ROWS_AT_ONCE, Steps, encoded_actions
from lit_rl.experience.logs.times import cut_at_breaks
from lit_rl.settings.extensions import Dataset
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import MASK, mask_of

MOST_LEVELS_UNASKED, MOST_LEVELS = 16, 1_000
WIDEST_MOVED_BY_COLUMN = 256


class TableLog(Log):
    def __init__(self, source: Any, name: str, settings: Dataset) -> None:
        super().__init__(name)
        columns = open_columns(source, likely_names(settings))
        roles = find_roles(settings, columns.names)
        used = list(dict.fromkeys(column for own in roles.values() for column in own.values()))
        (fields := Fields(roles)).fill(*columns.read(used))
        self.roles, self._kind = (
            {role: list(own) for role, own in roles.items()},
            settings.action_kind,
        )
        self.has_rewards, self.has_masks = "rewards" in roles, "masks" in roles
        self._labels = {
            name: list(own)
            for name, own in fields.labels.items()
            if name not in roles.get("episodes", ())
        }
        if unused := [one for one in columns.names if one and one not in used]:
            self.remarks.append(f"These columns have no role, and are left out: {shown(unused)}.")
        self._keep_steps(fields.arrays, fields.length)

    def _keep_steps(self, arrays: dict[str, np.ndarray], length: int) -> None:
        """Each episode's rows together, without those whose outcome is not known."""
        is_last = np.arange(length) == length - 1
        if (ids := arrays.pop("episodes", None)) is not None:
            if _interleave(ids[:length]):
                order = np.argsort(ids[:length], kind="stable")
                for array in (ids, *arrays.values()):
                    _move(array, order)
                del order
            is_last[:-1] = ids[1:length] != ids[: length - 1]
            del ids
        terminated = arrays.setdefault("terminations", np.zeros(length + 1, bool))[:length]
        is_last |= terminated | arrays.pop("truncations", terminated)[:length]
        if "times" in arrays and "next_observations" not in arrays:
            self.remarks += cut_at_breaks(arrays["times"][:length], is_last, *self.roles["times"])
        arrays.pop("times", None)
        obs = arrays["observations"]
        if (reached := arrays.pop("next_observations", None)) is not None:
            if reached.shape != obs.shape:
                raise UserError("next_observations must have the shape of observations.")
            is_last |= (reached[:length] != obs[1 : length + 1]).reshape(length, -1).any(1)
            self._done, finals = is_last, is_last.nonzero()[0]
            self._finals = {"observations": reached[finals]}
            self._finals |= (
                {"masks": np.ones_like(arrays["masks"][finals])} if self.has_masks else {}
            )
        else:
            is_step = ~is_last | terminated
            done = is_step & (is_last | ~np.append(is_step[1:], False))
            (ends,) = done.nonzero()
            # What follows a termination counts for nothing, and must not be another episode's.
            finals = ends + ~terminated[ends]
            self._finals = {k: arrays[k][finals] for k in ("observations", "masks") if k in arrays}
            self._done, kept = done[is_step], is_step.nonzero()[0]
            for array in arrays.values():
                _move(array, kept)
        if not len(self._done):
            raise UserError(
                "Each of its episodes has one row, and none terminates, so no step's outcome is "
                "known. Check episodes and truncations, or name next_observations."
            )
        self._arrays = {role: one[: len(self._done) + 1] for role, one in arrays.items()}
        for array in self._arrays.values():
            array[-1] = array[-2]  # the spare row passes through the same checks

    def own_spaces(self, view: View) -> AgentSpaces:
        obs, actions = self._arrays["observations"], self._arrays["actions"][:-1]
        labels, names = self._labels, self.roles["actions"]
        is_text = bool(labels.keys() & set(names))
        levels = [] if is_text else self._levels(actions)
        legend = Legend(self.roles["observations"], names, labels, levels)
        action_space: spaces.Space[Any]
        if is_text and (names[1:] or self._kind == "continuous"):
            raise UserError("An action of labels must be one column, and is discrete.")
        if is_text or levels:
            action_space = spaces.Discrete(len(labels[names[0]] if is_text else levels))
        else:
            action_space = spaces.Box(actions.min(0), actions.max(0))
        parts: dict[str, Any] = {
            legend.key_of(name): spaces.Discrete(len(labels[name]))
            for name in legend.observations
            if name in labels
        }
        low, high = (0, 255) if obs.dtype == np.uint8 else (-np.inf, np.inf)
        shape = (obs.shape[1] - len(parts), *obs.shape[2:])
        numbers = {NUMBERS: spaces.Box(low, high, shape, obs.dtype.type)} if shape[0] else {}
        space = spaces.Dict([*numbers.items(), *parts.items()]) if parts else numbers[NUMBERS]
        return LoggedSpaces(space, action_space, view, legend)

    def _levels(self, actions: np.ndarray) -> list[float]:
        """Empty for continuous actions. Unasked, a few whole numbers in one column are discrete."""
        is_one = actions.shape[1:] == (1,)
        if self._kind == "discrete":
            if not is_one or len(levels := np.unique(actions)) > MOST_LEVELS:
                raise UserError(
                    f"A discrete action is one column with at most {MOST_LEVELS:,} values."
                )
        elif (
            self._kind == "continuous"
            or not is_one
            or (actions != actions.round()).any()
            or len(levels := np.unique(actions)) > MOST_LEVELS_UNASKED
        ):
            return []
        return [float(level) for level in levels]

    def _steps(self, own: AgentSpaces) -> Steps:
        legend = getattr(own, "legend", None)
        labels = legend.labels if legend else {}
        if self._labels.keys() != labels.keys() or any(
            not set(texts) <= set(labels[name]) for name, texts in self._labels.items()
        ):
            raise UserError(
                f"It has labels in {shown(list(self._labels or labels))} that do not fit the "
                "model's spaces. With an environment, give the numbers that it uses."
            )
        obs, finals = (self._observations(one, own) for one in (self._arrays, self._finals))
        given, kind = self._renumbered("actions", self._arrays["actions"][:-1], labels), own.actions
        if (width := math.prod(given.shape[1:])) != (1 if kind.choices else kind.size):
            raise UserError(
                f"It has {width} values for an action, which does not fit {kind.space}."
            )
        action, self.clipped = encoded_actions(given, kind, mask_of(obs))
        reward = self._arrays.get("rewards", np.zeros(len(action) + 1, np.float32))[:-1]
        return Steps(obs, action, reward, self._arrays["terminations"][:-1], self._done, finals)

    def _renumbered(self, role: str, rows: np.ndarray, labels: dict[str, list[str]]) -> np.ndarray:
        """For a model that was made from a log with more labels than this one."""
        for index, name in enumerate(self.roles[role]):
            if self._labels.get(name) != labels.get(name):
                rows, numbers = rows.copy(), np.searchsorted(labels[name], self._labels[name])
                rows[:, index] = numbers[rows[:, index].astype(int)]
        return rows

    def _observations(self, arrays: dict[str, np.ndarray], own: Any) -> Any:
        rows, legend = arrays["observations"], getattr(own, "legend", None)
        if own.has_mask and not self.has_masks:
            raise UserError("action_masks needs the log's masks. Name their columns as masks.")
        sizes = [math.prod(leaf.space.shape) for leaf in own.observations.leaves]
        if (width := math.prod(rows.shape[1:])) != sum(sizes):
            raise UserError(
                f"It has {width} values for an observation ({shown(self.roles['observations'])}), "
                f"but {own.observations.space} has {sum(sizes)}."
            )
        if own.is_plain and rows.dtype == np.float32:
            return rows.reshape(len(rows), -1)
        if legend:
            given = legend.structured(self._renumbered("observations", rows, legend.labels))
        else:
            parts = np.split(rows.reshape(len(rows), -1), np.cumsum(sizes)[:-1], 1)
            pairs = zip(parts, own.observations.leaves, strict=True)
            shaped = (part.reshape(-1, *leaf.space.shape) for part, leaf in pairs)
            given = nested(own.observations.space, shaped)
        return own.read(given, (len(rows),), {MASK: arrays.get("masks")}, None, True)


def _interleave(ids: np.ndarray) -> bool:
    """Whether an episode comes back after another."""
    runs = ids[np.append(ids[1:] != ids[:-1], True)]
    runs.sort()
    return bool((runs[1:] == runs[:-1]).any())


def _move(array: np.ndarray, rows: np.ndarray) -> None:
    """Put these rows first. A long table is never held twice."""
    flat = array.reshape(len(array), -1)
    if len(rows) < ROWS_AT_ONCE or flat.shape[1] > WIDEST_MOVED_BY_COLUMN:
        flat[: len(rows)] = flat[rows]
    else:
        for column in flat.T:
            column[: len(rows)] = column[rows]
