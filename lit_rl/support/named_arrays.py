"""An observation is one array, or a few by name. These treat both alike."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch

Array = TypeVar("Array")
Named: TypeAlias = Array | dict[str, Array]

VECTOR, MASK, INFO, STATE = "vector", "action_mask", "info", "state"
"""All but images: whatever is flattened, the allowed actions, a reward's inputs, a team's state."""
ABSENT, CUT_SHORT, ACTING = 0.0, 0.5, 1.0
"""The last column of a team member's vector. One that is cut short while others play on no
longer acts, but its value still bootstraps from where it was."""


def each(function: Callable[..., Any], *values: Any) -> Any:
    """Apply a function to the values' arrays, name by name."""
    if type(values[0]) is dict:
        return {name: function(*(value[name] for value in values)) for name in values[0]}
    return function(*values)


def stack(values: Sequence[Any]) -> Any:
    if type(values[0]) is dict:
        return {name: stack([value[name] for value in values]) for name in values[0]}
    return torch.stack(list(values)) if type(values[0]) is torch.Tensor else np.array(values)


def concatenate(values: Sequence[Any], axis: int = 0) -> Any:
    def join(*parts: Any) -> Any:
        return (torch.cat if type(parts[0]) is torch.Tensor else np.concatenate)(parts, axis)

    return values[0] if len(values) == 1 else each(join, *values)


def put(target: Any, index: Any, value: Any) -> None:
    """``target[index] = value``, name by name."""
    if type(target) is dict:
        for name, array in target.items():
            array[index] = value[name]
    else:
        target[index] = value


def arrays_of(value: Named[Array]) -> list[Array]:
    return list(value.values()) if isinstance(value, dict) else [value]


def equal(first: Any, second: Any) -> bool:
    return all(arrays_of(each(np.array_equal, first, second)))


def vector_of(obs: Any) -> Any:
    return obs[VECTOR] if type(obs) is dict else obs


def with_vector(obs: Any, vector: Any) -> Any:
    return {**obs, VECTOR: vector} if type(obs) is dict else vector


def mask_of(obs: Any) -> Any:
    return obs.get(MASK) if type(obs) is dict else None


def rows_in(value: Any) -> int:
    return len(arrays_of(value)[0])
