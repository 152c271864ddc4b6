"""A log's transitions, episode after episode, and the replay that holds them."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from lit_rl.experience.replay.chains import Chain, FrameChain
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import arrays_of

ROWS_AT_ONCE = 2**16


class Steps(NamedTuple):
    """In the networks' units. Within an episode, a step leads to the next row's observation."""

    obs: Any
    """With a spare row at the end."""
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    finals: Any
    """Where each episode's last step led."""

    @property
    def ends(self) -> np.ndarray:
        """The row after each episode's last. A lost life ends none."""
        return self.done.nonzero()[0] + 1

    def returns(self) -> np.ndarray:
        return np.add.reduceat(self.reward, np.append(0, self.ends[:-1]), dtype=np.float64)

    def checksum(self) -> int:
        total = 0
        for part in (*(one[:-1] for one in arrays_of(self.obs)), *self[1:5]):
            total = zlib.crc32(np.ascontiguousarray(part).view(np.uint8).data, total)
        return total

    def stretches(self, fewest: int) -> np.ndarray:
        """Bounds of parts that can be set aside whole: episodes, or pieces of them if too few."""
        length, ends = len(self.done), self.ends
        cuts = ends if len(ends) >= fewest else np.arange(1, fewest + 1) * length // fewest
        return np.union1d([0], cuts)


class _Finals(Mapping[int, np.ndarray]):
    """A chain's final values without an object for each, since a log may have millions."""

    def __init__(self, positions: np.ndarray, rows: np.ndarray) -> None:
        self.positions, self.rows = positions, rows

    def __getitem__(self, position: int) -> np.ndarray:
        index = np.searchsorted(self.positions, position)
        if index == len(self) or self.positions[index] != position:
            raise KeyError(position)
        row: np.ndarray = self.rows[index]
        return row

    def __iter__(self) -> Iterator[int]:
        return iter(self.positions.tolist())

    def __len__(self) -> int:
        return len(self.positions)


def as_replay(steps: Steps, layout: Layout) -> Replay:
    """It shares the steps' arrays, and takes no further transition."""
    replay = Replay(layout, length := len(steps.done))
    replay.action, replay.reward, replay.terminated, replay.done = steps[1:5]
    replay.count, ends = length, steps.ends
    names = steps.obs if isinstance(steps.obs, dict) else [None]
    for name in names:
        chain: Any = replay.chains["obs" if name is None else f"obs[{name}]"]
        values, finals = (one if name is None else one[name] for one in (steps.obs, steps.finals))
        if type(chain) is Chain and replay.slots == len(values):
            chain.values, chain.finals = values, cast(Any, _Finals(ends - 1, finals))
            continue
        arrays = {"values": values, "finals": finals}
        if isinstance(chain, FrameChain):
            age = np.arange(length + 1) - np.append(0, ends).repeat(np.diff([0, *ends, length + 1]))
            arrays = {k: v[:, -1] for k, v in arrays.items()} | {
                "age": age.clip(max=chain.depth - 1)
            }
        chain.restore(0, steps.done, arrays)
    return replay


def _require_allowed(actions: np.ndarray, options: int, mask: np.ndarray | None) -> None:
    is_allowed = (actions >= 0) & (actions < options)
    if mask is not None and is_allowed.all():
        is_allowed = mask[np.arange(len(actions)), actions]
    if not is_allowed.all():
        raise UserError(
            f"The action of step {is_allowed.argmin()} is outside the action space, or its mask "
            "forbids it. Leave the episode out."
        )


def encoded_actions(given: np.ndarray, kind: Any, mask: Any) -> tuple[np.ndarray, int]:
    """In the networks' units, and how many had to be clipped."""
    if kind.kind == "joint":
        raise UserError("Logged actions must be a Box or Discrete, not several at once.")
    if kind.choices:
        _require_allowed(actions := kind.encode(given), kind.size, mask)
        return actions, 0
    actions, clipped = np.empty((len(given), kind.size), np.float32), 0
    for start in range(0, len(given), ROWS_AT_ONCE):  # encode works in float64
        flat = given[(rows := slice(start, start + ROWS_AT_ONCE))].reshape(-1, kind.size)
        actions[rows] = kind.encode(flat)
        clipped += int(((flat < kind.low) | (flat > kind.high)).any(1).sum())
    return actions, clipped
