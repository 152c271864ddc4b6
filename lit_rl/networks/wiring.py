"""Noticing that a network's layers or parameters were swapped, as ``prune`` swaps a weight."""

import operator
from typing import Any

from torch import nn


class Wiring:
    """The layers and parameters that some networks consist of now, whatever their values."""

    def __init__(self, *networks: nn.Module) -> None:
        modules = [module for network in networks for module in network.modules()]
        tables: list[Any] = [table for one in modules for table in (one._parameters, one._modules)]
        self._tables = [table for table in tables for _ in table]
        self._names = [name for table in tables for name in table]
        self._parts = list(map(dict.get, self._tables, self._names))

    def has_changed(self) -> bool:
        """Whether one was replaced or removed. It is asked at every step, so it has no loop."""
        return any(map(operator.is_not, map(dict.get, self._tables, self._names), self._parts))
