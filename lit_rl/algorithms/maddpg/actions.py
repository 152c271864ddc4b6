"""A team's actions, where agents' sizes and kinds of action differ."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lit_rl.algorithms.maddpg.gumbel import one_hot_choice
from lit_rl.functional.distributions import masked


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
