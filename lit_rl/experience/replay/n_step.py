"""From stored transitions to a batch that looks up to n steps ahead."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map

from lit_rl.experience.replay.lookback import Lookback
from lit_rl.experience.replay.storage import Replay
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.support.devices import library_of
from lit_rl.support.named_arrays import CUT_SHORT

Outcome = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From positions to their rewards and terminations."""


def _rows(field: Any, slots: Any) -> Any:
    """Of an array, or of a replay's tensor."""
    return field.take(slots, 0) if type(field) is np.ndarray else field[slots]


def stored_outcome(replay: Replay, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slots = positions % replay.slots
    return _rows(replay.reward, slots), _rows(replay.terminated, slots)


def look_ahead(
    replay: Replay, positions: np.ndarray, gamma: float, n_step: int, outcome: Outcome | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The summed rewards, the discounts, and the position of the last transition summed.

    A sum stops at the end of the episode or of the data; a termination also zeroes the discount.
    A team's sum also stops where one agent is cut short, since all share one next observation.
    """
    outcome = outcome or partial(stored_outcome, replay)
    reward, terminated = outcome(last := positions)
    factor: Any = np.float32(gamma) if (library := library_of(reward)) is np else gamma
    discount = factor * ~terminated
    for _ in range(n_step - 1):
        goes_on = ~replay.done[last % replay.slots] & (last + replay.num_envs < replay.count)
        if reward.ndim > 1:
            goes_on &= ~_cuts_an_agent_short(replay, last)
        more, terminated = outcome(last := last + goes_on * replay.num_envs)
        goes_on = goes_on.reshape(-1, *[1] * (reward.ndim - 1))
        reward += goes_on * discount * more
        discount *= library.where(goes_on, factor * ~terminated, 1.0)
    return reward, discount, last


def _cuts_an_agent_short(replay: Replay, positions: np.ndarray) -> np.ndarray:
    vectors = replay.vectors.values
    status = vectors[(positions + replay.num_envs) % replay.slots, :, -1]
    is_cut: np.ndarray = (status == CUT_SHORT).any(1)
    return is_cut


def gather_arrays(
    replay: Replay,
    positions: np.ndarray,
    weight: np.ndarray,
    gamma: float,
    n_step: int = 1,
    outcome: Outcome | None = None,
    history: Lookback | None = None,
) -> Transitions:
    """A batch of NumPy arrays, or of tensors from a replay that holds those."""
    reward, discount, last = look_ahead(replay, positions, gamma, n_step, outcome)
    done = replay.done.take(last % replay.slots)
    obs, next_obs = replay.obs.at(positions), replay.obs.after(last, done)
    memories: tuple[Any, Any] = None, None
    if history:
        obs, next_obs = history.up_to(replay, positions, obs), history.after(replay, last, next_obs)
    elif memory := replay.chains.get("memory"):
        memories = memory.at(positions), memory.after(last, done)
    action = _rows(replay.action, positions % replay.slots)
    return Transitions._make((obs, action, reward, discount, next_obs, weight, *memories))


def gather(*args: Any, **options: Any) -> Transitions:
    """The same as tensors."""
    return Transitions._make(map(as_input, gather_arrays(*args, **options)))


def as_input(array: Any) -> Any:
    """Floats move to torch's aligned memory: a matrix product's rounding can depend on it."""
    if array is None:
        return None
    if type(array) is not np.ndarray:
        return tree_map(as_input, array)
    tensor = torch.from_numpy(array)
    return tensor.clone() if tensor.is_floating_point() else tensor
