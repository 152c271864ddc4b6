"""Fitted Q evaluation (Le et al. 2019), with Q linear in features that are learned from the log.

Each regression of Q on r + gamma Q' is then solved exactly. So it can be repeated for every step of
the horizon, and all of that again for resampled episodes, in seconds.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lit_rl.experiments.estimate.evidence import FOLDS, Evidence

WIDTH, WAVES = 192, 16
ROUNDS, STEPS, BATCH_SIZE, LR = 3, 600, 256, 3e-3
RIDGE = 1e-6
RESAMPLES = 16
USUAL_LEVERAGE, UNUSUAL_FACTOR = 0.99, 2.0


class Fit(NamedTuple):
    value: float
    resampled: Tensor
    """[resample, 2]: the policy's value, and the log's."""
    unseen_share: float
    """Of the log's situations, those in which the policy acts unlike anything in the log."""
    shift: float
    """By about what factor the policy's visits make the log's steps count for fewer."""


class Sums(NamedTuple):
    """Over each fold's steps, [fold, ...]: features times features, next features and rewards."""

    square: Tensor
    ahead: Tensor
    paid: Tensor

    def solved(self, counts: Tensor, gamma: float) -> tuple[Tensor, Tensor, Tensor]:
        """One regression as ``weights = first + step @ weights``, and the Cholesky factor."""
        square, ahead, paid = (torch.tensordot(counts, one, 1) for one in self)
        ridge = RIDGE * square.diagonal().mean() * torch.eye(len(square), dtype=square.dtype)
        factor = torch.linalg.cholesky(square + ridge)
        solution = torch.cholesky_solve(torch.cat([paid[:, None], gamma * ahead], 1), factor)
        return solution[:, 0], solution[:, 1:], factor


@torch.no_grad()
def fit_q(evidence: Evidence) -> Fit:
    """One seed's fit. It draws from torch's generator."""
    body = nn.Sequential(
        nn.Linear(evidence.taken.shape[1], WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU()
    )
    targets, once = _outcomes(evidence), torch.ones(FOLDS, dtype=torch.float64)
    head, horizon = nn.Linear(WIDTH, targets.shape[1] + 1), int(evidence.horizons.max())
    next_value = torch.zeros(len(targets))
    for _ in range(ROUNDS):  # from the second on, the features learn to predict Q itself too
        _train(nn.Sequential(body, head), evidence.taken, targets, next_value)
        now = _features(body, evidence.taken)
        then = _features(body, evidence.following) * evidence.goes_on[:, None]
        sums = _sums(evidence, now, then)
        first, step, factor = sums.solved(once, evidence.gamma)
        weights = _by_horizon(first, step, horizon)
        next_value = (evidence.reward + evidence.gamma * then @ weights[-1].float()).nan_to_num()
    starts = _features(body, evidence.first).double()

    def values(counts: Tensor) -> Tensor:
        own = _by_horizon(*sums.solved(counts, evidence.gamma)[:2], horizon)[evidence.horizons - 1]
        both = torch.stack([(starts * own).sum(1), evidence.logged_returns])
        return both @ counts[evidence.first_fold] / counts[evidence.first_fold].sum()

    # Exponential counts are the Bayesian bootstrap, which never drops a fold altogether.
    resampled = [values(counts) for counts in once.expand(RESAMPLES, -1).clone().exponential_()]
    logged, instead = (_leverage(one, factor) for one in (now, _features(body, evidence.instead)))
    is_unseen = instead > UNUSUAL_FACTOR * logged.quantile(USUAL_LEVERAGE)
    visits = starts.mean(0)
    total = visits.clone()
    for _ in range(horizon - 1):
        total += (visits := step.T @ visits)
    shift = len(now) * _leverage((total / total[-1])[None], factor)
    return Fit(
        float(values(once)[0]),
        torch.stack(resampled),
        float(is_unseen.float().mean()),
        float(shift),
    )


def _standard(columns: Tensor) -> Tensor:
    return (columns - columns.mean(0)) / columns.std(0).clamp(min=1e-12)


def _outcomes(evidence: Evidence) -> Tensor:
    """What features must predict to hold any Q: the reward, the end, and the next observation."""
    before, after = (one[:, : evidence.obs_size] for one in (evidence.taken, evidence.following))
    frequencies = 1.5 * torch.randn(evidence.obs_size, WAVES) / evidence.obs_size**0.5
    waves = (after @ frequencies + 2 * torch.pi * torch.rand(WAVES)).cos()
    groups = [evidence.reward[:, None], evidence.goes_on[:, None], after - before, waves]
    return torch.cat([_standard(one) / one.shape[1] ** 0.5 for one in groups], 1)


@torch.enable_grad()
def _train(network: nn.Module, inputs: Tensor, outcomes: Tensor, value: Tensor) -> None:
    targets = torch.cat([outcomes, 2 * _standard(value[:, None]).nan_to_num()], 1)
    optimizer = torch.optim.Adam(network.parameters(), LR, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    for rows in torch.randint(len(inputs), (STEPS, BATCH_SIZE)):
        optimizer.zero_grad()
        (network(inputs[rows]) - targets[rows]).square().sum(1).mean().backward()
        optimizer.step()
        schedule.step()


def _features(body: nn.Module, inputs: Tensor) -> Tensor:
    """The last is always 1."""
    return torch.cat([body(inputs), inputs, torch.ones(len(inputs), 1)], 1)


def _sums(evidence: Evidence, now: Tensor, then: Tensor) -> Sums:
    of_folds = []
    for fold in range(FOLDS):
        rows = evidence.fold == fold
        own = now[rows].double()
        of_folds.append(
            [own.T @ one for one in (own, then[rows].double(), evidence.reward[rows].double())]
        )
    return Sums._make(map(torch.stack, zip(*of_folds, strict=True)))


def _by_horizon(first: Tensor, step: Tensor, horizon: int) -> Tensor:
    """The weights of Q with 1, 2, ... steps to go."""
    weights = [first]
    for _ in range(horizon - 1):
        weights.append(torch.addmv(first, step, weights[-1]))
    return torch.stack(weights)


def _leverage(features: Tensor, factor: Tensor) -> Tensor:
    """How unlike the log's features each row is."""
    return torch.linalg.solve_triangular(factor, features.double().T, upper=False).square().sum(0)
