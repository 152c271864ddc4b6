"""Copying a network whose layers may have hooks."""

import copy
from typing import Any, TypeVar

from torch import Tensor, nn

from lit_rl.networks.hooks import hooks_of

Network = TypeVar("Network", bound=nn.Module)


def copy_of(network: Network, stand_ins: dict[int, Any] | None = None) -> Network:
    """A deep copy that shares the hooks' functions. ``stand_ins`` replace objects, by their ids."""
    memo: dict[int, Any] = {}
    for module in network.modules():
        memo |= {id(hook): hook for table in hooks_of(module) for hook in table.values()}
        for value in vars(module).values():
            # deepcopy refuses a weight that a hook has worked out, as weight_norm's does.
            if isinstance(value, Tensor) and not value.is_leaf:
                memo[id(value)] = value.detach().clone()
    return copy.deepcopy(network, memo | (stand_ins or {}))
