"""Densities of Gaussian policies."""

import math

from torch import Tensor
from torch.nn.functional import softplus

_SQUASHED_CONSTANT = 0.5 * math.log(2 * math.pi) + 2 * math.log(2)


def squashed_log_prob(unsquashed: Tensor, noise: Tensor, log_std: Tensor) -> Tensor:
    """log pi(tanh(u)) for u = mean + std * noise. [..., action] to [...].

    That is log N(u) - log(1 - tanh(u)^2), summed over dimensions. The second term is written as
    2 (log 2 - u - softplus(-2u)), which stays finite where tanh saturates.
    """
    stretch = unsquashed + softplus(unsquashed * -2.0)
    spread = log_std.addcmul(noise, noise, value=0.5)
    return -_SQUASHED_CONSTANT * noise.shape[-1] - spread.sub(stretch, alpha=2).sum(-1)
