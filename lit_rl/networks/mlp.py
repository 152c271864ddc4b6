"""Fully connected networks. With ``members`` they are ensembles, and outputs gain that axis.

Layers are found in ``_modules`` and run by ``call``: at small sizes, a module's attribute or
torch's own call costs as much as its product.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lit_rl.networks.activations import Activation, MakeActivation
from lit_rl.networks.hooks import call
from lit_rl.networks.layers import in_float32, linear, require_room_for_layers

APPENDED = 3.0


class Trunk(nn.Module):
    """Hidden layers. ``dense`` feeds the input to each of them again (D2RL, Sinha et al. 2020)."""

    def __init__(
        self,
        in_size: int,
        hidden_sizes: Sequence[int],
        *,
        members: int | None = None,
        dense: bool = False,
        unit_weights: bool = False,
        activation: MakeActivation = Activation,
    ) -> None:
        super().__init__()
        self.dense, self.out_size = dense, hidden_sizes[-1]
        self.unit_weights, in_size = unit_weights, in_size + unit_weights
        in_sizes = [in_size, *(size + dense * in_size for size in hidden_sizes[:-1])]
        require_room_for_layers(sizes := list(zip(in_sizes, hidden_sizes, strict=True)), members)
        self.layers = nn.ModuleList(linear(*pair, members) for pair in sizes)
        self.activations = nn.ModuleList(activation(size, members) for size in hidden_sizes)
        if unit_weights:
            for layer in self.layers:
                layer.register_parameter("bias", None)
            self.rescale()

    @torch.no_grad()
    def rescale(self) -> None:
        """Give each unit's incoming weights a length of one, except in a reparametrised layer."""
        for layer in self.layers:
            if (weight := layer._parameters.get("weight")) is not None:
                weight.div_(weight.norm(dim=1, keepdim=True))  # the inputs' axis, stacked or not

    def forward(self, inputs: Tensor) -> Tensor:
        if self.unit_weights:  # without biases, the input's length would be lost
            inputs = pad(inputs, (0, 1), value=APPENDED)
        features = inputs
        own: Any = self._modules
        layers, activations = own["layers"]._modules.values(), own["activations"]._modules.values()
        for layer, activation in zip(layers, activations, strict=True):
            if self.dense and features is not inputs:
                features = torch.cat([features, inputs.expand(*features.shape[:-1], -1)], -1)
            features = call(activation, call(layer, features))
        return features


class MLP(nn.Module):
    """A trunk and a linear output, which is float32 under any precision."""

    def __init__(
        self,
        in_size: int,
        hidden_sizes: Sequence[int],
        out_size: int,
        *,
        members: int | None = None,
        dense: bool = False,
        unit_weights: bool = False,
        activation: MakeActivation = Activation,
    ) -> None:
        super().__init__()
        self.trunk = Trunk(
            in_size,
            hidden_sizes,
            members=members,
            dense=dense,
            unit_weights=unit_weights,
            activation=activation,
        )
        self.head, self.out_size = linear(self.trunk.out_size, out_size, members), out_size

    def forward(self, inputs: Tensor, hidden: list[Tensor] | None = None) -> Tensor:
        """The outputs. The trunk's features are appended to ``hidden``."""
        own: Any = self._modules
        features = call(own["trunk"], inputs)
        if hidden is not None:
            hidden.append(features)
        return in_float32(own["head"], features)


def rescale_trunks(network: nn.Module) -> None:
    for part in network.modules():
        if isinstance(part, Trunk) and part.unit_weights:
            part.rescale()
