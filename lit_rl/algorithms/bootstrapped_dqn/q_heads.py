"""Several Q functions on one torso (Osband et al. 2016), with optional priors (2018)."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from lit_rl.functional.distributions import masked
from lit_rl.networks.activations import Activation, MakeActivation
from lit_rl.networks.image_torso import ImageTorso, Motion, is_large_image
from lit_rl.networks.layers import StackedLinear, start_glorot, start_orthogonal
from lit_rl.networks.memory import LSTM, History
from lit_rl.networks.mlp import MLP, Trunk
from lit_rl.settings.extensions import Recurrent
from lit_rl.support.named_arrays import each, mask_of


class QNetwork(nn.Module):
    """Gives Q alone, also with an LSTM, so that a hook always gets the same kind of output."""

    def step(self, obs: Any, state: Tensor) -> tuple[Tensor, Tensor]:
        """Q, and the LSTM's next state."""
        states = [state]
        return self(obs, states), states[-1]


class QHeads(QNetwork):
    """The last of ``hidden_sizes`` is each head's own layer; those before it are shared."""

    def __init__(
        self,
        obs_shape: tuple[int, ...],
        hidden_sizes: Sequence[int],
        num_actions: int,
        *,
        num_heads: int,
        brightest: float = 255.0,
        motion: Motion | None = None,
        torso_gradient: float = 1.0,
        encoder: nn.Module | None = None,
        activation: MakeActivation = Activation,
        recurrent: Recurrent | None = None,
    ) -> None:
        super().__init__()
        self.torso_gradient, size = torso_gradient, obs_shape[0]
        self.torso = nn.Sequential()
        self.encoder = encoder or nn.Identity()
        if len(obs_shape) > 1:
            self.torso.append(convolutions := ImageTorso(obs_shape, brightest, activation, motion))
            size = convolutions.out_size
        if shared := hidden_sizes[:-1]:
            self.torso.append(Trunk(size, shared, activation=activation))
            size = shared[-1]
        self.lstm = LSTM(size, recurrent.size) if recurrent else None
        if self.lstm is not None and recurrent:
            size, self.burn_in = self.lstm.out_size, burn_in_of(recurrent)
        self.heads = MLP(
            size, hidden_sizes[-1:], num_actions, members=num_heads, activation=activation
        )
        if is_large_image(obs_shape):
            # Smaller weights pass on so little of a game's few moving pixels that the ReLUs die.
            for layer in self.modules():
                if isinstance(layer, nn.Conv2d):
                    start_orthogonal(layer, gain=2**0.5)
                elif isinstance(layer, StackedLinear):
                    start_glorot(layer)

    def forward(self, obs: Any, states: list[Tensor] | None = None) -> Tensor:
        """Q, [head, batch, action]. For a ``History``, at its last step.

        The LSTM goes on from the last of ``states``, and appends its next state.
        """
        if not isinstance(obs, History):
            features = self.torso(self.encoder(obs))
            if states and self.lstm is not None:
                features, state = self.lstm(features, states[-1])
                states.append(state)
            return self._values(features, obs)
        if self.lstm is None:
            return self.forward(obs.newest())
        features = self.torso(self.encoder(each(lambda part: part.flatten(0, 1), obs.obs)))
        features = features.unflatten(0, obs.keep.shape)
        outputs = self.lstm.unroll(features, obs.state, obs.keep, self.burn_in)
        return self._values(outputs[:, -1], obs.newest())

    def _values(self, features: Tensor, obs: Any) -> Tensor:
        if features.requires_grad and self.torso_gradient != 1:
            features = features.detach().lerp(features, self.torso_gradient)  # the same values
        return masked(self.heads(features), mask_of(obs))


def burn_in_of(recurrent: Recurrent) -> int:
    """Steps that only bring a stored state up to date with today's weights."""
    return recurrent.sequence_length // 2


class WithPrior(QNetwork):
    """A trained network plus a scaled, frozen, random one, which has no memory."""

    def __init__(self, trained: QHeads, prior: nn.Module, scale: float) -> None:
        super().__init__()
        self.trained, self.prior, self.scale = trained, prior.requires_grad_(False), scale

    def forward(self, obs: Any, states: list[Tensor] | None = None) -> Tensor:
        q: Tensor = self.trained(obs, states).add(self.prior(obs), alpha=self.scale)
        return q
