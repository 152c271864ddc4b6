"""Linear layers, alone or as an ensemble that runs in one batched product."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lit_rl.networks.hooks import call
from lit_rl.settings.limits import MOST_WEIGHTS
from lit_rl.support.machine import require_room
from lit_rl.support.messages import UserError

BYTES_PER_WEIGHT = 16  # with its gradient and Adam's two moments


class StackedLinear(nn.Module):
    """Independent layers: [member, batch, in] or a shared [batch, in], to [member, batch, out]."""

    def __init__(self, members: int, in_size: int, out_size: int) -> None:
        super().__init__()
        self.out_size = out_size
        bound = in_size**-0.5  # as nn.Linear
        self.weight = nn.Parameter(torch.empty(members, in_size, out_size).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, out_size).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        own: Any = self._parameters  # quicker than attributes, which a reparametrised layer needs
        weight: Tensor = own["weight"] if "weight" in own else self.weight  # noqa: SIM401
        if (bias := own["bias"] if "bias" in own else self.bias) is None:  # noqa: SIM401
            return torch.bmm(inputs.expand(len(weight), -1, -1), weight)
        if self.out_size == 1 and len(weight) > 1:  # batched BLAS is slow on a single column
            return (inputs * weight.mT).sum(-1, keepdim=True) + bias
        if inputs.dim() == 2:
            inputs = inputs.expand(weight.shape[0], -1, -1)
        return torch.baddbmm(bias, inputs, weight)


def require_room_for_layers(sizes: Sequence[tuple[int, int]], members: int | None) -> None:
    """Raises if layers of these input and output sizes could not be trained here."""
    counts = [in_size * out_size * (members or 1) for in_size, out_size in sizes]
    if max(counts) > MOST_WEIGHTS:
        raise UserError(
            f"A layer may have at most {MOST_WEIGHTS:,} weights, not {max(counts):,}. Lower "
            "hidden_sizes, or make the spaces smaller."
        )
    needed = BYTES_PER_WEIGHT * sum(counts)
    require_room(f"A network of {sum(counts):,} weights", needed, "Lower hidden_sizes")


def linear(in_size: int, out_size: int, members: int | None = None) -> nn.Module:
    require_room_for_layers([(in_size, out_size)], members)
    if members is None:
        return nn.Linear(in_size, out_size)
    return StackedLinear(members, in_size, out_size)


def start_orthogonal(layer: nn.Linear | nn.Conv2d, gain: float) -> None:
    """On one thread: the rounding depends on their number, and num_threads does not apply yet."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    nn.init.orthogonal_(layer.weight, gain)
    torch.set_num_threads(threads)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)


def start_glorot(layer: StackedLinear) -> None:
    bound = (6 / sum(layer.weight.shape[1:])) ** 0.5
    nn.init.uniform_(layer.weight, -bound, bound)
    nn.init.zeros_(layer.bias)


def autocast_device(like: Tensor) -> str:
    """The kind of device whose autocast applies. The meta device has none, and gets the CPU's."""
    return "cpu" if like.is_cpu or like.is_meta else like.device.type


def in_float32(layer: nn.Module, features: Tensor) -> Tensor:
    """Apply an output layer in full precision, also under autocast."""
    output: Tensor
    if torch.is_autocast_enabled(device := autocast_device(features)):
        with torch.autocast(device, enabled=False):
            output = call(layer, features.float())
    else:
        output = call(layer, features)
    return output
