"""What CEA's models learn from, and the transitions that they imagine."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lit_rl.algorithms.cea.counterfactuals import most_different_actions, nearest
from lit_rl.algorithms.cea.outcome_model import OutcomeModel
from lit_rl.algorithms.cea.settings import CEA
from lit_rl.algorithms.cea.transition_vae import TransitionVAE
from lit_rl.experience.replay.n_step import as_input
from lit_rl.experience.replay.storage import Replay

HELD_OUT_ONE_IN = 11  # a prime, so that it keeps in step with no usual episode length
MATCHED_AT_ONCE = 2048


class Real(NamedTuple):
    """Single real transitions. The first three are a ``TransitionVAE``'s arguments."""

    action: Tensor
    """One-hot, if it is Discrete."""
    change: Tensor
    obs: Tensor
    reward: Tensor
    terminated: Tensor

    @classmethod
    def at(cls, replay: Replay, positions: np.ndarray, action_size: int) -> "Real":
        obs, slots = replay.obs.at(positions), positions % replay.slots
        change = next_observations(replay, positions) - obs
        action = replay.action[slots]
        action = action if action.ndim > 1 else np.eye(action_size, dtype=np.float32)[action]
        parts = action, change, obs, replay.reward[slots], replay.terminated[slots]
        return cls._make(map(as_input, parts))

    def to(self, device: torch.device) -> "Real":
        return Real(*(part.to(device) for part in self))

    @property
    def side_by_side(self) -> Tensor:
        return torch.cat(self[:3], -1)


def next_observations(replay: Replay, positions: np.ndarray) -> np.ndarray:
    return replay.obs.after(positions, replay.done[positions % replay.slots])


def is_held_out(positions: np.ndarray) -> np.ndarray:
    held_out: np.ndarray = positions % HELD_OUT_ONE_IN == HELD_OUT_ONE_IN - 1
    return held_out


def imagine(
    replay: Replay,
    positions: np.ndarray,
    model: TransitionVAE,
    settings: CEA,
    outcomes: OutcomeModel | None = None,
) -> dict[str, np.ndarray]:
    """Try other actions from these real transitions, and keep the most plausible outcomes."""
    taken, size = as_input(replay.action[positions % replay.slots]), model.action_size
    if taken.ndim == 1:  # Discrete: all the others
        stored = ((taken[:, None] + torch.arange(1, size)) % size).flatten()
        action = torch.eye(size)[stored]
    else:
        stored = action = most_different_actions(
            taken,
            settings.num_actions,
            variance=settings.kernel_variance,
            steps=settings.action_steps,
            lr=settings.action_lr,
        ).flatten(0, 1)
    obs = as_input(replay.obs.at(positions)).repeat_interleave(len(action) // max(1, len(taken)), 0)
    device = model.scale.mean.device
    with torch.no_grad():
        change = model.sample(action.to(device), obs.to(device)).cpu()
        next_obs = obs + change
        if outcomes is None:
            reward, terminated, doubt = _of_nearest(replay, next_obs)
        else:
            inputs = torch.cat([action, change, obs], -1).to(device)
            reward, terminated, doubt = (part.cpu() for part in outcomes.predict(inputs))
    kept = doubt.argsort(stable=True)[: math.ceil(settings.keep_ratio * len(doubt) - 1e-9)]
    parts = {"obs": obs, "action": stored, "reward": reward, "terminated": terminated}
    return {name: part[kept].numpy() for name, part in {**parts, "next_obs": next_obs}.items()}


def _of_nearest(replay: Replay, next_obs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The reward and termination of the real transition that ends nearest, and its distance."""
    real = as_input(next_observations(replay, np.arange(replay.first, replay.count)))
    mean, std = real.mean(0), real.std(0, correction=0).clamp(min=1e-4)
    pieces = ((piece - mean) / std for piece in real.split(MATCHED_AT_ONCE))
    distance, neighbour = nearest((next_obs - mean) / std, pieces)
    slots = (replay.first + neighbour.numpy()) % replay.slots
    return as_input(replay.reward[slots]), as_input(replay.terminated[slots]), distance
