"""From a network's outputs to an environment's actions: the one place that knows the bounds."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from gymnasium import spaces

from lit_rl.envs.spaces.arrays import cast, constant
from lit_rl.envs.spaces.leaves import leaves_of, nested
from lit_rl.support.devices import library_of
from lit_rl.support.messages import UserError

NO_REAL_BOUND = 1e15


def _as_good_as_infinite(dtype: np.dtype[Any]) -> float:
    """People write a type's largest value, or a huge one, where they mean no bound."""
    if dtype.kind == "f":
        return min(NO_REAL_BOUND, float(np.finfo(dtype).max))
    return min(NO_REAL_BOUND, np.iinfo(dtype).max) if dtype.itemsize >= 4 else np.inf


class BoxActions:
    """Maps a flat vector in [-1, 1] to the bounds. Unbounded dimensions pass unscaled."""

    dtype = np.dtype(np.float32)
    choices: tuple[int, ...] = ()
    """The number of options of each discrete part."""

    def __init__(self, space: spaces.Box) -> None:
        self.space = space
        self.size = int(np.prod(space.shape))
        self.shape: tuple[int, ...] = (self.size,)
        self.low, self.high = (end.astype(np.float64).ravel() for end in (space.low, space.high))
        bounded = np.maximum(-self.low, self.high) < _as_good_as_infinite(np.dtype(space.dtype))
        self.kind = "bounded" if bounded.all() else "unbounded"
        low, high = np.where(bounded, self.low, -1.0), np.where(bounded, self.high, 1.0)
        self.center, self.radius = (high + low) / 2, (high - low) / 2
        self.whole_numbers = np.dtype(space.dtype).kind != "f"

    def decode(self, action: Any) -> Any:
        """[..., size] to [..., *space.shape]."""
        ends: Any = self.center, self.radius, self.low, self.high
        if (library := library_of(action)) is not np:
            # Many runtimes have no float64, so it is used only where the actions need it.
            exact = np.float32 if self.space.dtype in (np.float16, np.float32) else np.float64
            with np.errstate(over="ignore"):
                ends = [constant(one.astype(exact), action) for one in ends]
            action = cast(action, exact)
        center, radius, low, high = ends
        scaled = library.minimum(library.maximum(center + radius * action, low), high)
        scaled = cast(scaled.round() if self.whole_numbers else scaled, self.space.dtype)
        return scaled.reshape(action.shape[:-1] + self.space.shape)

    def encode(self, actions: np.ndarray) -> np.ndarray:
        """[batch, *space.shape] to [batch, size], clipped to the bounds."""
        offset = actions.reshape(len(actions), -1).clip(self.low, self.high) - self.center
        return (offset / np.where(self.radius > 0, self.radius, 1)).astype(np.float32)

    def random(self, generator: np.random.Generator, count: int, mask: Any = None) -> np.ndarray:
        return generator.uniform(-1, 1, (count, self.size)).astype(np.float32)


class DiscreteActions:
    """Maps an index in [0, size) to the space's own numbering."""

    kind = "discrete"
    dtype = np.dtype(np.int64)
    shape: tuple[int, ...] = ()

    def __init__(self, space: spaces.Discrete[Any]) -> None:
        self.space = space
        self.size = int(space.n)
        self.choices, self._start = (self.size,), int(space.start)
        self._type = np.dtype(space.dtype).type

    def decode(self, action: Any) -> Any:
        if not action.ndim:  # NumPy's arithmetic on a scalar costs five times as much
            return self._type(int(action) + self._start)
        return cast(action + self._start, self.space.dtype)

    def encode(self, actions: np.ndarray) -> np.ndarray:
        """-1 for what is no whole number."""
        whole = (flat := actions.reshape(-1)).astype(np.int64)
        return np.where(whole == flat, whole - self._start, -1)

    def random(self, generator: np.random.Generator, count: int, mask: Any = None) -> np.ndarray:
        if mask is None:
            return generator.integers(self.size, size=count)
        return np.where(mask, generator.random((count, self.size)), -1).argmax(-1)


class JointActions:
    """Several actions at once, as one vector: all the Box parts, then an index for each choice."""

    kind = "joint"
    dtype = np.dtype(np.float32)

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space, self.leaves = space, list(leaves_of(space))
        own = [leaf.space for leaf in self.leaves]
        self.boxes = {
            i: BoxActions(one) for i, one in enumerate(own) if isinstance(one, spaces.Box)
        }
        options = {i: _options(one) for i, one in enumerate(own) if i not in self.boxes}
        self.choices = tuple(size for sizes in options.values() for size in sizes)
        self.continuous = sum(box.size for box in self.boxes.values())
        self.size = self.continuous + sum(self.choices)
        self.shape = (self.continuous + len(self.choices),)
        widths = {i: box.size for i, box in self.boxes.items()}
        widths |= {i: len(sizes) for i, sizes in options.items()}
        ends = zip(widths.items(), itertools.accumulate(widths.values()), strict=True)
        self.columns = {i: slice(end - width, end) for (i, width), end in ends}

    def decode(self, action: Any) -> Any:
        values = []
        for index, (_, space) in enumerate(self.leaves):
            own = action[..., self.columns[index]]
            if index in self.boxes:
                values.append(self.boxes[index].decode(own))
            else:
                chosen = cast(own, np.int64).reshape(action.shape[:-1] + space.shape)
                start = constant(np.asarray(getattr(space, "start", 0), np.int64), action)
                values.append(cast(chosen + start, space.dtype))
        return nested(self.space, iter(values))

    def random(self, generator: np.random.Generator, count: int, mask: Any = None) -> np.ndarray:
        draws = generator.random((count, sum(self.choices)))
        draws = draws if mask is None else np.where(mask, draws, -1)
        parts = np.split(draws, np.cumsum(self.choices, dtype=int), -1)[:-1]
        continuous = generator.uniform(-1, 1, (count, self.continuous))
        return np.column_stack([continuous, *(part.argmax(-1) for part in parts)]).astype("float32")


def _options(space: spaces.Space[Any]) -> list[int]:
    match space:
        case spaces.Discrete():
            return [int(space.n)]
        case spaces.MultiDiscrete():
            return [int(size) for size in space.nvec.flat]
        case spaces.MultiBinary():
            return [2] * int(np.prod(space.shape))
        case spaces.Space():
            raise UserError(
                f"No algorithm here serves the action space {space}. Use a wrapper (env_wrappers) "
                "that offers it as Box, Discrete, MultiDiscrete, MultiBinary, or a Dict of these."
            )
    raise UserError(f"A space must be one of gymnasium.spaces, not {space!r}.")


def actions_for(space: spaces.Space[Any]) -> BoxActions | DiscreteActions | JointActions:
    if isinstance(space, spaces.Box):
        return BoxActions(space)
    return DiscreteActions(space) if isinstance(space, spaces.Discrete) else JointActions(space)
