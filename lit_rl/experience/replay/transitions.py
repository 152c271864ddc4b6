"""What goes into a replay, and what comes out."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor


class TimeStep(NamedTuple):
    """One transition from each environment. Arrays are [env, ...]."""

    obs: Any
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    next_obs: Any
    """The true successor, also where the episode ended."""
    memory: np.ndarray | None = None
    next_memory: np.ndarray | None = None


class Transitions(NamedTuple):
    """A batch to learn from: the target is ``reward + discount * value(next_obs)``.

    Tensors are [batch, ...]. With several agents, reward and discount are [batch, agent].
    """

    obs: Any
    """A tensor; or a few by name, where images come with other parts, or there is a mask."""
    action: Tensor
    """In the networks' units: within [-1, 1], or an index from 0."""
    reward: Tensor
    """The discounted sum over the steps between ``obs`` and ``next_obs``."""
    discount: Tensor
    """Gamma to the power of those steps, or 0 after a termination."""
    next_obs: Any
    weight: Tensor
    """Importance weights, [batch]; ones under uniform sampling."""
    memory: Tensor | None = None
    """The policy's state when it saw ``obs``, where the replay stores it."""
    next_memory: Tensor | None = None
