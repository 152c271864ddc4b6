"""Choosing an action from the values of several heads: [head, batch, action] to [batch]."""

import torch
from torch import Tensor


def spread(q: Tensor) -> Tensor:
    """The population standard deviation over heads, [batch, action]."""
    return (q - q.mean(0)).square().mean(0).sqrt()  # torch.std is slow along this axis


def by_head(q: Tensor, head: Tensor) -> Tensor:
    """Greedy for each row's own head, [batch]."""
    return q.argmax(-1).gather(0, head[None])[0]


def by_vote(q: Tensor) -> Tensor:
    """The majority of the heads' greedy actions; in a tie, the one with the higher mean."""
    actions = torch.arange(q.shape[-1], device=q.device)
    votes = (q.argmax(-1, keepdim=True) == actions).sum(0)
    return q.mean(0).masked_fill(votes < votes.amax(-1, keepdim=True), -torch.inf).argmax(-1)


def by_upper_bound(q: Tensor, scale: float) -> Tensor:
    """argmax of mean + scale * std (Chen et al. 2017)."""
    return (q.mean(0) + scale * spread(q)).argmax(-1)


def by_information(q: Tensor, scale: float) -> Tensor:
    """argmin of regret^2 / information gain (Nikolov et al. 2019)."""
    mean, std = q.mean(0), spread(q)
    regret = (mean + scale * std).amax(-1, keepdim=True) - (mean - scale * std)
    return (regret.square() / (std.square().log1p() + 1e-5)).argmin(-1)


def at_actions(q: Tensor, action: Tensor) -> Tensor:
    """Q at actions [batch], or at each head's own, [head, batch]; to [head, batch]."""
    return q.gather(-1, action.expand(q.shape[:-1]).unsqueeze(-1)).squeeze(-1)
