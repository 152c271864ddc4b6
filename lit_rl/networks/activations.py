"""What follows each hidden layer: perhaps a layer normalisation, and a nonlinearity."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from lit_rl.networks.hooks import call

FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "elu": functional.elu,
    "mish": functional.mish,
    "leaky_relu": functional.leaky_relu,
}


class Activation(nn.Module):
    """On [..., width], or with ``members`` on [member, batch, width]."""

    def __init__(
        self, width: int, members: int | None = None, name: str = "relu", layer_norm: bool = False
    ) -> None:
        super().__init__()
        self.name, self.layer_norm = name, layer_norm
        self.width, self.is_stacked = width, members is not None
        if layer_norm:
            shape = (width,) if members is None else (members, 1, width)
            self.weight = nn.Parameter(torch.ones(shape))
            self.bias = nn.Parameter(torch.zeros(shape))

    def forward(self, features: Tensor) -> Tensor:
        if self.layer_norm:
            standard = functional.layer_norm(features, features.shape[-1:])
            features = torch.addcmul(self.bias, standard, self.weight)
        return FUNCTIONS[self.name](features)

    def on_channels(self, maps: Tensor) -> Tensor:
        """On [batch, width, h, w]: each pixel is normalised over its channels."""
        outputs: Tensor = call(self, maps.movedim(1, -1) if self.layer_norm else maps)
        return outputs.movedim(-1, 1) if self.layer_norm else outputs

    def extra_repr(self) -> str:
        return self.name + ", layer_norm" * self.layer_norm


class MakeActivation(Protocol):
    def __call__(self, width: int, members: int | None = None, /) -> Activation: ...
