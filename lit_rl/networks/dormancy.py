"""Hidden units that no longer respond to the input (after Sokar et al. 2023)."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lit_rl.networks.activations import Activation

NONLINEARITIES = (Activation, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Mish, nn.Tanh)
DORMANT_BELOW = 0.025
ROUNDING = 1e-5


class Hidden(NamedTuple):
    values: Tensor
    """One layer's outputs, [member, batch, place, unit]. A channel is a unit with many places."""

    def dormant(self) -> Tensor:
        """[member, unit]. By deviation, and not by size, so that a saturated tanh counts too."""
        spread = self.values.std((1, 2), correction=0)
        return spread <= DORMANT_BELOW * spread.mean(1, keepdim=True) + ROUNDING**2

    def is_constant(self) -> bool:
        return rows_agree(self.values.transpose(0, 1))


def rows_agree(values: Tensor) -> bool:
    """Whether all of a batch are the same, but for rounding."""
    return bool((values - values[:1]).abs().max() <= ROUNDING * values.abs().max())


def dormant_share(layers: list[Hidden]) -> float:
    return torch.cat([layer.dormant().flatten() for layer in layers]).float().mean().item()


@contextmanager
def hidden_layers_of(network: nn.Module) -> Iterator[list[Hidden]]:
    """Those that run inside, in order."""
    layers: list[Hidden] = []

    def note(module: nn.Module, inputs: Any, outputs: Tensor) -> None:
        layers.append(Hidden(_arranged(module, outputs)))

    with ExitStack() as stack:
        for module in set(_nonlinearities(network)):
            stack.enter_context(module.register_forward_hook(note))
        yield layers


def _nonlinearities(module: nn.Module) -> Iterator[nn.Module]:
    """But for those of a network that does not learn, such as a prior."""
    if isinstance(module, NONLINEARITIES):
        yield module
    elif any(weight.requires_grad for weight in module.parameters()):
        for child in module.children():
            yield from _nonlinearities(child)
    elif not any(True for _ in module.parameters()):
        yield from (part for part in module.modules() if isinstance(part, NONLINEARITIES))


def _arranged(module: nn.Module, outputs: Tensor) -> Tensor:
    if isinstance(module, Activation):
        has_channels, is_stacked = outputs.shape[-1] != module.width, module.is_stacked
    else:
        has_channels, is_stacked = outputs.dim() > 3, False
    values = outputs.movedim(1, -1) if has_channels else outputs
    values = values if is_stacked else values[None]
    return values.reshape(*values.shape[:2], -1, values.shape[-1]).to(torch.float32, copy=True)
