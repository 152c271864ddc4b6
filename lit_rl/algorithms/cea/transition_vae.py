"""A conditional VAE of the change of state, given the action and perhaps the state."""

import torch
from torch import Tensor, nn

from lit_rl.networks.mlp import MLP
from lit_rl.networks.normalizer import RunningNormalizer


class TransitionVAE(nn.Module):
    """Takes and gives the environment's units; ``scale`` standardises changes inside.

    ``obs`` is needed only with ``condition_on_state``.
    """

    def __init__(
        self, obs_size: int, action_size: int, hidden_size: int, condition_on_state: bool = False
    ) -> None:
        super().__init__()
        self.latent_size, self.action_size = obs_size, action_size
        self.scale = RunningNormalizer((obs_size,))
        self.obs_scale = RunningNormalizer((obs_size,)) if condition_on_state else None
        given = action_size + obs_size * condition_on_state
        self.encoder = MLP(obs_size + given, [hidden_size], 2 * self.latent_size)
        # One layer is too few for the products of state and action that physics has.
        layers = [hidden_size] * (1 + condition_on_state)
        self.decoder = MLP(self.latent_size + given, layers, obs_size)

    def observe(self, change: Tensor, obs: Tensor) -> None:
        self.scale.observe(change)
        if self.obs_scale is not None:
            self.obs_scale.observe(obs)

    def loss(self, action: Tensor, change: Tensor, obs: Tensor | None = None) -> Tensor:
        """Reconstruction plus KL. Both are sums over dimensions, or the latent would collapse."""
        standard, given = self.scale(change), self._given(action, obs)
        mean, log_variance = self.encoder(torch.cat([standard, given], -1)).chunk(2, -1)
        latent = mean + (0.5 * log_variance).exp() * torch.randn_like(mean)
        reconstruction = (self._decode(latent, given) - standard).square().sum(-1)
        divergence = 0.5 * (mean.square() + log_variance.exp() - log_variance - 1).sum(-1)
        total: Tensor = (reconstruction + divergence).mean()
        return total

    def sample(self, action: Tensor, obs: Tensor | None = None) -> Tensor:
        """A change of state for each action, [batch, obs]."""
        latent = torch.randn(len(action), self.latent_size, device=action.device)
        return self.scale.mean + self.scale.std * self._decode(latent, self._given(action, obs))

    def error(self, action: Tensor, change: Tensor, obs: Tensor | None = None) -> Tensor:
        """Of the prediction without the encoder, standardised: 1 is no better than the mean."""
        latent = action.new_zeros(len(action), self.latent_size)
        predicted = self._decode(latent, self._given(action, obs))
        error: Tensor = (predicted - self.scale(change)).square().mean()
        return error

    def _given(self, action: Tensor, obs: Tensor | None) -> Tensor:
        return action if self.obs_scale is None else torch.cat([action, self.obs_scale(obs)], -1)

    def _decode(self, latent: Tensor, given: Tensor) -> Tensor:
        standard: Tensor = self.decoder(torch.cat([latent, given], -1))
        return standard
