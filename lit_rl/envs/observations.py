"""From an environment's observations to a network's inputs."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from lit_rl.envs.leaves import Leaf, leaves_of, nested
from lit_rl.messages import UserError
from lit_rl.named_arrays import VECTOR

SMALLEST_GREY_IMAGE = 8
SMALLEST_FLOAT_IMAGE = 5
LAYOUTS = ("auto", "channels_first", "channels_last", "flat")


@dataclass(frozen=True)
class View:
    """How a model takes its observations."""

    layout: str = "auto"
    float_images: bool = False
    masks: bool = False
    info_shapes: dict[str, list[int]] = field(default_factory=dict)
    """Entries of ``info`` that are stored, since a reward is worked out from them."""


class Picture(NamedTuple):
    leaf: Leaf
    channels_last: bool
    shape: tuple[int, ...]
    """[channel, h, w]"""
    dtype: np.dtype[Any]
    brightest: float
    """What scales it to [0, 1]."""

    def stacks(self, depth: int) -> bool:
        """Whether the space's first axis has this length, and divides the channels."""
        shape = self.leaf.space.shape
        return bool(shape[0] == depth and len(shape) > 2 + self.channels_last)

    def encode(self, observation: Any, batch: tuple[int, ...]) -> np.ndarray:
        space = self.leaf.space
        image = _checked(space, self.leaf.within(observation), batch)
        image = _held_exactly(space, image) if self.dtype == np.uint8 else image
        image = np.moveaxis(image, -1, -3) if self.channels_last else image
        return np.array(image.reshape(*batch, *self.shape), self.dtype, order="C")


def _picture(leaf: Leaf, layout: str, floats_too: bool) -> Picture | None:
    space = leaf.space
    if layout == "flat" or not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3, 4):
        return None
    shape, last = space.shape, False
    if len(shape) > 2:
        guess = shape[-3] == shape[-2] or shape[-1] < shape[-3]
        last = guess if layout == "auto" else layout == "channels_last"
    sides = shape[-3:-1] if last else shape[-2:]
    if in_bytes := space.dtype in (np.uint8, np.bool_):
        is_image = len(shape) > 2 or min(sides) >= SMALLEST_GREY_IMAGE
    else:
        looks_so = floats_too and len(shape) > 2 and min(sides) >= SMALLEST_FLOAT_IMAGE
        is_image = looks_so and np.dtype(space.dtype).kind == "f"
    if not is_image and layout == "auto":
        return None
    high = float(space.high.max())
    brightest = max(1.0, high) if high < 2**16 else 1.0
    dtype = np.dtype(np.uint8 if in_bytes else np.float32)
    return Picture(leaf, last, (math.prod(shape) // math.prod(sides), *sides), dtype, brightest)


class Observations:
    """Lays images out as [channel, h, w]. All else is one float32 vector, one-hot where discrete.

    A lone image or vector is one array, and anything more is arrays by name.
    """

    def __init__(self, space: spaces.Space[Any], view: View | None = None) -> None:
        view = view or View()
        self.space, self.leaves = space, list(leaves_of(space))
        floats_too = view.float_images or any(_picture(one, "auto", False) for one in self.leaves)
        found = [_picture(leaf, view.layout, floats_too) for leaf in self.leaves]
        self.pictures = {one.leaf.name("image"): one for one in found if one}
        self.columns: list[tuple[Leaf, slice]] = []
        """Where each of the other leaves lies in the vector."""
        size = 0
        for leaf in (leaf for leaf, picture in zip(self.leaves, found, strict=True) if not picture):
            self.columns.append((leaf, slice(size, size := size + spaces.flatdim(leaf.space))))
        self.parts = {name: (one.shape, one.dtype) for name, one in self.pictures.items()}
        self.parts |= {VECTOR: ((size,), np.dtype(np.float32))} if self.columns else {}
        is_vector = type(space) is spaces.Box and len(space.shape) == 1
        self._plain = is_vector and (space.shape, np.dtype(np.float32))  # the common case
        self.is_named = bool(self.pictures) and bool(self.leaves[0].keys)

    def encode_parts(self, observation: Any, batch: tuple[int, ...] = ()) -> dict[str, np.ndarray]:
        """New arrays, so an environment may reuse its own. ``batch`` are their leading axes."""
        parts = {name: one.encode(observation, batch) for name, one in self.pictures.items()}
        if self.columns:
            parts[VECTOR] = self._vector(observation, batch)
        return parts

    def encode(self, observation: Any, batch: tuple[int, ...] = ()) -> Any:
        is_array = type(observation) is np.ndarray and not batch
        if is_array and (observation.shape, observation.dtype) == self._plain:
            return observation.copy()
        if not self.pictures:
            return self._vector(observation, batch)
        parts = self.encode_parts(observation, batch)
        return parts if self.is_named else parts["image"]

    def _vector(self, observation: Any, batch: tuple[int, ...]) -> np.ndarray:
        flat = [_flatten(leaf.space, leaf.within(observation), batch) for leaf, _ in self.columns]
        return flat[0] if len(flat) == 1 else np.concatenate(flat, -1)

    def as_given(self, observation: Any) -> tuple[Any, tuple[int, ...]]:
        """What the user gave ``predict``, and its leading axes: none, or those of a batch."""
        if isinstance(observation, list) and observation and isinstance(observation[0], dict):
            rows = ([leaf.within(one) for one in observation] for leaf in self.leaves)
            return nested(self.space, rows), (len(observation),)
        first = self.leaves[0].within(observation)
        is_batch = np.ndim(first) == len(self.leaves[0].space.shape) + 1
        return observation, np.shape(first)[:1] if is_batch else ()


def _checked(space: Any, value: Any, batch: tuple[int, ...]) -> np.ndarray:
    array, shape = np.asarray(value), (*batch, *space.shape)
    if array.dtype.kind == "c":
        raise _cannot_hold(space, array, array.flat[0])
    if array.shape == shape:
        return array
    if space.shape not in ((), (1,)) or array.size != math.prod(batch):
        raise UserError(
            f"An observation has shape {array.shape}, but the observation space declares "
            f"{shape}. Make the two agree."
        )
    return array.reshape(shape)


def _held_exactly(space: Any, array: np.ndarray) -> np.ndarray:
    if array.dtype != space.dtype:
        with np.errstate(invalid="ignore"):
            if (changed := array.astype(space.dtype) != array).any():
                raise _cannot_hold(space, array, array[changed].flat[0])
    return array


def _cannot_hold(space: Any, array: np.ndarray, value: Any) -> UserError:
    return UserError(
        f"An observation holds {value!s} as {array.dtype}, but its space declares {space.dtype}, "
        f"which cannot hold that: {space}. Convert the observation, or declare what it is."
    )


def _flatten(space: spaces.Space[Any], value: Any, batch: tuple[int, ...]) -> np.ndarray:
    if type(space) is not spaces.Box and isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _one_hot(space, _checked(space, value, batch), batch)
    return _checked(space, value, batch).astype(np.float32).reshape(*batch, -1)


def _one_hot(space: Any, value: np.ndarray, batch: tuple[int, ...]) -> np.ndarray:
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)
    index = (_held_exactly(space, value).astype(np.int64) - space.start).reshape(*batch, -1)
    if not ((index >= 0) & (index < sizes)).all():
        raise UserError(f"The observation {value} is outside its space, {space}.")
    encoded = np.zeros((*batch, sizes.sum()), np.float32)
    np.put_along_axis(encoded, sizes.cumsum() - sizes + index, 1, -1)
    return encoded
