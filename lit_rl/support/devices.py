"""Moving data between the host and a device, and treating arrays and tensors alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_rl.support.named_arrays import each


def send(values: np.ndarray | Tensor, device: Any) -> Tensor:
    """Without waiting for the GPU's earlier work. CUDA reads unpinned memory before it returns."""
    return torch.as_tensor(values).to(device, non_blocking=device.type == "cuda")


def on_host(values: Any) -> Any:
    """A tensor as an array, name by name. Anything else stays as it is."""
    return each(lambda one: one.numpy(force=True) if isinstance(one, Tensor) else one, values)


def device_in(given: Any) -> torch.device | None:
    """That of a user's observation, if its first part is a tensor."""
    if isinstance(given, Mapping | list | tuple):
        return device_in(next(iter(given.values() if isinstance(given, Mapping) else given), None))
    return given.device if isinstance(given, Tensor) else None


def arrays_in(given: Any) -> Any:
    """A user's nested values, with arrays for their tensors."""
    if isinstance(given, Mapping):
        return {key: arrays_in(one) for key, one in given.items()}
    return type(given)(map(arrays_in, given)) if type(given) in (list, tuple) else on_host(given)


def library_of(array: Any) -> Any:
    return torch if type(array) is not np.ndarray and isinstance(array, Tensor) else np


def where(chosen: Any, these: Any, others: Any) -> Any:
    """Whole rows of the first where ``chosen``, and else of the second, name by name."""

    def pick(own: Any, other: Any) -> Any:
        rows = chosen.reshape(*chosen.shape, *[1] * (other.ndim - chosen.ndim))
        return library_of(chosen).where(rows, own, other)

    return each(pick, these, others)
