"""A distribution of returns, put back on its fixed support (Bellemare et al. 2017)."""

import torch
from torch import Tensor


def project(values: Tensor, probabilities: Tensor, limit: float) -> Tensor:
    """Each atom's mass goes to its two neighbours on the even grid over [-limit, limit], by
    nearness. All are [batch, atom]."""
    atoms = probabilities.shape[-1]
    position = (values.clamp(-limit, limit) + limit) * ((atoms - 1) / (2 * limit))
    share_out = _by_overlap if position.is_cuda else _by_index
    return share_out(position, probabilities)


def _by_index(position: Tensor, probabilities: Tensor) -> Tensor:
    """Adds into each atom's two neighbours, which CUDA would do in a random order."""
    atoms = probabilities.shape[-1]
    below = position.floor().clamp(max=atoms - 2)
    upper = probabilities * (position - below)
    index = below.nan_to_num().long()  # a NaN must reach the loss, and not be an index
    on_grid = torch.zeros_like(probabilities).scatter_add(-1, index, probabilities - upper)
    return on_grid.scatter_add(-1, index + 1, upper)


def _by_overlap(position: Tensor, probabilities: Tensor) -> Tensor:
    """Sums over every pair of atoms: more arithmetic, but in a fixed order."""
    grid = torch.arange(probabilities.shape[-1], device=position.device)
    share = (1 - (position[..., None, :] - grid[:, None]).abs()).clamp(min=0)  # [batch, to, from]
    return (share * probabilities[..., None, :]).sum(-1)
