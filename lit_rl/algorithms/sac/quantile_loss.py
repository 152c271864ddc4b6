"""Quantile regression (Dabney et al. 2018)."""

import torch
from torch import Tensor
from torch.nn.functional import huber_loss


def quantile_huber_loss(quantiles: Tensor, levels: Tensor, targets: Tensor, kappa: float) -> Tensor:
    """The mean over i and j of |tau_i - [u < 0]| * Huber(u) / kappa, for u = target_j - Z_i.

    quantiles [critic, i, batch], levels [i] and targets [j, batch], to [critic, batch].
    """
    estimate, target = torch.broadcast_tensors(quantiles.unsqueeze(2), targets)
    tau = levels.view(-1, 1, 1)
    asymmetry = torch.where(target < estimate, 1 - tau, tau)
    huber = huber_loss(estimate, target, reduction="none", delta=kappa)
    return (asymmetry * huber).sum((1, 2)) / (len(levels) * len(targets) * kappa)
