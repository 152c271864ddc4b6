"""States as data that a weights-only load accepts."""

from typing import Any

import numpy as np
import torch

from lit_rl.support.messages import UserError

_ARRAY = "__ndarray__"
_PLAIN = (type(None), bool, int, float, str, bytes, bytearray, set)


def pack(state: Any) -> Any:
    """Replace NumPy's types, which a weights-only load refuses."""
    if isinstance(state, np.ndarray):
        return {_ARRAY: torch.from_numpy(state.copy())}
    if isinstance(state, np.generic):
        return state.item()
    if not isinstance(state, dict | list | tuple | torch.Tensor) and type(state) not in _PLAIN:
        raise UserError(
            f"A state_dict holds a {type(state).__name__}, which a checkpoint could not load "
            "again. Return numbers, strings, arrays, lists and dicts."
        )
    return _map_items(pack, state)


def unpack(state: Any) -> Any:
    if isinstance(state, dict) and _ARRAY in state:
        return state[_ARRAY].numpy()
    return _map_items(unpack, state)


def _map_items(function: Any, state: Any) -> Any:
    if isinstance(state, dict):
        return {key: function(item) for key, item in state.items()}
    if isinstance(state, list | tuple):
        items = [function(item) for item in state]
        return items if isinstance(state, list) else tuple(items)
    return state
