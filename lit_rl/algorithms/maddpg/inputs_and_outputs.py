"""The two ends of a team's networks, where agents' sizes and kinds of action differ."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lit_rl.algorithms.maddpg.gumbel import one_hot_choice
from lit_rl.functional.distributions import masked
from lit_rl.networks.normalizer import ObservationNormalizer
from lit_rl.support.named_arrays import ABSENT


class TeamNormalizer(ObservationNormalizer):
    """Leaves each agent's last column, which says whether it is in play, as it is.

    An absent agent's row of zeros is no observation, and does not count.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(shape, count_shape=(shape[0], 1))

    def _count_in(self, values: Tensor) -> tuple[Tensor, Tensor]:
        is_there = values[..., -1:] > ABSENT
        return (values - self.exact_mean) * is_there, self.count.add_(is_there.sum(0)).clamp(min=1)

    def scale(self, values: Tensor) -> Tensor:
        return torch.cat([super().scale(values)[..., :-1], values[..., -1:]], -1)


class TeamActions(nn.Module):
    """From an actor's outputs to actions, [batch, agent, widest]: a tanh or a one-hot choice."""

    used: Tensor
    discrete: Tensor

    def __init__(self, sizes: Sequence[int], discrete: Sequence[bool]) -> None:
        super().__init__()
        self.any_discrete = any(discrete)
        used = torch.arange(max(sizes)) < torch.tensor(sizes)[:, None]
        # Floats, since weight averaging averages buffers too, and fails on booleans.
        self.register_buffer("used", used.float(), persistent=False)
        self.register_buffer("discrete", torch.tensor(discrete)[:, None].float(), persistent=False)

    def forward(
        self, outputs: Tensor, sample: bool, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        action = outputs.tanh() if noise is None else (outputs.tanh() + noise).clamp(-1, 1)
        if self.any_discrete:
            allowed = self.used > 0 if mask is None else mask & (self.used > 0)
            chosen = one_hot_choice(masked(outputs, allowed), sample)
            action = torch.where(self.discrete > 0, chosen, action)
        return action * self.used
