"""The layers that a recurrent actor and its critic share."""

from typing import Any

from torch import Tensor, nn

from lit_rl.networks.activations import MakeActivation
from lit_rl.networks.layers import start_orthogonal
from lit_rl.networks.memory import LSTM, History
from lit_rl.support.named_arrays import MASK, VECTOR

REMEMBERED = "remembered"


class Remembering(nn.Module):
    """An encoder, one layer and an LSTM. Outputs are by name, with the mask passed along."""

    def __init__(
        self,
        encoder: nn.Module,
        in_size: int,
        size: int,
        activation: MakeActivation,
        passes_all_on: bool = False,
    ) -> None:
        """With ``passes_all_on`` the outputs hold the observation, for a critic that sees more."""
        super().__init__()
        self.passes_all_on = passes_all_on
        self.embed = nn.Sequential(encoder, layer := nn.Linear(in_size, size), activation(size))
        start_orthogonal(layer, gain=2**0.5)
        self.lstm = LSTM(size, size)

    def forward(
        self, obs: Any, state: Tensor, keep: Tensor | None = None
    ) -> tuple[dict[str, Tensor], Tensor]:
        features, state = self.lstm(self.embed(obs), state, keep)
        parts = obs if isinstance(obs, dict) else {VECTOR: obs}
        kept = {name: part for name, part in parts.items() if self.passes_all_on or name == MASK}
        return kept | {REMEMBERED: features}, state

    def unroll(self, history: History) -> dict[str, Tensor]:
        outputs: dict[str, Tensor] = self(*history)[0]
        return outputs
