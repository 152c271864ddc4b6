"""The few operations that NumPy and torch spell differently.

With them, encoding and decoding are written once: for an environment's arrays, and for the tensors
that an export traces.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def library_of(array: Any) -> Any:
    return torch if type(array) is not np.ndarray and isinstance(array, Tensor) else np


def cast(array: Any, dtype: Any) -> Any:
    """To one of NumPy's types. An array is always copied."""
    if library_of(array) is np:
        return array.astype(dtype, order="C")
    return array.to(torch.from_numpy(np.empty(0, dtype)).dtype)


def constant(values: Any, like: Any) -> Any:
    return values if library_of(like) is np else torch.tensor(np.asarray(values))


def filled(shape: tuple[int, ...], value: Any, dtype: Any, like: Any) -> Any:
    if library_of(like) is np:
        return np.full(shape, value, dtype)
    return cast(torch.full(shape, value), dtype)
