"""Action-value networks, as stacked ensembles."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList

from lit_rl.networks.activations import Activation, MakeActivation
from lit_rl.networks.hooks import call, is_hooked
from lit_rl.networks.mlp import MLP


class Critics(nn.Module):
    """Each estimates the expected return."""

    def __init__(
        self,
        in_size: int,
        hidden_sizes: Sequence[int],
        *,
        members: int,
        encoder: nn.Module | None = None,
        activation: MakeActivation = Activation,
        **layers: Any,
    ) -> None:
        super().__init__()
        self.members, self.encoder = members, encoder or nn.Identity()
        self.net = MLP(in_size, hidden_sizes, 1, members=members, activation=activation, **layers)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        """Q(s, a), [critic, batch]."""
        own: Any = self._modules
        values: Tensor = call(own["net"], torch.cat([call(own["encoder"], obs), action], -1))
        return values.squeeze(-1)

    def first(self, obs: Tensor, action: Tensor) -> Tensor:
        """The first critic's Q(s, a), [1, batch], to be differentiated by the action."""
        if self.members == 1 or is_hooked(self):
            return self.expected(obs, action)[:1]
        # The others cost nothing, unless a hook or a parametrisation expects whole weights.
        weights = {}
        for path, part in self.net.named_modules():
            if is_hooked(part) or isinstance(part, ParametrizationList):
                return self.expected(obs, action)[:1]
            for name, weight in part._parameters.items():
                if weight is not None:
                    weights[f"{path}.{name}"] = weight.detach()[:1]
        inputs = torch.cat([call(self.encoder, obs), action], -1)
        values: Tensor = torch.func.functional_call(self.net, weights, inputs, tie_weights=False)
        return values.squeeze(-1)

    def expected(self, obs: Tensor, action: Tensor) -> Tensor:
        values: Tensor = call(self, obs, action)
        return values

    def loss(self, obs: Tensor, action: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The squared error and the TD error, each [critic, batch]."""
        td_error = call(self, obs, action) - target
        return td_error * td_error, td_error
