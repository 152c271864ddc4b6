"""Policies for bounded continuous actions, which they give in [-1, 1]."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import hardtanh

from lit_rl.functional.gaussian import squashed_log_prob
from lit_rl.networks.activations import Activation, MakeActivation
from lit_rl.networks.hooks import call
from lit_rl.networks.mlp import MLP

LOG_STD_RANGE = (-20.0, 2.0)
ALMOST_ONE = 1 - 1e-6


class SquashedGaussianActor(nn.Module):
    def __init__(
        self,
        obs_size: int,
        hidden_sizes: Sequence[int],
        action_size: int,
        *,
        encoder: nn.Module | None = None,
        activation: MakeActivation = Activation,
        **layers: Any,
    ) -> None:
        super().__init__()
        self.encoder = encoder or nn.Identity()
        self.net = MLP(obs_size, hidden_sizes, 2 * action_size, activation=activation, **layers)

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log standard deviation before the tanh, each [batch, action]."""
        own: Any = self._modules
        mean, log_std = call(own["net"], call(own["encoder"], obs)).chunk(2, -1)
        return mean, hardtanh(log_std, *LOG_STD_RANGE)  # clamp, with a cheaper gradient

    def act(self, obs: Tensor, explore: bool) -> Tensor:
        mean, log_std = call(self, obs)
        return torch.tanh(mean.addcmul(log_std.exp(), torch.randn_like(mean)) if explore else mean)

    def act_with_noise(self, obs: Tensor, noise: Tensor) -> Tensor:
        mean, log_std = call(self, obs)
        return torch.tanh(mean.addcmul(log_std.exp(), noise))

    def sample(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """A reparameterised action, [batch, action], and its log-probability, [batch]."""
        mean, log_std = call(self, obs)
        noise = torch.randn_like(log_std)
        unsquashed = mean.addcmul(log_std.exp(), noise)
        return unsquashed.tanh(), squashed_log_prob(unsquashed, noise, log_std)

    def log_prob(self, obs: Tensor, action: Tensor) -> Tensor:
        """Of a stored action, which may lie on the bound."""
        mean, log_std = call(self, obs)
        unsquashed = action.clamp(-ALMOST_ONE, ALMOST_ONE).atanh()
        return squashed_log_prob(unsquashed, (unsquashed - mean) / log_std.exp(), log_std)


class DeterministicActor(nn.Module):
    def __init__(
        self,
        obs_size: int,
        hidden_sizes: Sequence[int],
        action_size: int,
        *,
        encoder: nn.Module | None = None,
        activation: MakeActivation = Activation,
    ) -> None:
        super().__init__()
        self.encoder = encoder or nn.Identity()
        self.net = MLP(obs_size, hidden_sizes, action_size, activation=activation)

    def forward(self, obs: Tensor) -> Tensor:
        own: Any = self._modules
        return torch.tanh(call(own["net"], call(own["encoder"], obs)))


def with_noise(action: Tensor, std: float) -> Tensor:
    return action.add(torch.randn_like(action), alpha=std).clamp(-1, 1)
