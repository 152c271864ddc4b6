"""The few operations that NumPy and torch spell differently.

With them, encoding and decoding are written once: for an environment's arrays, for a simulator's
tensors, and for those that an export traces.
"""

from typing import Any

import numpy as np
import torch

from lit_rl.support.devices import library_of, send


def torch_type(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def cast(array: Any, dtype: Any) -> Any:
    """To one of NumPy's types. An array is always copied."""
    if library_of(array) is np:
        return array.astype(dtype, order="C")
    return array.to(torch_type(dtype))


def constant(values: Any, like: Any) -> Any:
    return values if library_of(like) is np else send(torch.tensor(np.asarray(values)), like.device)


def filled(shape: tuple[int, ...], value: Any, dtype: Any, like: Any) -> Any:
    if library_of(like) is np:
        return np.full(shape, value, dtype)
    return torch.full(shape, value, dtype=torch_type(dtype), device=like.device)
