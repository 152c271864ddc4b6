"""An object's attributes as plain data, for environments and wrappers without a ``state_dict``.

A value becomes a list that starts with the name of its kind. ``restoring`` is the way back.
"""

import enum
import inspect
import logging
import math
import random
import sys
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec

DEEPEST = 32
PLAIN_ITEMS_IN_A_UNIT, BYTES_IN_A_UNIT = 16, 2_000
"""A unit of cost is about the time that it takes to capture one value on its own."""
PLAIN = frozenset((type(None), bool, int, float, str, bytes))
COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
WITHOUT_STATE = (gym.Space, EnvSpec, ModuleType, type, partial, logging.Logger, np.dtype, range)


@dataclass
class Capture:
    """Some attributes of one object."""

    attributes: dict[str, Any] = field(default_factory=dict)
    incomplete: list[str] = field(default_factory=list)
    """Those that hold something which Python cannot look into, such as a file or a simulator."""
    cost: float = 0.0


def capture_attributes(
    owner: Any,
    but: Collection[str] = (),
    *,
    beside: Iterable[Any] = (),
    enters_envs: bool = False,
    most_cost: float = math.inf,
) -> Capture:
    """Capture all attributes ``but`` some.

    A reference to one of the objects ``beside`` it is not followed, nor one to any environment
    without ``enters_envs``. An attribute that costs more than ``most_cost`` is incomplete.
    """
    capture, around = Capture(), frozenset(map(id, (owner, *beside)))
    for name, value in fields_of(owner).items():
        if name not in but:
            walk = _Walk(enters_envs, most_cost)
            capture.attributes[name] = walk.capture(value, around, 0)
            capture.incomplete += [name] * (not walk.is_whole)
            capture.cost += walk.cost
    return capture


def is_same(first: Any, second: Any) -> bool:
    """Whether two captured values are equal."""
    if isinstance(first, np.ndarray | torch.Tensor):
        return type(first) is type(second) and np.array_equal(first, second)
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(is_same(first[k], second[k]) for k in first)
    if isinstance(first, list) and isinstance(second, list):
        if first[:1] and isinstance(first[0], str) and first[0].startswith("plain"):
            return first[0] == second[0] and first == second
        return len(first) == len(second) and all(map(is_same, first, second))
    return type(first) is type(second) and bool(first == second)


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def fields_of(thing: Any) -> dict[str, Any]:
    """Its own attributes, whether in a ``__dict__`` or in slots."""
    state = object.__getstate__(thing)
    parts = state if isinstance(state, tuple) else (state,)
    return {name: value for part in parts if part for name, value in part.items()}


def _are_plain(values: Collection[Any]) -> bool:
    """Without a loop in Python, so that a large table is quick."""
    kinds = set(map(type, values))
    return kinds <= PLAIN or (kinds == {tuple} and _are_plain([*chain.from_iterable(values)]))


def _is_written_in_python(value: Any) -> bool:
    """The standard library's objects mostly stand for something outside, such as a thread."""
    is_standard = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    return isinstance(value, SimpleNamespace) or (
        type(value).__new__ is object.__new__ and not is_standard
    )


class _Walk:
    """The capture of one attribute."""

    def __init__(self, enters_envs: bool, most_cost: float) -> None:
        self.enters_envs, self.most_cost = enters_envs, most_cost
        self.cost, self.is_whole = 0.0, True
        self.objects: dict[int, int] = {}
        """By id, the order in which they were met."""

    def capture(self, value: Any, around: frozenset[int], depth: int) -> list[Any]:
        """``around`` holds the ids of what the value lies in."""
        self.cost += 1
        if type(value) in PLAIN:
            return ["plain", value]
        if id(value) in self.objects:
            return ["same object", self.objects[id(value)]]
        if isinstance(value, WITHOUT_STATE) or inspect.isroutine(value) or id(value) in around:
            return ["inert", None]
        if isinstance(value, np.ndarray | torch.Tensor):
            self.cost += value.nbytes / BYTES_IN_A_UNIT
        elif isinstance(value, dict | list | tuple | set | frozenset | deque):
            self.cost += len(value) / PLAIN_ITEMS_IN_A_UNIT
        if self.cost <= self.most_cost and depth <= DEEPEST:
            inner = partial(self.capture, around=around | {id(value)}, depth=depth + 1)
            if data := _single(value) or _container(value, inner) or self._object(value, inner):
                return data
        self.is_whole = False
        return ["inert", None]

    def _object(self, value: Any, inner: Any) -> list[Any] | None:
        if isinstance(value, torch.nn.Module | torch.optim.Optimizer):
            return ["state_dict", inner(value.state_dict())]
        if not _is_written_in_python(value) or (
            isinstance(value, gym.Env) and not self.enters_envs
        ):
            return None
        self.objects[id(value)] = len(self.objects)
        attributes = {name: inner(item) for name, item in fields_of(value).items()}
        return ["object", attributes, class_name(type(value))]


def _single(value: Any) -> list[Any] | None:
    match value:
        case enum.Enum():
            member = value.value if isinstance(value, enum.Flag) else value.name
            return ["enum", member, class_name(type(value))]
        case np.ndarray() | np.generic() if value.dtype.kind in "biufc":
            return ["array" if isinstance(value, np.ndarray) else "scalar", np.array(value)]
        case torch.Tensor():
            return ["tensor", value.detach().to("cpu", copy=True)]
        case np.random.Generator():
            return ["generator", value.bit_generator.state]
        case np.random.RandomState():
            return ["legacy generator", value.get_state(legacy=False)]
        case torch.Generator():
            return ["torch generator", value.get_state()]
        case random.Random():
            with suppress(NotImplementedError):  # the system's has no state
                return ["python generator", value.getstate()]
        case Path():
            return ["path", str(value)]
    return None


def _container(value: Any, inner: Any) -> list[Any] | None:
    if isinstance(value, dict):
        factory = value.default_factory if isinstance(value, defaultdict) else None
        names = type(value).__name__, getattr(factory, "__name__", None)
        if _are_plain(value.keys()) and _are_plain(value.values()):
            return ["plain dict", [[*value], [*value.values()]], *names]
        return ["dict", [[inner(key), inner(item)] for key, item in value.items()], *names]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return ["named tuple", [inner(item) for item in value], class_name(type(value))]
    if type(value) in COLLECTIONS.values():
        kind, longest = type(value).__name__, getattr(value, "maxlen", None)
        if _are_plain(value):
            return [f"plain {kind}", list(value), longest]
        return [kind, [inner(item) for item in value], longest]
    return None
