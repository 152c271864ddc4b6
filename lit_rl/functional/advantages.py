"""Returns and advantages along a rollout. Tensors are [time, env]."""

import torch
from torch import Tensor


def discounted_sums(values: Tensor, discounts: Tensor) -> Tensor:
    """y_t = values_t + discounts_t * y_{t+1}, with y = 0 past the end.

    Each pass doubles the span that is summed, so it takes log(time) passes.
    """
    sums, discounts, span = values.clone(), discounts.clone(), 1
    while span < len(sums):
        sums[:-span] += discounts[:-span] * sums[span:]
        discounts[:-span] = discounts[:-span] * discounts[span:]
        span *= 2
    return sums


def generalized_advantages(
    *,
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    done: Tensor,
    gamma: float | Tensor,
    gae_lambda: float | Tensor,
) -> Tensor:
    """GAE (Schulman et al. 2016): A_t = delta_t + gamma lambda (1 - done_t) A_{t+1}.

    delta_t = r_t + gamma (1 - terminated_t) V(s_{t+1}) - V(s_t). ``next_value`` is of where each
    action led, so a truncated episode and a rollout's last step both bootstrap. A termination
    also ends the sum where the episode goes on, as at a lost life.
    """
    delta = reward + gamma * torch.where(terminated, 0.0, next_value) - value
    return discounted_sums(delta, gamma * gae_lambda * (~(done | terminated)).to(delta.dtype))


def running_returns(reward: Tensor, done: Tensor, carried: Tensor, gamma: float) -> Tensor:
    """R_t = r_t + gamma R_{t-1} within each episode. ``carried``, [env], is R before the start."""
    reward = torch.cat([reward[:1] + gamma * carried, reward[1:]])
    discounts = gamma * (~done.roll(1, 0)).to(reward.dtype)
    return discounted_sums(reward.flip(0), discounts.flip(0)).flip(0)


def standardize(values: Tensor) -> Tensor:
    """To mean 0 and deviation 1. A lone value stays as it is, so that it still teaches."""
    return (values - values.mean()) / (values.std() + 1e-8) if values.numel() > 1 else values
