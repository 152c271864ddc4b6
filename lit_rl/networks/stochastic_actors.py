"""Policies with a density and a KL divergence in closed form, for on-policy learning."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lit_rl.functional.distributions import (
    FORBIDDEN,
    Categorical,
    Gaussian,
    Joint,
    StateDependentGaussian,
    masked,
)
from lit_rl.networks.activations import MakeActivation
from lit_rl.networks.layers import autocast_device, start_orthogonal
from lit_rl.networks.mlp import MLP
from lit_rl.support.named_arrays import mask_of

LEAST_VARIANCE = 1e-6
LEAST_LOG_STD = -5.0


def orthogonal_mlp(
    in_size: int,
    hidden_sizes: Sequence[int],
    out_size: int,
    gain: float,
    activation: MakeActivation,
) -> MLP:
    """A network with orthogonal weights and zero biases. ``gain`` scales the output layer."""
    net = MLP(in_size, hidden_sizes, out_size, activation=activation)
    for layer in net.modules():
        if isinstance(layer, nn.Linear):
            start_orthogonal(layer, gain if layer is net.head else math.sqrt(2))
    return net


class CategoricalActor(nn.Module):
    def __init__(self, encoder: nn.Module, net: MLP) -> None:
        super().__init__()
        self.encoder, self.net = encoder, net

    def forward(self, obs: Any) -> Categorical:
        return Categorical(masked(self.net(self.encoder(obs)), mask_of(obs)).log_softmax(-1))


class JointActor(nn.Module):
    """Its network gives the means of the Box parts, and then the logits of each choice."""

    source: Tensor
    is_option: Tensor

    def __init__(self, encoder: nn.Module, net: MLP, std: float, choices: Sequence[int]) -> None:
        super().__init__()
        self.encoder, self.net, self.continuous = encoder, net, net.out_size - sum(choices)
        self.log_std = nn.Parameter(torch.full((self.continuous,), math.log(std)))
        sizes, options = torch.tensor(choices).reshape(-1, 1), torch.arange(max(choices, default=1))
        # Floats, since weight averaging averages buffers too.
        source = (sizes.cumsum(0) - sizes + options) * (options < sizes)
        self.register_buffer("source", source.float().flatten(), persistent=False)
        self.register_buffer("is_option", (options < sizes).float(), persistent=False)

    def forward(self, obs: Any) -> Joint:
        outputs = self.net(self.encoder(obs))
        mean, logits = outputs[..., : self.continuous], outputs[..., self.continuous :]
        logits = masked(logits, mask_of(obs)).index_select(-1, self.source.round().long())
        by_part = logits.reshape(*logits.shape[:-1], *self.is_option.shape)
        by_part = torch.where(self.is_option > 0, by_part, 2 * FORBIDDEN)
        gaussian = Gaussian(mean, self.log_std.clone().expand_as(mean))
        return Joint(gaussian, Categorical(by_part.log_softmax(-1)))


class GaussianActor(nn.Module):
    """One learned deviation for each action dimension, the same in every state."""

    def __init__(self, encoder: nn.Module, net: MLP, std: float) -> None:
        super().__init__()
        self.encoder, self.net = encoder, net
        self.log_std = nn.Parameter(torch.full((net.out_size,), math.log(std)))

    def forward(self, obs: Tensor) -> Gaussian:
        mean = self.net(self.encoder(obs))
        # A copy, so that an old policy's distribution does not follow the weights.
        return Gaussian(mean, self.log_std.clone().expand_as(mean))


class FlooredGaussianActor(GaussianActor):
    """Fitted to actions that never vary, its deviation would otherwise fall without end."""

    def forward(self, obs: Tensor) -> Gaussian:
        mean = self.net(self.encoder(obs))
        return Gaussian(mean, self.log_std.clamp(min=LEAST_LOG_STD).expand_as(mean))


class StateDependentActor(nn.Module):
    """gSDE (Raffin et al. 2021): a = mean(s) + features(s) E, with E_ij ~ N(0, sigma_ij^2).

    So each action dimension is Gaussian with variance sum_i (features_i sigma_ij)^2, which
    starts at ``std`` squared where every feature is saturated.
    """

    def __init__(self, encoder: nn.Module, net: MLP, std: float) -> None:
        super().__init__()
        self.encoder, self.net, width = encoder, net, net.trunk.out_size
        self.log_std = nn.Parameter(torch.full((width, net.out_size), math.log(std / width**0.5)))

    def forward(self, obs: Tensor) -> StateDependentGaussian:
        hidden: list[Tensor] = []
        mean = self.net(self.encoder(obs), hidden)
        features = hidden[0].to(self.log_std.dtype)
        with torch.autocast(autocast_device(features), enabled=False):
            variance = features.square() @ (2 * self.log_std).exp()
        log_std = 0.5 * (variance + LEAST_VARIANCE).log()
        return StateDependentGaussian(mean, log_std, features, self.log_std.exp())
