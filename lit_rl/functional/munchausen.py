"""Munchausen reinforcement learning (Vieillard et al. 2020)."""

from dataclasses import dataclass

from torch import Tensor

from lit_rl.arguments import positive, within


@dataclass(frozen=True, kw_only=True)
class Munchausen:
    """A penalty on stored actions that the policy now finds unlikely.

    Args:
        scale: Weight of the term that is added to the reward.
        temperature: Multiplies the log-probability before it is clipped.
        clip: The term is clipped to [-clip, 0] before scaling.
    """

    scale: float = 0.9
    temperature: float = 0.03
    clip: float = 1.0

    def __post_init__(self) -> None:
        within("munchausen.scale", self.scale, 0, 1)
        positive("munchausen.temperature", self.temperature)
        positive("munchausen.clip", self.clip)

    def term(self, log_prob: Tensor) -> Tensor:
        """scale * clip(temperature * log pi(a|s), -clip, 0), [batch] to [batch]."""
        return self.scale * (self.temperature * log_prob).clamp(-self.clip, 0)
