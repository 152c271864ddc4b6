"""Standardising a critic's targets without moving its values (van Hasselt et al. 2016)."""

import torch
from torch import Tensor, nn

from lit_rl.networks.normalizer import RunningNormalizer


@torch.no_grad()
def observe_targets(scale: RunningNormalizer, head: nn.Linear, targets: Tensor) -> None:
    """Add them to the statistics, and rescale the critic's last layer so that its values stay.

    Targets are made of those values. If these grew with the deviation, each would feed the other.
    """
    mean, std, has_learned = scale.mean.clone(), scale.std.clone(), bool(scale.count)
    scale.observe(targets)
    if has_learned:  # else it starts from their mean, which may be many deviations from 0
        head.weight.mul_(std / scale.std)
        head.bias.mul_(std).add_(mean - scale.mean).div_(scale.std)
