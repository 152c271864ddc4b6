"""What a log shows about a policy: its steps, the policy's actions there, and where to start."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lit_rl.experience.logs.steps import Steps, as_replay
from lit_rl.experience.replay.storage import Layout
from lit_rl.support.named_arrays import each, vector_of
from lit_rl.support.seeding import generator_for

FOLDS = 20
MOST_ROWS, MOST_STARTS = 60_000, 2_000
NEGLIGIBLE_DISCOUNT, LONGEST_HORIZON = 0.005, 2_000
ROWS_AT_ONCE = 4_096


class Evidence(NamedTuple):
    """An input is a standardised observation, with an action beside it."""

    taken: Tensor
    """Inputs with the logged actions."""
    instead: Tensor
    """With the policy's actions in their place."""
    following: Tensor
    """Where each step led, with the policy's action there."""
    reward: Tensor
    goes_on: Tensor
    fold: Tensor
    """Each holds whole episodes, or long stretches of them."""
    obs_size: int
    first: Tensor
    """Inputs where episodes start, with the policy's actions."""
    first_fold: Tensor
    horizons: Tensor
    """The steps that count from each start. A time-out ends them, as it ends the log's."""
    logged_returns: Tensor
    gamma: float


def evidence_for(model: Any, steps: Steps) -> Evidence:
    replay, generator = as_replay(steps, Layout.of(model.spaces)), generator_for(0)
    bounds, length = steps.stretches(FOLDS), len(steps.done)
    folds = generator.permutation(len(bounds) - 1) % FOLDS
    rows = np.sort(generator.choice(length, min(length, MOST_ROWS), replace=False))
    starts, horizons, returns = _starts(steps, model.gamma, generator)
    obs = replay.obs.at(rows)
    mean, std = vector_of(obs).mean(0, np.float64), vector_of(obs).std(0, np.float64)

    def inputs(seen: Any, action: np.ndarray | None = None) -> Tensor:
        action = _policy_at(model, seen) if action is None else action
        if model.spaces.actions.choices:
            action = np.eye(model.action_size)[action]
        elif model.spaces.actions.kind == "bounded":
            action = action.clip(-1, 1)
        standard = (vector_of(seen) - mean) / np.where(std > 0, std, 1)
        return torch.from_numpy(np.concatenate([standard, 1.5 * action], 1)).float()

    def fold_of(positions: np.ndarray) -> Tensor:
        return torch.from_numpy(folds[np.searchsorted(bounds, positions, "right") - 1])

    return Evidence(
        taken=inputs(obs, steps.action[rows]),
        instead=inputs(obs),
        following=inputs(replay.obs.after(rows, steps.done[rows])),
        reward=torch.from_numpy(steps.reward[rows]),
        goes_on=torch.from_numpy(~steps.terminated[rows]).float(),
        fold=fold_of(rows),
        obs_size=len(mean),
        first=inputs(replay.obs.at(starts)),
        first_fold=fold_of(starts),
        horizons=torch.from_numpy(horizons),
        logged_returns=torch.from_numpy(returns),
        gamma=model.gamma,
    )


def _policy_at(model: Any, obs: Any) -> np.ndarray:
    actions = []
    for start in range(0, len(vector_of(obs)), ROWS_AT_ONCE):
        piece = each(lambda part, s=start: part[s : s + ROWS_AT_ONCE], obs)
        memory = np.zeros((len(vector_of(piece)), model.memory_size), np.float32)
        actions.append(model.policy(piece, memory)[0])
    return np.concatenate(actions)


def _starts(steps: Steps, gamma: float, generator: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Their rows, horizons and logged returns. Of a few long episodes, every stretch starts one."""
    ends = steps.ends
    starts = np.append(0, ends[:-1])
    reach = np.log(NEGLIGIBLE_DISCOUNT) / np.log(max(gamma, 1e-9)) if gamma < 1 else np.inf
    horizon = int(max(1, min(np.ceil(reach), (ends - starts).max(), LONGEST_HORIZON)))
    if len(starts) < FOLDS:
        spans = zip(starts, ends, strict=True)
        starts = np.concatenate(
            [np.arange(a, max(a + 1, b - horizon + 1), horizon) for a, b in spans]
        )
    starts = np.sort(generator.choice(starts, min(len(starts), MOST_STARTS), replace=False))
    stops = ends[np.searchsorted(ends, starts, "right")]
    lengths, discounts = np.minimum(stops - starts, horizon), gamma ** np.arange(horizon)
    returns = [
        steps.reward[s : s + n] @ discounts[:n] for s, n in zip(starts, lengths, strict=True)
    ]
    return starts, np.where(steps.terminated[stops - 1], horizon, lengths), np.array(returns)
