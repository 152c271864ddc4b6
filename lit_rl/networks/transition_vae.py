"""A conditional VAE of the change of state, given the action."""

import torch
from torch import Tensor, nn

from lit_rl.networks.mlp import MLP
from lit_rl.networks.normalizer import RunningNormalizer


class TransitionVAE(nn.Module):
    """Takes and gives changes in the environment's units; ``scale`` standardises them inside."""

    def __init__(self, obs_size: int, action_size: int, hidden_size: int) -> None:
        super().__init__()
        self.latent_size = obs_size
        self.scale = RunningNormalizer((obs_size,))
        self.encoder = MLP(obs_size + action_size, [hidden_size], 2 * self.latent_size)
        self.decoder = MLP(self.latent_size + action_size, [hidden_size], obs_size)

    def loss(self, action: Tensor, change: Tensor) -> Tensor:
        """Reconstruction plus KL. Both are sums over dimensions, or the latent would collapse."""
        standard = self.scale(change)
        mean, log_variance = self.encoder(torch.cat([standard, action], -1)).chunk(2, -1)
        latent = mean + (0.5 * log_variance).exp() * torch.randn_like(mean)
        reconstruction = (self._decode(latent, action) - standard).square().sum(-1)
        divergence = 0.5 * (mean.square() + log_variance.exp() - log_variance - 1).sum(-1)
        total: Tensor = (reconstruction + divergence).mean()
        return total

    def sample(self, action: Tensor) -> Tensor:
        """A change of state for each action, [batch, obs]."""
        latent = torch.randn(len(action), self.latent_size, device=action.device)
        return self.scale.mean + self.scale.std * self._decode(latent, action)

    def error(self, action: Tensor, change: Tensor) -> Tensor:
        """Of the prediction from the action alone, standardised: 1 is no better than the mean."""
        latent = action.new_zeros(len(action), self.latent_size)
        error: Tensor = (self._decode(latent, action) - self.scale(change)).square().mean()
        return error

    def _decode(self, latent: Tensor, action: Tensor) -> Tensor:
        standard: Tensor = self.decoder(torch.cat([latent, action], -1))
        return standard
