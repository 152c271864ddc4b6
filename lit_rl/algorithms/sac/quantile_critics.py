"""Implicit quantile critics, which can stand in for plain ones."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lit_rl.algorithms.sac.quantile_loss import quantile_huber_loss
from lit_rl.algorithms.sac.settings import IQN
from lit_rl.networks.activations import Activation, MakeActivation
from lit_rl.networks.hooks import call
from lit_rl.networks.layers import StackedLinear, in_float32
from lit_rl.networks.mlp import Trunk


class QuantileCritics(nn.Module):
    """Each estimates the return's quantile function, Z(s, a, tau) (Dabney et al. 2018)."""

    frequencies: Tensor

    def __init__(
        self,
        in_size: int,
        hidden_sizes: Sequence[int],
        settings: IQN,
        *,
        members: int,
        encoder: nn.Module | None = None,
        activation: MakeActivation = Activation,
        **layers: Any,
    ) -> None:
        super().__init__()
        self.encoder = encoder or nn.Identity()
        width, cosines = settings.head_size, settings.num_cosines
        self.num_quantiles, self.kappa = settings.num_quantiles, settings.kappa
        self.trunk = Trunk(in_size, hidden_sizes, members=members, activation=activation, **layers)
        self.narrow = StackedLinear(members, self.trunk.out_size, width)
        self.embedding = StackedLinear(members, cosines, width)
        self.mixing = StackedLinear(members, width, width)
        self.after_mixing = activation(width, members)
        self.head = StackedLinear(members, width, 1)
        self.register_buffer(
            "frequencies", math.pi * torch.arange(1, cosines + 1), persistent=False
        )

    @property
    def passes_per_row(self) -> int:
        """For an estimate of an update's memory."""
        return self.num_quantiles

    def sample_levels(self) -> Tensor:
        """One tau from each equal slice of (0, 1), so that a whole batch can share them."""
        slices = torch.arange(self.num_quantiles, device=self.frequencies.device)
        return (slices + torch.rand_like(slices, dtype=torch.float32)) / self.num_quantiles

    def quantiles(self, obs: Tensor, action: Tensor, levels: Tensor) -> Tensor:
        """Z(s, a, tau), [critic, level, batch]."""
        features = self.narrow(self.trunk(torch.cat([call(self.encoder, obs), action], -1)))
        embedded = self.embedding(torch.cos(levels[:, None] * self.frequencies)).relu()
        mixed = (embedded[:, :, None] * features[:, None]).flatten(1, 2)
        values = in_float32(self.head, self.after_mixing(self.mixing(mixed)))
        return values.view(-1, len(levels), len(obs))

    def forward(self, obs: Tensor, action: Tensor, levels: Tensor | None = None) -> Tensor:
        """Quantiles at these levels, or at freshly sampled ones, [critic, level, batch]."""
        return self.quantiles(obs, action, self.sample_levels() if levels is None else levels)

    def expected(self, obs: Tensor, action: Tensor) -> Tensor:
        quantiles: Tensor = call(self, obs, action)
        return quantiles.mean(1)

    def loss(self, obs: Tensor, action: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Against targets [level, batch]: the loss and the mean's error, each [critic, batch]."""
        levels = self.sample_levels()
        quantiles = call(self, obs, action, levels)
        loss = quantile_huber_loss(quantiles, levels, target, self.kappa)
        return loss, quantiles.detach().mean(1) - target.mean(0)
