"""Action distributions, without the checks that make torch's own slow on small batches.

Parameters are [batch, action]; densities, entropies and divergences are [batch].
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
FORBIDDEN = -(2.0**60)  # finite, so that p log p is 0 where p is, and so is its square


def masked(values: Tensor, allowed: Tensor | None) -> Tensor:
    """Logits or action values in float32, with forbidden actions far below all others."""
    if allowed is None:
        return values
    return torch.where(allowed, values.clamp(FORBIDDEN / 2, math.inf), FORBIDDEN)


@dataclass(slots=True)
class Gaussian:
    mean: Tensor
    log_std: Tensor

    def mode(self) -> Tensor:
        return self.mean

    def sample(self) -> Tensor:
        return self.mean + self.log_std.exp() * torch.randn_like(self.mean)

    def log_prob(self, action: Tensor) -> Tensor:
        noise = (action - self.mean) / self.log_std.exp()
        spread = self.log_std.addcmul(noise, noise, value=0.5)
        return -_LOG_SQRT_2PI * noise.shape[-1] - spread.sum(-1)

    def entropy(self) -> Tensor:
        return self.log_std.sum(-1) + (0.5 + _LOG_SQRT_2PI) * self.log_std.shape[-1]

    def kl(self, other: "Gaussian") -> Tensor:
        log_ratio = self.log_std - other.log_std
        shift = (self.mean - other.mean) / other.log_std.exp()
        return (0.5 * ((2 * log_ratio).expm1() + shift * shift) - log_ratio).sum(-1)


@dataclass(slots=True)
class StateDependentGaussian(Gaussian):
    """Sampled as features times a random matrix, so that a draw which is kept moves smoothly."""

    features: Tensor
    matrix_std: Tensor
    """[feature, action]."""

    def sample(self) -> Tensor:
        shape = (*self.mean.shape[:-1], *self.matrix_std.shape)
        matrix = self.matrix_std * torch.randn(shape, device=self.mean.device)
        return self.mean + (self.features.unsqueeze(-2) @ matrix).squeeze(-2)


class Categorical(NamedTuple):
    log_probs: Tensor

    def mode(self) -> Tensor:
        return self.log_probs.argmax(-1)

    def sample(self) -> Tensor:
        return torch.multinomial(self.log_probs.exp(), 1).squeeze(-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return self.log_probs.gather(-1, action.unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def kl(self, other: "Categorical") -> Tensor:
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)


class Joint(NamedTuple):
    """Independent parts, so that all adds up. An action is the Gaussian's, then each choice."""

    continuous: Gaussian
    choices: Categorical
    """Its log-probabilities are [batch, part, option]."""

    def _with(self, continuous: Tensor, scores: Tensor) -> Tensor:
        return torch.cat([continuous, scores.argmax(-1).to(continuous.dtype)], -1)

    def mode(self) -> Tensor:
        return self._with(self.continuous.mode(), self.choices.log_probs)

    def sample(self) -> Tensor:
        log_probs = self.choices.log_probs
        gumbel = -(-torch.rand_like(log_probs).clamp(1e-20, 1 - 1e-7).log()).log()
        return self._with(self.continuous.sample(), log_probs + gumbel)

    def log_prob(self, action: Tensor) -> Tensor:
        size = self.continuous.mean.shape[-1]
        of_choices = self.choices.log_prob(action[..., size:].long()).sum(-1)
        return self.continuous.log_prob(action[..., :size]) + of_choices

    def entropy(self) -> Tensor:
        return self.continuous.entropy() + self.choices.entropy().sum(-1)

    def kl(self, other: "Joint") -> Tensor:
        return self.continuous.kl(other.continuous) + self.choices.kl(other.choices).sum(-1)
