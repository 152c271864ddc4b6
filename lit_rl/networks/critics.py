"""Action-value networks, as stacked ensembles."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lit_rl.networks.mlp import MLP


class Critics(nn.Module):
    def __init__(
        self, in_size: int, hidden_sizes: Sequence[int], *, members: int, dense: bool = False
    ) -> None:
        super().__init__()
        self.net = MLP(in_size, hidden_sizes, 1, members=members, dense=dense)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        """Q(s, a), [critic, batch]."""
        values: Tensor = self.net(torch.cat([obs, action], -1))
        return values.squeeze(-1)
