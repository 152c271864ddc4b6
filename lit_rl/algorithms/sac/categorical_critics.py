"""Critics that give the probabilities of fixed returns."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lit_rl.algorithms.sac.projection import project
from lit_rl.algorithms.sac.settings import Atoms
from lit_rl.networks.hooks import call
from lit_rl.networks.mlp import MLP


class CategoricalCritics(nn.Module):
    support: Tensor

    def __init__(
        self,
        in_size: int,
        hidden_sizes: Sequence[int],
        settings: Atoms,
        *,
        encoder: nn.Module,
        **layers: Any,
    ) -> None:
        super().__init__()
        self.encoder, self.limit, atoms = encoder, float(settings.limit), int(settings.atoms)
        self.net = MLP(in_size, hidden_sizes, atoms, **layers)
        support = torch.linspace(-self.limit, self.limit, atoms)
        self.register_buffer("support", support, persistent=False)

    def forward(self, obs: Any, action: Tensor) -> Tensor:
        """Log-probabilities, [critic, batch, atom]."""
        logits: Tensor = call(self.net, torch.cat([call(self.encoder, obs), action], -1))
        return logits.log_softmax(-1)

    def _mean(self, probabilities: Tensor) -> Tensor:
        return (probabilities * self.support).sum(-1)

    def expected(self, obs: Any, action: Tensor) -> Tensor:
        return self._mean(call(self, obs, action).exp())

    def smaller(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The atoms, [atom, 1], and their probabilities under the critic with the smaller mean."""
        first, second = probabilities = outputs.exp()
        means = self._mean(probabilities)[..., None]
        return self.support[:, None], torch.where(means[0] <= means[1], first, second)

    def loss(
        self, obs: Any, action: Tensor, target: Tensor, chance: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Against moved atoms, [atom, batch]: the cross-entropy and the mean's error."""
        wanted, log_probs = project(target.T, chance, self.limit), call(self, obs, action)
        return -(wanted * log_probs).sum(-1), self._mean(log_probs.detach().exp() - wanted)
