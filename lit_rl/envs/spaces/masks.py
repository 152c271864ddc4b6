"""Finding and checking an environment's mask of allowed actions."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from gymnasium import spaces

from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import MASK


class MaskReader:
    """Reads masks for one action space, as one row of bools: its choices' masks end to end.

    A mask may be that row already, or be nested as the space is, which is the form that
    ``space.sample(mask=...)`` takes. In a batch, a tuple holds the parts and a list the rows.
    """

    def __init__(self, space: spaces.Space[Any], choices: Sequence[int]) -> None:
        self.space, self.choices = space, choices

    def read(
        self,
        observation: Any,
        info: Any,
        ask: Callable[[], Any] | None,
        batch: tuple[int, ...],
        is_final: Any,
    ) -> np.ndarray:
        """A final state needs no mask, and may allow nothing."""
        may_be_stacked = False
        if ask is not None:
            mask = ask()
        elif isinstance(info, Mapping) and MASK in info:
            mask = info[MASK]
        else:
            mask = observation.get(MASK) if isinstance(observation, Mapping) else None
            may_be_stacked = True
        if mask is None and not np.all(is_final):
            raise UserError(
                "action_masks needs a mask: an action_masks() method, or action_mask in the info "
                "or the Dict observation. predict takes it as action_masks=mask."
            )
        if _has_rows(mask, self.space, batch, is_asked=ask is not None):
            ends = np.broadcast_to(is_final, batch)
            rows = zip(mask, ends, strict=True)
            return np.array([self.read({}, {MASK: row}, None, (), end) for row, end in rows])
        allowed = _joined(mask, self.space, batch, may_be_stacked)
        return _with_a_choice(allowed, self.choices, is_final)


def _parts_of(space: Any) -> dict[Any, Any]:
    """By the key or index of their masks."""
    match space:
        case spaces.Dict():
            return dict(space.spaces)
        case spaces.Tuple():
            return dict(enumerate(space.spaces))
        case spaces.MultiDiscrete() if space.nvec.ndim == 1:
            return {index: _discrete(int(size)) for index, size in enumerate(space.nvec)}
        case spaces.MultiDiscrete():
            return {index: spaces.MultiDiscrete(sizes) for index, sizes in enumerate(space.nvec)}
    return {}


_discrete = cache(spaces.Discrete)


def _width(space: Any) -> int:
    match space:
        case spaces.Discrete():
            return int(space.n)
        case spaces.MultiDiscrete():
            return int(space.nvec.sum())
        case spaces.MultiBinary():
            return 2 * math.prod(space.shape)
    return sum(map(_width, _parts_of(space).values()))


def _has_rows(mask: Any, space: Any, batch: tuple[int, ...], is_asked: bool) -> bool:
    """Whether it is a batch that holds a whole mask, of any form, for each environment."""
    is_listed = isinstance(mask, list | tuple) or getattr(mask, "dtype", None) == np.object_
    if not (batch and is_listed and len(mask) == batch[0]):
        return False
    if not (isinstance(mask, tuple) and len(mask) == len(_parts_of(space))):
        return True
    # An observation's tuple holds parts. But a vector environment's ``call`` gives one of rows.
    if not (is_asked and _fits(lambda: [_joined(row, space, (), False) for row in mask])):
        return False
    are_whole = all(_is_nested(item) or np.ndim(item) == 1 for item in mask)
    if are_whole or not _fits(lambda: _joined(mask, space, batch, False)):
        return True
    if batch == (1,):
        return False
    raise UserError(
        f"A tuple of {len(mask)} action masks could hold one for each environment or one for each "
        "part of the action. Give a list with a mask for each environment."
    )


def _fits(read: Callable[[], object]) -> bool:
    try:
        read()
    except (UserError, ValueError):
        return False
    return True


def _joined(mask: Any, space: Any, batch: tuple[int, ...], may_be_stacked: bool) -> np.ndarray:
    """[*batch, width]. A part that has no mask allows everything."""
    if mask is None or not (width := _width(space)):
        return np.ones((*batch, _width(space)), bool)
    if getattr(mask, "dtype", None) == np.object_ and batch:  # a part of a vector's info
        return np.array([_joined(row, space, (), may_be_stacked) for row in mask])
    if (parts := _is_nested(mask) and _parts_of(space)) or isinstance(mask, Mapping):
        parts = parts or {}
        given = dict(mask if isinstance(mask, Mapping) else enumerate(mask))
        # A vector environment's info says under _key which environments gave the key.
        keys = given.keys() - {f"_{key}" for key in given if batch}
        needed = {key for key, part in parts.items() if _width(part)}
        if not needed <= keys <= parts.keys():
            raise UserError(
                f"An action mask has the parts {[*given]}, but the actions are {space}. Give a "
                "mask for each of their discrete parts, or one row of them all."
            )
        own = (_joined(given.get(key), one, batch, may_be_stacked) for key, one in parts.items())
        return np.concatenate([*own], -1)
    values = np.asarray(mask)
    has_batch = values.shape[: len(batch)] == batch or values.ndim == 1
    sizes = [width, *[width // 2] * isinstance(space, spaces.MultiBinary)]
    is_stack = may_be_stacked and has_batch and values.ndim > len(batch) + 1
    if is_stack and values.size // math.prod(batch) not in sizes:
        values = values.take(-1, len(batch))  # the newest frame
    if not has_batch or values.size not in [size * math.prod(batch) for size in sizes]:
        raise UserError(
            f"An action mask has shape {np.shape(mask)}, but the actions need {(*batch, width)}: "
            "one entry for each option of each discrete part, and two for each bit of a "
            "MultiBinary."
        )
    values = values.reshape(*batch, -1)
    if values.shape[-1] < width and np.isin(values, (0, 1, 2)).all():  # 2 leaves a bit free
        return np.stack([values != 1, values != 0], -1).reshape(*batch, width)
    allowed: np.ndarray = values.astype(bool)
    if values.dtype != bool and (allowed != values).any():
        raise UserError(f"An action mask holds 1 for allowed and 0 for forbidden, not {mask!r}.")
    return allowed


def _is_nested(mask: Any) -> bool:
    if isinstance(mask, list | tuple):
        return not all(isinstance(item, int | float | np.generic) for item in mask)
    return isinstance(mask, Mapping)


def _with_a_choice(allowed: np.ndarray, choices: Sequence[int], is_final: Any) -> np.ndarray:
    if len(choices) == 1:
        is_stuck = ~allowed.any(-1)
    else:
        starts = np.cumsum(choices) - choices
        is_stuck = ~np.logical_or.reduceat(allowed, starts, -1).all(-1)
    if is_stuck.any():
        if (is_stuck & ~np.asarray(is_final)).any():
            raise UserError(
                "An action mask allows nothing, though the episode goes on. End the episode there, "
                "or add an action that does nothing."
            )
        allowed[is_stuck] = True
    return allowed
