"""Settings as lists, mappings, numbers and text, which YAML, JSON and a checkpoint all hold.

Any other kind of value becomes a mapping that names its kind, such as ``{__tuple__: [3, 0]}``.
"""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from lit_rl.support.messages import UserError, first_line

TUPLE, PATH, PAIRS = "__tuple__", "__path__", "__pairs__"
ARRAY, SCALAR, TENSOR = "__array__", "__scalar__", "__tensor__"
MARKS = frozenset({TUPLE, PATH, PAIRS, ARRAY, SCALAR, TENSOR})
SCALARS = (type(None), bool, int, float, str)


def to_stored(value: Any) -> Any:
    """The stored form of what ``arguments.as_plain_data`` returns."""
    if isinstance(value, Mapping):
        if all(type(key) in SCALARS and key not in MARKS for key in value):
            return {key: to_stored(item) for key, item in value.items()}
        return {PAIRS: [[to_stored(key), to_stored(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [to_stored(item) for item in value]
        return items if isinstance(value, list) else {TUPLE: items}
    if isinstance(value, PurePath):
        return {PATH: str(value)}
    if isinstance(value, np.ndarray | np.generic):
        mark = ARRAY if isinstance(value, np.ndarray) else SCALAR
        return _numbers(mark, value, "str" if value.dtype.kind == "U" else value.dtype.name)
    if hasattr(value, "detach"):
        return _numbers(TENSOR, value, str(value.dtype).removeprefix("torch."))
    return value


def _numbers(mark: str, array: Any, dtype: str) -> dict[str, Any]:
    lost_shape = {"shape": list(array.shape)} if 0 in array.shape else {}
    return {mark: array.tolist(), "dtype": dtype, **lost_shape}


def from_stored(value: Any) -> Any:
    """The value as it was given. Nothing is imported or called on a stored name's word."""
    if isinstance(value, list):
        return [from_stored(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    if MARKS.isdisjoint(value):
        return {key: from_stored(item) for key, item in value.items()}
    try:
        return _from_marked(dict(value))
    except UserError:
        raise
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        mark = min(MARKS.intersection(value))
        raise UserError(f"A setting's {mark} cannot be read: {first_line(error)}.") from None


def _from_marked(value: dict[Any, Any]) -> Any:
    match list(value.items()):
        case [(mark, list(items))] if mark == TUPLE:
            return tuple(map(from_stored, items))
        case [(mark, list(pairs))] if mark == PAIRS:
            return {from_stored(key): from_stored(item) for key, item in pairs}
        case [(mark, str(text))] if mark == PATH:
            return Path(text)
    dtype, shape = value.pop("dtype", None), value.pop("shape", None)
    (mark, items), *others = value.items()
    if others or mark not in (ARRAY, SCALAR, TENSOR) or not isinstance(dtype, str):
        raise ValueError(
            f"write {{{TUPLE}: [1, 2]}}, {{{PATH}: a/b}}, {{{PAIRS}: [[key, value]]}} or "
            f"{{{ARRAY}: [1, 2], dtype: float32}}"
        )
    if mark == TENSOR:
        import torch  # reading a report's settings must not wait for it

        tensor = torch.tensor(items, dtype=vars(torch).get(dtype, dtype))
        return tensor.reshape(shape or tensor.shape)
    if dtype != "str" and np.dtype(dtype).kind not in "biuf":  # U999999999 would allocate that much
        raise ValueError(f"the dtype {dtype} is not bool, str or a real number's")
    array = np.array(items, dtype)
    return array[()] if mark == SCALAR else array.reshape(shape or array.shape)


def simplified(value: Any) -> Any:
    """A value, not its stored form, with lists for tuples and arrays and with text for paths."""
    if isinstance(value, Mapping):
        keys = (key.item() if isinstance(key, np.generic) else key for key in value)
        return {
            key if type(key) in SCALARS else str(key): simplified(item)
            for key, item in zip(keys, value.values(), strict=True)
        }
    if isinstance(value, list | tuple):
        return [simplified(item) for item in value]
    if isinstance(value, PurePath):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value


def unmarked(stored: Any) -> Any:
    """A stored form as formats 1 and 2 held it: lists for tuples and arrays, text for paths."""
    if isinstance(stored, list):
        return [unmarked(item) for item in stored]
    if not isinstance(stored, Mapping):
        return stored
    if TENSOR in stored:
        return stored[TENSOR]
    if MARKS.isdisjoint(stored):
        return {key: unmarked(item) for key, item in stored.items()}
    return simplified(from_stored(stored))
