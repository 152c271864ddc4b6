"""From an environment's observations to a network's inputs."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from lit_rl.envs.spaces.images import AUTO, FLAT, Layout, Picture, layouts_of
from lit_rl.envs.spaces.leaves import Leaf, leaves_of, nested
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import VECTOR


@dataclass(frozen=True)
class View:
    """How a model takes its observations."""

    layout: Layout = AUTO
    images_of_any_type: bool = False
    """Whether floats and wide integers can be an image unasked."""
    masks: bool = False
    info_shapes: dict[str, list[int]] = field(default_factory=dict)
    """Entries of ``info`` that are stored, since a reward is worked out from them."""


class Observations:
    """Lays images out as [channel, h, w]. All else is one float32 vector, one-hot where discrete.

    A lone image or vector is one array, and anything more is arrays by name.
    """

    def __init__(self, space: spaces.Space[Any], view: View | None = None) -> None:
        view = view or View()
        self.space, self.leaves = space, list(leaves_of(space))
        self.layouts = layouts_of(self.leaves, view.layout, view.images_of_any_type)
        layouts = (self.layouts.get(leaf.name(), FLAT) for leaf in self.leaves)
        found = [
            None if layout == FLAT else Picture.of(leaf, layout)
            for leaf, layout in zip(self.leaves, layouts, strict=True)
        ]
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
        parts = {name: _image(one, observation, batch) for name, one in self.pictures.items()}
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


def _image(picture: Picture, observation: Any, batch: tuple[int, ...]) -> np.ndarray:
    space = picture.leaf.space
    image = _checked(space, picture.leaf.within(observation), batch)
    image = _held_exactly(space, image) if picture.dtype == np.uint8 else image
    image = np.moveaxis(image, -1, -3) if picture.channels_last else image
    return np.array(image.reshape(*batch, *picture.shape), picture.dtype, order="C")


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
