"""Slowly following copies of networks."""

from typing import Any, Generic, TypeVar

import torch
from torch import nn

from lit_rl.networks.copying import copy_of
from lit_rl.networks.hooks import call
from lit_rl.networks.wiring import Wiring

Network = TypeVar("Network", bound=nn.Module)


class Target(nn.Module, Generic[Network]):
    """A frozen copy of a network, called like it.

    A layer that is later replaced or reparametrised, as by ``spectral_norm``, is copied again.
    """

    def __init__(self, online: Network) -> None:
        super().__init__()
        self.network = copy_of(online)
        self._source = [online]  # in a list, so that it is no submodule
        self._pair_up()
        self.register_state_dict_pre_hook(_match_first)
        self.register_load_state_dict_pre_hook(_match_first)

    def _pair_up(self) -> None:
        (online,), network = self._source, self.network.requires_grad_(False)
        own, saved = dict(network.named_parameters(remove_duplicate=False)), online.state_dict()
        self._online: list[torch.Tensor] = list(online.parameters())
        self._own: list[torch.Tensor] = [own[name] for name, _ in online.named_parameters()]
        # By name, since a move to another device replaces buffers.
        self._statistics = [name for name, _ in online.named_buffers() if name in saved]
        self._wiring = Wiring(online, network)

    def match(self) -> None:
        """Take on the online network's form, if that has changed."""
        if self._wiring.has_changed():
            self.network = _matched(self.network, self._source[0])
            self._pair_up()

    def forward(self, *args: Any) -> Any:
        own: Any = self._modules
        return call(own["network"], *args)

    def follow(self, tau: float = 1.0) -> None:
        """Move the share ``tau`` of the way to the online network; all of it is an exact copy."""
        self.match()
        with torch.no_grad():
            if tau == 1:
                torch._foreach_copy_(self._own, self._online)
            else:
                torch._foreach_lerp_(self._own, self._online, tau)
            for name in self._statistics:
                self.network.get_buffer(name).copy_(self._source[0].get_buffer(name))


def _match_first(target: Target[Any], *_: Any) -> None:
    target.match()


def _matched(own: Any, online: Any) -> Any:
    """``own``, with a new copy in place of each part whose form is not the online one's."""
    if _form(own) != _form(online):
        return copy_of(online)
    for name, part in online.named_children():
        own.add_module(name, _matched(own.get_submodule(name), part))
    return own


def _form(module: nn.Module) -> tuple[Any, ...]:
    tensors = *module.named_parameters(recurse=False), *module.named_buffers(recurse=False)
    shapes = {name: tensor.shape for name, tensor in tensors}
    # The class's name, since parametrize makes a new class for each module.
    return type(module).__name__, shapes, [name for name, _ in module.named_children()]
