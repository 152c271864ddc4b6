"""From an environment's observations to a network's inputs."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from lit_rl.messages import UserError

SMALLEST_GREY_IMAGE = 8


def is_image(space: spaces.Space[Any]) -> bool:
    if not isinstance(space, spaces.Box) or space.dtype not in (np.uint8, np.bool_):
        return False
    if len(space.shape) == 2:
        return min(space.shape) >= SMALLEST_GREY_IMAGE
    return len(space.shape) in (3, 4)


class Observations:
    """Flattens vectors to float32, one-hot where discrete; lays images out as [channel, h, w]."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space = space
        self.is_image = is_image(space)
        if self.is_image:
            assert space.shape is not None
            self.shape = _channels_first(np.empty(space.shape, np.uint8)).shape
        elif any(map(is_image, _leaves(space))):
            raise UserError(
                f"The observation {space} mixes an image with other parts. Use a wrapper "
                "(env_wrappers) that keeps the image alone, or that flattens it on purpose."
            )
        else:
            self.shape = (spaces.flatdim(space),)
        self.dtype = np.dtype(np.uint8 if self.is_image else np.float32)

    @property
    def brightest(self) -> float:
        """What scales an image to [0, 1]; 1 for vectors."""
        image: Any = self.space
        return max(1.0, float(image.high.max())) if self.is_image else 1.0

    def encode(self, observation: Any) -> np.ndarray:
        """A new array, so an environment may reuse its own."""
        if self.is_image:
            return np.array(_channels_first(_checked(self.space, observation)), np.uint8, order="C")
        return _flatten(self.space, observation)

    def encode_any(self, observation: Any) -> tuple[np.ndarray, bool]:
        """One observation or a batch of them, as a batch, and whether it was one."""
        if isinstance(observation, list) and observation and isinstance(observation[0], dict):
            return np.stack([self.encode(one) for one in observation]), True
        if not _is_batch(self.space, observation):
            return self.encode(observation)[None], False
        composite = isinstance(self.space, spaces.Dict | spaces.Tuple)
        rows = iterate(batch_space(self.space), observation) if composite else observation
        return np.stack([self.encode(row) for row in rows]), True


def _channels_first(image: np.ndarray) -> np.ndarray:
    if image.ndim == 2:
        return image[None]
    first, middle, last = image.shape[-3:]
    if first == middle or last < first:
        image = np.moveaxis(image, -1, -3)
    return image.reshape(-1, *image.shape[-2:])


def _leaves(space: spaces.Space[Any]) -> list[spaces.Space[Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space.spaces
        return [leaf for part in parts for leaf in _leaves(part)]
    return [space]


def _parts(space: spaces.Dict | spaces.Tuple, value: Any) -> list[tuple[spaces.Space[Any], Any]]:
    keys: Any = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
    try:
        return [(space[key], value[key]) for key in keys]
    except (KeyError, IndexError, TypeError):
        raise UserError(f"The observation {value!r} lacks a part of its space, {space}.") from None


def _is_batch(space: spaces.Space[Any], value: Any) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return _is_batch(*_parts(space, value)[0])
    return np.ndim(value) == len(space.shape or ()) + 1


def _checked(space: spaces.Space[Any], value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.shape != space.shape and not (array.size == 1 and space.shape in ((), (1,))):
        raise UserError(
            f"An observation has shape {array.shape}, but the observation space declares "
            f"{space.shape}. Make the two agree."
        )
    return array


def _flatten(space: spaces.Space[Any], value: Any) -> np.ndarray:
    if type(space) is not spaces.Box:  # the common case skips the slower checks
        if isinstance(space, spaces.Dict | spaces.Tuple):
            return np.concatenate([_flatten(*part) for part in _parts(space, value)])
        if isinstance(space, spaces.Discrete):
            return _one_hot(_checked(space, value), space.start, space.n, space)
        if isinstance(space, spaces.MultiDiscrete):
            return _one_hot(_checked(space, value), space.start, space.nvec, space)
    return _checked(space, value).astype(np.float32).reshape(-1)


def _one_hot(value: np.ndarray, start: Any, sizes: Any, space: spaces.Space[Any]) -> np.ndarray:
    index, sizes = np.ravel(value - start), np.ravel(sizes).astype(np.int64)
    if not ((index >= 0) & (index < sizes)).all():
        raise UserError(f"The observation {value} is outside its space, {space}.")
    encoded = np.zeros(sizes.sum(), np.float32)
    encoded[sizes.cumsum() - sizes + index.astype(np.int64)] = 1
    return encoded
