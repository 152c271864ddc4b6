"""Munchausen reinforcement learning (Vieillard et al. 2020)."""

from torch import Tensor

from lit_rl.algorithms.sac.settings import Munchausen


def munchausen_term(log_prob: Tensor, settings: Munchausen) -> Tensor:
    """scale * clip(temperature * log pi(a|s), -clip, 0), [batch] to [batch]."""
    return settings.scale * (settings.temperature * log_prob).clamp(-settings.clip, 0)
