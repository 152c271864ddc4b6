"""Gymnasium's spaces for a simulator that declares other kinds, or none."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from lit_rl.support.messages import UserError


def as_gymnasium(space: Any) -> Space[Any]:
    """From the action spaces of the old Gym and of mjlab."""
    if isinstance(space, Space):
        return space
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec)
    if hasattr(space, "n"):
        return spaces.Discrete(int(space.n))
    if hasattr(space, "low"):
        low, high = (np.full(space.shape, end, np.float32) for end in (space.low, space.high))
        return spaces.Box(low, high)
    raise UserError(f"A simulator's action space must be a Box or discrete, not {space!r}.")


def space_showing(obs: Any, size: int) -> Space[Any]:
    """The space of one environment's part of a batch."""
    if isinstance(obs, Mapping):
        return spaces.Dict({str(key): space_showing(obs[key], size) for key in sorted(obs.keys())})
    if not isinstance(obs, Tensor) or obs.shape[:1] != (size,):
        found = f"shape {list(obs.shape)}" if isinstance(obs, Tensor) else type(obs).__name__
        raise UserError(
            f"The simulator has {size:,} environments, so each observation must be a tensor whose "
            f"first axis has that length. One has {found}."
        )
    shape = tuple(obs.shape[1:])
    if obs.dtype == torch.uint8:
        return spaces.Box(0, 255, shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, shape)


def within(space: Space[Any], limit: float) -> Space[Any]:
    """A Box whose bounds are no wider than plus and minus ``limit``."""
    if not isinstance(space, spaces.Box):
        raise UserError(f"action_limit is for Box actions, and these are {space}. Leave it out.")
    return spaces.Box(space.low.clip(-limit, limit), space.high.clip(-limit, limit))
