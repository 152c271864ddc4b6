"""Copies of a stochastic policy in NumPy, which for one observation is several times faster.

Each environment gets a product of its own, so its actions do not depend, even in the last bit,
on which others share its process.
"""

import copy
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from lit_rl.networks.mlp import MLP
from lit_rl.networks.normalizer import CLIP, RunningNormalizer


def _copy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


class ArrayPolicy(ABC):
    """A normaliser and a tanh MLP as they were when this was made, and a way to add noise."""

    discrete: ClassVar[bool] = False
    noise_lasts = 1
    """Steps for which one draw of noise is used."""

    def __init__(self, normalizer: nn.Module, encoder: nn.Module, net: MLP) -> None:
        linears = [layer for layer in net.modules() if isinstance(layer, nn.Linear)]
        *self.layers, self.head = [(_copy(one.weight.T), _copy(one.bias)) for one in linears]
        self.encoder = None if isinstance(encoder, nn.Identity) else copy.deepcopy(encoder).cpu()
        self.moments = None
        if isinstance(normalizer, RunningNormalizer):
            self.moments = _copy(normalizer.mean), _copy(normalizer.std)

    def __call__(self, obs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """[env, obs] and one draw for each to [env, action]: the action, or scores to argmax."""
        if self.moments is not None:
            mean, std = self.moments
            obs = np.minimum(np.maximum((obs - mean) / std, -CLIP), CLIP)
        if self.encoder is not None:
            with torch.no_grad():
                obs = np.stack([self.encoder(torch.tensor(one)).numpy() for one in obs])
        features = obs[:, None]
        for weight, bias in self.layers:
            features = np.tanh(features @ weight + bias)
        weight, bias = self.head
        return (features @ weight + bias + self.perturbation(features, noise))[:, 0]

    @abstractmethod
    def draw_noise(self, generator: np.random.Generator, draws: int) -> np.ndarray:
        """For one environment, [draws, ...]."""

    def perturbation(self, features: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return noise[:, None]


class CategoricalArrayPolicy(ArrayPolicy):
    """The argmax of logits plus Gumbel noise is a sample of their softmax."""

    discrete = True

    def draw_noise(self, generator: np.random.Generator, draws: int) -> np.ndarray:
        _, bias = self.head
        return generator.gumbel(size=(draws, len(bias))).astype(np.float32)


class GaussianArrayPolicy(ArrayPolicy):
    def __init__(self, normalizer: nn.Module, encoder: nn.Module, net: MLP, std: Tensor) -> None:
        super().__init__(normalizer, encoder, net)
        self.std = _copy(std)

    def draw_noise(self, generator: np.random.Generator, draws: int) -> np.ndarray:
        return self.std * generator.standard_normal((draws, *self.std.shape), np.float32)


class StateDependentArrayPolicy(GaussianArrayPolicy):
    """The noise is the last features times a random matrix, [feature, action]."""

    def __init__(
        self, normalizer: nn.Module, encoder: nn.Module, net: MLP, std: Tensor, noise_lasts: int
    ) -> None:
        super().__init__(normalizer, encoder, net, std)
        self.noise_lasts = noise_lasts

    def perturbation(self, features: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return features @ noise
