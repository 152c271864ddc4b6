"""Calling a goal environment's ``compute_reward`` and ``compute_terminated``, without a trace."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv

from lit_rl.envs.state.layers import Layers, has_own, layers_of

REWARD, TERMINATED = "compute_reward", "compute_terminated"
MUTABLE = (np.ndarray, list, dict, set, deque)
MOST_COPIED = 1_000
"""Items of one attribute. A larger one is taken for a table that is only read."""
WRONG_KIND_OF_ARGUMENT = (ValueError, TypeError, IndexError, AttributeError)


class GoalMethods:
    """Those of an environment, or in a wrapped ``SyncVectorEnv`` of its first member."""

    def __init__(self, layers: Layers) -> None:
        inner = layers.all[-1]
        self.layers = layers.all + (
            layers_of(inner.envs[0]) if type(inner) is SyncVectorEnv else []
        )
        self.owners = {
            name: owner
            for name in (REWARD, TERMINATED)
            if (owner := _owner(self.layers, name)) is not None
        }

    def wrappers_around(self, name: str) -> list[str]:
        outside = self.layers[: list(map(id, self.layers)).index(id(self.owners[name]))]
        return [type(layer).__name__ for layer in outside]

    def objects(self, name: str) -> list[Any]:
        """What the method may reach first: the layers, and the object that it is bound to."""
        bound_to = getattr(getattr(self.owners[name], name), "__self__", None)
        return list({id(one): one for one in (*self.layers, bound_to) if one is not None}.values())

    def call(self, name: str, *columns: np.ndarray, one_by_one: bool) -> np.ndarray:
        """The method's result for each row of achieved goals, desired ones and infos.

        ``one_by_one`` is for where the infos matter: of an array of them, ``key in info`` and
        the like are false without an error.
        """
        method = getattr(self.owners[name], name)
        with _left_as_they_are(self.objects(name)):
            if one_by_one:
                with suppress(*WRONG_KIND_OF_ARGUMENT):  # it takes only batches
                    return _row_by_row(method, columns).reshape(len(columns[0]))
            return _for_each(method, *columns)


def _owner(layers: list[Any], name: str) -> Any:
    fallback = layers[-1] if hasattr(layers[-1], name) else None
    return next((layer for layer in layers if has_own(layer, name)), fallback)


@contextmanager
def _left_as_they_are(objects: Iterable[Any]) -> Iterator[None]:
    """Meanwhile they work on copies of their attributes. Some replace a goal that is reached."""
    originals = [(vars(one), dict(vars(one))) for one in objects if hasattr(one, "__dict__")]
    generators = []
    for attributes, original in originals:
        for name, value in original.items():
            if isinstance(value, np.random.Generator):
                generators.append((value.bit_generator, value.bit_generator.state))
            elif isinstance(value, MUTABLE) and _size(value) <= MOST_COPIED:
                attributes[name] = copy.copy(value)
    try:
        yield
    finally:
        for attributes, original in originals:
            attributes.clear()
            attributes.update(original)
        for generator, state in generators:
            generator.state = state


def _size(value: Any) -> int:
    return value.size if isinstance(value, np.ndarray) else len(value)


def _for_each(function: Callable[..., Any], *columns: np.ndarray) -> np.ndarray:
    """In one call if the function takes a batch."""
    count = len(columns[0])
    rows = np.arange(count)
    while len(rows) in columns[0].shape[1:]:  # else a goal's axis could pass for the batch's
        rows = np.append(rows, count - 1)
    with suppress(*WRONG_KIND_OF_ARGUMENT):
        values = np.asarray(function(*(column[rows] for column in columns)), np.float32)
        if values.shape == rows.shape and _agrees(function, values[-1], columns):
            return values[:count]
    return _row_by_row(function, columns)


def _row_by_row(function: Callable[..., Any], columns: Sequence[np.ndarray]) -> np.ndarray:
    values = [function(*row) for row in zip(*(one.copy() for one in columns), strict=True)]
    return np.array(values, np.float32).ravel()


def _agrees(function: Callable[..., Any], last: float, columns: Iterable[np.ndarray]) -> bool:
    """A function for one goal may take a batch, and mix its rows. Some take nothing else."""
    try:
        alone = float(np.float32(function(*(column[-1:].copy()[0] for column in columns))).item())
    except WRONG_KIND_OF_ARGUMENT:
        return True
    return bool(abs(alone - last) <= 1e-5 * abs(last))
