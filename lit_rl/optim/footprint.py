"""How much memory tensor code takes, found by running it on tensors that have only shapes."""

import weakref
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lit_rl.networks.copying import Network, copy_of
from lit_rl.networks.hooks import hooks_of


class Footprint(TorchDispatchMode):
    """Counts the bytes of the tensors that are made inside it, for as long as they live."""

    def __init__(self) -> None:
        super().__init__()
        self.now = self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        convolves = func is torch.ops.aten.convolution.default
        if convolves and args[0].is_contiguous(memory_format=torch.channels_last):
            # As on a real device, where that spares a copy afterwards.
            result = result.contiguous(memory_format=torch.channels_last)
        given = _storages_in((args, kwargs))
        for key, storage in _storages_in(result).items():
            if key not in given:  # else it is a view, or was changed in place
                self.now += storage.nbytes()
                weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self.now)
        return result

    def _free(self, size: int) -> None:
        self.now -= size


def _storages_in(values: Any) -> dict[int, torch.UntypedStorage]:
    storages = [one.untyped_storage() for one in tree_leaves(values) if isinstance(one, Tensor)]
    return {id(storage): storage for storage in storages}


def meta_copy(network: Network, shared: Iterable[object] = ()) -> Network:
    """A copy on the meta device, without hooks. The ``shared`` objects are not copied."""
    stand_ins: dict[int, Any] = {id(one): one for one in shared}
    for module in network.modules():
        stand_ins |= {id(table): OrderedDict() for table in hooks_of(module)}
        for value in (*vars(module).values(), *module.buffers(recurse=False)):
            if isinstance(value, Tensor):
                stand_ins[id(value)] = torch.empty_like(value, device="meta")
    for weight in network.parameters():
        blank = torch.empty_like(weight, device="meta")
        stand_ins[id(weight)] = nn.Parameter(blank, weight.requires_grad)
    return copy_of(network, stand_ins).to("meta")
