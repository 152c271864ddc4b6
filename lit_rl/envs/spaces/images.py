"""Which parts of an observation are images, and where their channels are."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from lit_rl.envs.spaces.leaves import Leaf
from lit_rl.support.messages import UserError, did_you_mean

AUTO, FIRST, LAST, FLAT = "auto", "channels_first", "channels_last", "flat"
SMALLEST_GREY_IMAGE = 8
SMALLEST_FLOAT_IMAGE = 5

Layout = str | Mapping[str, str]
"""One of those four for all parts, or some by the parts' names."""


class Picture(NamedTuple):
    leaf: Leaf
    channels_last: bool
    shape: tuple[int, ...]
    """[channel, h, w]"""
    dtype: np.dtype[np.generic]
    brightest: float
    """What scales it to [0, 1]."""

    @classmethod
    def of(cls, leaf: Leaf, layout: str) -> "Picture":
        shape, is_last = leaf.space.shape, layout == LAST
        sides = shape[-3:-1] if is_last else shape[-2:]
        high = float(leaf.space.high.max())
        brightest = max(1.0, high) if high < 2**16 else 1.0
        dtype = np.dtype(np.uint8 if _is_in_bytes(leaf) else np.float32)
        return cls(leaf, is_last, (math.prod(shape) // math.prod(sides), *sides), dtype, brightest)

    @property
    def frames(self) -> int:
        """The length of the space's first axis, if that divides the channels; else 1."""
        shape = self.leaf.space.shape
        return int(shape[0]) if len(shape) > 2 + self.channels_last else 1


def layouts_of(leaves: list[Leaf], given: Layout, any_type: bool) -> dict[str, str]:
    """By name, the layout of each part that has the axes of an image. None is ``AUTO``.

    Without ``any_type``, only bytes are taken for an image unasked, and floats beside them.
    """
    boxes = [one for one in leaves if isinstance(one.space, spaces.Box)]
    named = {leaf.name(): leaf for leaf in boxes if len(leaf.space.shape) in (2, 3, 4)}
    asked = given if isinstance(given, Mapping) else dict.fromkeys(named, given)
    for name in asked.keys() - named.keys():
        raise UserError(
            f"image_layout: the observation has no part '{name}' of two to four axes."
            + did_you_mean(name, named)
        )
    has_bytes = any(_guess(leaf, "") != FLAT for leaf in named.values())
    kinds = "fiu" if any_type else "f" * has_bytes
    return {name: _layout(leaf, asked.get(name, AUTO), kinds) for name, leaf in named.items()}


def _layout(leaf: Leaf, asked: str, kinds: str) -> str:
    if asked == AUTO:
        return _guess(leaf, kinds)
    return FIRST if asked == LAST and len(leaf.space.shape) == 2 else asked


def _guess(leaf: Leaf, kinds: str) -> str:
    """``kinds`` are NumPy's letters for the types that may be an image, besides bytes."""
    shape, kind = leaf.space.shape, np.dtype(leaf.space.dtype).kind
    if not (_is_in_bytes(leaf) or kind in kinds):
        return FLAT
    if len(shape) == 2:
        return FIRST if kind != "f" and min(shape) >= SMALLEST_GREY_IMAGE else FLAT
    first, middle, last = shape[-3:]
    is_last = first == middle or (middle != last and last < first)
    sides = (first, middle) if is_last else (middle, last)
    if kind == "f" and min(sides) < SMALLEST_FLOAT_IMAGE:
        return FLAT
    return LAST if is_last else FIRST


def _is_in_bytes(leaf: Leaf) -> bool:
    return leaf.space.dtype in (np.uint8, np.bool_)
