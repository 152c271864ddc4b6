"""From stored transitions to a batch that looks up to n steps ahead."""

import numpy as np
import torch

from lit_rl.replay.storage import Replay
from lit_rl.replay.transitions import Transitions


def look_ahead(
    replay: Replay, positions: np.ndarray, gamma: float, n_step: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The summed rewards, the discounts, and the position of the last transition summed.

    A sum stops at the end of the episode or of the data; a termination also zeroes the discount.
    """
    slots = positions % replay.slots
    reward = replay.reward[slots]
    discount = np.float32(gamma) * ~replay.terminated[slots]
    last = positions
    for _ in range(n_step - 1):
        goes_on = ~replay.done[slots] & (last + replay.num_envs < replay.count)
        last = last + goes_on * replay.num_envs
        slots = last % replay.slots
        goes_on = goes_on.reshape(-1, *[1] * (reward.ndim - 1))
        reward += goes_on * discount * replay.reward[slots]
        discount *= np.where(goes_on, np.float32(gamma) * ~replay.terminated[slots], np.float32(1))
    return reward, discount, last


def gather(
    replay: Replay, positions: np.ndarray, weight: np.ndarray, gamma: float, n_step: int = 1
) -> Transitions:
    reward, discount, last = look_ahead(replay, positions, gamma, n_step)
    done = replay.done[last % replay.slots]
    memory = replay.chains.get("memory")
    return Transitions(
        obs=as_input(replay.obs.at(positions)),
        action=torch.from_numpy(replay.action.take(positions % replay.slots, axis=0)),
        reward=torch.from_numpy(reward),
        discount=torch.from_numpy(discount),
        next_obs=as_input(replay.obs.after(last, done)),
        weight=torch.from_numpy(weight),
        memory=as_input(memory.at(positions)) if memory else None,
        next_memory=as_input(memory.after(last, done)) if memory else None,
    )


def as_input(array: np.ndarray) -> torch.Tensor:
    """Floats move to torch's aligned memory: a matrix product's rounding can depend on it."""
    tensor = torch.from_numpy(array)
    return tensor.clone() if tensor.is_floating_point() else tensor
