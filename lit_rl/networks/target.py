"""Slowly following copies of networks."""

import copy
from typing import Any, Generic, TypeVar

import torch
from torch import nn

Network = TypeVar("Network", bound=nn.Module)


class Target(nn.Module, Generic[Network]):
    """A frozen copy of a network, called like it."""

    def __init__(self, online: Network) -> None:
        super().__init__()
        self.network = copy.deepcopy(online).requires_grad_(False)
        self._own: list[torch.Tensor] = list(self.network.parameters())
        self._online: list[torch.Tensor] = list(online.parameters())
        # By name, since a move to another device replaces buffers.
        self._statistics = [
            name for name, _ in online.named_buffers() if name in online.state_dict()
        ]
        self._source = [online]  # in a list, so that it is no submodule

    def forward(self, *args: Any) -> Any:
        return self.network(*args)

    def follow(self, tau: float = 1.0) -> None:
        """Move the share ``tau`` of the way to the online network; all of it is an exact copy."""
        with torch.no_grad():
            if tau == 1:
                torch._foreach_copy_(self._own, self._online)
            else:
                torch._foreach_lerp_(self._own, self._online, tau)
            for name in self._statistics:
                self.network.get_buffer(name).copy_(self._source[0].get_buffer(name))
