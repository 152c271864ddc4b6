"""Choosing actions that differ from the one taken, and matching their outcomes to real ones."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.quasirandom import SobolEngine

NUM_POINTS = 512
ROWS_AT_ONCE = 256  # keeps the [rows, kernels, points] tensors in the cache


def box_points(dimensions: int) -> Tensor:
    """A fixed set that covers [-1, 1]^d evenly, [point, d]."""
    return SobolEngine(dimensions, scramble=True, seed=0).draw(NUM_POINTS) * 2 - 1


def kernel_entropy(actions: Tensor, points: Tensor, variance: float) -> Tensor:
    """Entropy of the Gaussian kernel density over a set of actions, renormalised over the box.

    actions [batch, kernel, d] and points [point, d], to [batch].
    """
    squared = actions.square().sum(-1, keepdim=True) - 2 * actions @ points.T
    log_density = (squared / (-2 * variance)).logsumexp(1) - points.square().sum(-1) / (
        2 * variance
    )
    log_mass = log_density.log_softmax(-1)
    log_cell = points.shape[1] * math.log(2) - math.log(len(points))
    return log_cell - (log_mass.exp() * log_mass).sum(-1)


def spread_starts(count: int, dimensions: int) -> Tensor:
    """Evenly spaced along each axis, in an order that shifts so they leave the diagonal."""
    ranks = (torch.arange(count)[:, None] + torch.arange(dimensions)) % count
    return (2 * ranks + 1) / count - 1


def most_different_actions(
    taken: Tensor, count: int, *, variance: float, steps: int, lr: float
) -> Tensor:
    """For each action taken, [batch, d], those that maximise the entropy, [batch, count, d]."""
    points = box_points(taken.shape[1])
    chosen = spread_starts(count, taken.shape[1]).repeat(len(taken), 1, 1)
    for real, new in zip(taken.split(ROWS_AT_ONCE), chosen.split(ROWS_AT_ONCE), strict=True):
        free = new.clone().requires_grad_()
        optimizer = torch.optim.Adam([free], lr=lr, maximize=True)
        for _ in range(steps):
            with torch.enable_grad():
                entropy = kernel_entropy(torch.cat([real[:, None], free], 1), points, variance)
                (free.grad,) = torch.autograd.grad(entropy.sum(), free)
            optimizer.step()
            free.detach().clamp_(-1, 1)
        new.copy_(free.detach())
    return chosen


def nearest(queries: Tensor, pieces: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """For each of [query, d], the distance to and index of the nearest row over all pieces."""
    best = torch.full((len(queries),), math.inf)
    index = torch.zeros(len(queries), dtype=torch.int64)
    offset = 0
    for piece in pieces:
        distance, row = torch.cdist(queries, piece).min(1)
        index = torch.where(distance < best, row + offset, index)
        best = torch.minimum(best, distance)
        offset += len(piece)
    return best, index
