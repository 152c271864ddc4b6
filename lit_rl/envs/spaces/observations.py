"""From an environment's observations to a network's inputs."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from lit_rl.envs.spaces.arrays import cast, constant, filled
from lit_rl.envs.spaces.images import AUTO, FLAT, Layout, Picture, layouts_of
from lit_rl.envs.spaces.leaves import Leaf, leaves_of, nested
from lit_rl.support.devices import library_of
from lit_rl.support.messages import UserError, did_you_mean
from lit_rl.support.named_arrays import VECTOR

CHOICES = spaces.Discrete | spaces.MultiDiscrete


@dataclass(frozen=True)
class View:
    """How a model takes its observations."""

    layout: Layout = AUTO
    images_of_any_type: bool = False
    """Whether floats and wide integers can be an image unasked."""
    masks: bool = False
    info_shapes: dict[str, list[int]] = field(default_factory=dict)
    """Entries of ``info`` that are stored, since a reward is worked out from them."""
    critic_only: Sequence[str] = ()
    """Keys of a Dict observation that the actor does not see."""
    state: bool = False
    """Whether a team's critic wants the environment's ``state()``."""


def require_keys(critic_only: Sequence[str], keys: Collection[Any]) -> None:
    for key in critic_only:
        if key not in keys:
            names = sorted(map(str, keys))
            has = f"has the keys {', '.join(names)}" if keys else "is no Dict"
            raise UserError(
                f"critic_only names '{key}', but the observation {has}.{did_you_mean(key, names)}"
            )


class Observations:
    """Lays images out as [channel, h, w]. All else is one float32 vector, one-hot where discrete.

    A lone image or vector is one array, and anything more is arrays by name. What only critics
    see comes last in the vector.
    """

    def __init__(self, space: spaces.Space[Any], view: View | None = None) -> None:
        view = view or View()
        self.space, self.leaves = space, list(leaves_of(space))
        self.critic_only, self.shown_space = view.critic_only, _without(space, view.critic_only)
        self.shown_leaves = list(leaves_of(self.shown_space))
        """Those that the actor sees."""
        self.layouts = layouts_of(self.leaves, view.layout, view.images_of_any_type)
        layouts = (self.layouts.get(leaf.name(), FLAT) for leaf in self.leaves)
        found = [
            None if layout == FLAT else Picture.of(leaf, layout)
            for leaf, layout in zip(self.leaves, layouts, strict=True)
        ]
        self.pictures = {one.leaf.name("image"): one for one in found if one}
        self.columns: list[tuple[Leaf, slice]] = []
        """Where each of the other leaves lies in the vector."""
        size = self.shown_size = 0
        others = (leaf for leaf, picture in zip(self.leaves, found, strict=True) if not picture)
        for leaf in sorted(others, key=self.is_private):
            self.columns.append((leaf, slice(size, size := size + spaces.flatdim(leaf.space))))
            self.shown_size = self.shown_size if self.is_private(leaf) else size
        self.size = size
        self.parts = {name: (one.shape, one.dtype) for name, one in self.pictures.items()}
        self.parts |= {VECTOR: ((size,), np.dtype(np.float32))} if self.columns else {}
        self._exact = {leaf.keys for leaf in self.leaves if isinstance(leaf.space, CHOICES)}
        """The leaves whose values must be held exactly by their spaces' types."""
        self._exact |= {one.leaf.keys for one in self.pictures.values() if one.dtype == np.uint8}
        self.is_named = bool(self.pictures) and bool(self.leaves[0].keys)

    def is_private(self, leaf: Leaf) -> bool:
        return bool(leaf.keys) and leaf.keys[0] in self.critic_only

    def encode_parts(
        self, observation: Any, batch: tuple[int, ...] = (), as_actor: bool = False
    ) -> dict[str, np.ndarray]:
        """New arrays, so an environment may reuse its own. ``batch`` are their leading axes."""
        values = {
            leaf.keys: _checked(
                leaf.space, leaf.within(observation), batch, leaf.keys in self._exact
            )
            for leaf in (self.shown_leaves if as_actor else self.leaves)
        }
        return self.encode_leaves(values, batch)

    def encode_leaves(self, values: Mapping[Any, Any], batch: tuple[int, ...]) -> dict[str, Any]:
        """The same from an array or a tensor for each leaf's keys, which fits the leaf's space.

        What only critics see may be left out, and is then zero.
        """
        if len(values) < len(self.leaves):
            like, hidden = next(iter(values.values())), filter(self.is_private, self.leaves)
            zeros = {k: filled((*batch, *one.shape), 0, np.float32, like) for k, one in hidden}
            values = {**values, **zeros}
        parts = {
            name: _image(one, values[one.leaf.keys], batch) for name, one in self.pictures.items()
        }
        if flat := [_flat(leaf.space, values[leaf.keys], batch) for leaf, _ in self.columns]:
            parts[VECTOR] = library_of(flat[0]).concatenate(flat, -1) if flat[1:] else flat[0]
        return parts

    def encode(self, observation: Any, batch: tuple[int, ...] = (), as_actor: bool = False) -> Any:
        parts = self.encode_parts(observation, batch, as_actor)
        return parts if self.is_named else next(iter(parts.values()))

    def as_given(self, observation: Any) -> tuple[Any, tuple[int, ...]]:
        """What the user gave ``predict``, and its leading axes: none, or those of a batch."""
        if isinstance(observation, list) and observation and isinstance(observation[0], dict):
            rows = ([leaf.within(one) for one in observation] for leaf in self.shown_leaves)
            return nested(self.shown_space, rows), (len(observation),)
        first = self.shown_leaves[0].within(observation)
        is_batch = np.ndim(first) == len(self.shown_leaves[0].space.shape) + 1
        return observation, np.shape(first)[:1] if is_batch else ()


def _without(space: Any, critic_only: Sequence[str]) -> Any:
    if not critic_only:
        return space
    require_keys(critic_only, space.keys() if isinstance(space, spaces.Dict) else ())
    if not (kept := [(key, part) for key, part in space.items() if key not in critic_only]):
        raise UserError("critic_only leaves the actor nothing to see. Leave at least one key out.")
    return spaces.Dict(kept)


def _image(picture: Picture, image: Any, batch: tuple[int, ...]) -> Any:
    image = library_of(image).moveaxis(image, -1, -3) if picture.channels_last else image
    return cast(image, picture.dtype).reshape(*batch, *picture.shape)


def _flat(space: Any, value: Any, batch: tuple[int, ...]) -> Any:
    if type(space) is spaces.Box or not isinstance(space, CHOICES):
        return cast(value, np.float32).reshape(*batch, math.prod(space.shape))
    sizes = _sizes_of(space)
    part = np.repeat(np.arange(len(sizes)), sizes)  # of each one-hot column, and then its value
    option = np.arange(len(part)) + (np.ravel(space.start) - sizes.cumsum() + sizes)[part]
    chosen = cast(value, np.int64).reshape(*batch, len(sizes))[..., constant(part, value)]
    return cast(chosen == constant(option.astype(np.int64), value), np.float32)


def _sizes_of(space: Any) -> np.ndarray:
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)


def _checked(space: Any, value: Any, batch: tuple[int, ...], is_exact: bool) -> np.ndarray:
    array, shape = np.asarray(value), (*batch, *space.shape)
    if array.dtype.kind == "c":
        raise _cannot_hold(space, array, array.flat[0])
    if array.shape != shape:
        if space.shape not in ((), (1,)) or array.size != math.prod(batch):
            raise UserError(
                f"An observation has shape {array.shape}, but the observation space declares "
                f"{shape}. Make the two agree."
            )
        array = array.reshape(shape)
    if is_exact and array.dtype != space.dtype:
        with np.errstate(invalid="ignore"):
            if (changed := array.astype(space.dtype) != array).any():
                raise _cannot_hold(space, array, array[changed].flat[0])
    if is_exact and isinstance(space, CHOICES):
        index = (array.astype(np.int64) - space.start).reshape(*batch, -1)
        if not ((index >= 0) & (index < _sizes_of(space))).all():
            raise UserError(f"The observation {array} is outside its space, {space}.")
    return array


def _cannot_hold(space: Any, array: np.ndarray, value: Any) -> UserError:
    return UserError(
        f"An observation holds {value!s} as {array.dtype}, but its space declares {space.dtype}, "
        f"which cannot hold that: {space}. Convert the observation, or declare what it is."
    )
