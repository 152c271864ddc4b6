"""Entries of ``info`` as columns of floats, so that a reward can be worked out again later."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lit_rl.support.messages import UserError

NOT_GIVEN = np.finfo(np.float32).min
"""Fills the columns of an entry that a step left out."""
EVERY_KEY = "*"
"""Noted for a function that takes all the entries at once."""

Shapes = Mapping[str, list[int]]


def as_columns(info: Mapping[str, Any], shapes: Shapes, batch: tuple[int, ...]) -> np.ndarray:
    """[*batch, column]"""
    columns = []
    for key, shape in shapes.items():
        size, value = math.prod(shape), info.get(key)
        values = np.full((*batch, size), NOT_GIVEN) if value is None else np.asarray(value)
        if values.dtype.kind not in "biuf" or values.size != math.prod(batch) * size:
            raise UserError(
                f"her keeps info['{key}'] as {size} number(s) for each step, but it is {value!r}. "
                "Give it as numbers of one shape, from the first step on."
            )
        columns.append(values.astype(np.float32).reshape(*batch, size))
    return np.concatenate(columns, -1)


def from_columns(rows: np.ndarray, shapes: Shapes) -> Iterator[dict[str, Any]]:
    """The info of each row."""
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    entries = [
        (key, values.reshape(-1, *shape), (values != NOT_GIVEN).any(1))
        for (key, shape), values in zip(shapes.items(), np.split(rows, ends[:-1], 1), strict=True)
    ]
    for row in range(len(rows)):
        yield {key: values[row] for key, values, is_given in entries if is_given[row]}


class WatchedInfo(dict[str, Any]):
    """An info that notes in ``asked`` each key that is looked for, whether or not it is there."""

    def __init__(self, info: Mapping[str, Any], asked: dict[str, None]) -> None:
        super().__init__(info)
        self.asked = asked

    def __getitem__(self, key: str) -> Any:
        self.asked[key] = None
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self.asked[key] = None
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.asked[key] = None
        return super().get(key, default)

    def __iter__(self) -> Iterator[str]:
        return super().__iter__()  # without one of its own, dict(info) would go round ``keys``

    def keys(self) -> Any:
        self.asked[EVERY_KEY] = None
        return super().keys()

    def values(self) -> Any:
        self.asked[EVERY_KEY] = None
        return super().values()

    def items(self) -> Any:
        self.asked[EVERY_KEY] = None
        return super().items()
