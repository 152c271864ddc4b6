"""Putting captured attributes back.

The data may come from a stranger's checkpoint, so it imports nothing and calls no constructor but
those of containers.
"""

import copy
import dataclasses
import enum
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Collection, Mapping
from functools import reduce
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from lit_rl.envs.state.attributes import COLLECTIONS, class_name, fields_of, is_same

MAPPINGS = {kind.__name__: kind for kind in (dict, Counter, OrderedDict, defaultdict)}
FACTORIES = {kind.__name__: kind for kind in (bool, int, float, list, set, dict, deque, Counter)}


class UnknownClass(Exception):
    """A value is of a class that cannot be found, or may not be made."""


def restore_attributes(
    owner: Any, captured: Mapping[str, Any], replaced: Collection[str] = ()
) -> list[str]:
    """Set the captured attributes, and return the names of any that could not be.

    Objects and dicts are changed in place, since others may share them. Those that are named in
    ``replaced`` had been swapped for others, so the ones that are there now stay as they are.
    """
    failed: list[str] = []
    filled: dict[int, tuple[Any, Any]] = {}
    for name, data in captured.items():
        try:
            _Restorer(type(owner), name not in replaced, filled).set(owner, name, data)
        except UnknownClass:
            failed.append(name)
    return failed


def drop_newer_attributes(value: Any, data: list[Any]) -> None:
    """From the objects in ``value``, delete the attributes that came after ``data`` was captured.

    Restoring leaves those alone, since they could be from a constructor that has been edited.
    """
    kind, content = data[:2]
    if kind == "object" and class_name(type(value)) == data[2]:
        for name, held in fields_of(value).items():
            if name in content:
                drop_newer_attributes(held, content[name])
            else:
                object.__delattr__(value, name)
    elif kind in ("list", "tuple") and isinstance(value, list | tuple):
        for item, own in zip(value, content, strict=False):
            drop_newer_attributes(item, own)
    elif kind == "dict" and isinstance(value, dict):
        for item, (_, own) in zip(value.values(), content, strict=False):
            drop_newer_attributes(item, own)


class _Restorer:
    """Of one attribute."""

    def __init__(
        self, owner_class: type, in_place: bool, filled: dict[int, tuple[Any, Any]]
    ) -> None:
        self.package, self.in_place = owner_class.__module__.partition(".")[0], in_place
        self.objects: list[Any] = []
        self.filled = filled
        """By id, each dict that has been restored so far, and the data that it got."""

    def set(self, owner: Any, name: str, data: list[Any]) -> None:
        if data[0] == "inert":
            return
        own = getattr(owner, "__dict__", {})
        if name not in own and data[0] == "enum":  # only its class is taken from the default
            current = getattr(type(owner), name, None)
        else:
            current = own.get(name) if hasattr(owner, "__dict__") else getattr(owner, name, None)
        if hasattr(owner, "__dict__") and name not in getattr(owner, "__slots__", ()):
            own[name] = self.value(current, data)
        else:
            object.__setattr__(owner, name, self.value(current, data))

    def value(self, current: Any, data: list[Any]) -> Any:
        kind, content, *details = data
        match kind:
            case "plain":
                return content
            case "array":
                return content.copy()
            case "scalar":
                return content[()]
            case "tensor":
                return content.to(getattr(current, "device", "cpu"), copy=True)
            case "path":
                return Path(content)
            case "generator" | "legacy generator" | "python generator" | "torch generator":
                return _generator(kind, current, content)
            case "enum":
                members = self._class(details[0], like=current, base=enum.Enum)
                return members[content] if isinstance(content, str) else members(content)
            case "named tuple":
                cls = self._class(details[0], like=current, base=tuple)
                return tuple.__new__(cls, self._items(current, content))
            case "dict" | "plain dict":
                return self._dict(current, content, kind == "plain dict", *details)
            case "object":
                return self._object(current, content, *details)
            case "same object":
                return self.objects[content]
            case "state_dict":
                if not isinstance(current, torch.nn.Module | torch.optim.Optimizer):
                    raise UnknownClass
                current.load_state_dict(self.value(None, content))
                return current
            case "inert":
                return current
        items = content if kind.startswith("plain ") else self._items(current, content)
        cls = COLLECTIONS[kind.removeprefix("plain ")]
        return deque(items, *details) if cls is deque else cls(items)

    def _items(self, current: Any, content: list[Any]) -> list[Any]:
        olds = iter(current if isinstance(current, list | tuple | deque) else ())
        return [self.value(next(olds, None), item) for item in content]

    def _dict(
        self, current: Any, content: Any, is_plain: bool, kind: str = "dict", factory: Any = None
    ) -> dict[Any, Any]:
        if not isinstance(current, dict):
            current = MAPPINGS.get(kind, dict)()
            if isinstance(current, defaultdict):
                current.default_factory = FACTORIES.get(factory)
        elif not self.in_place or self._has_got_other_data(current, content):
            current = copy.copy(current)
        self.filled[id(current)] = current, content
        if is_plain:
            pairs = list(zip(*content, strict=True))
        else:
            makes = getattr(current, "default_factory", None) or (lambda: None)
            pairs = []
            for key_data, item in content:
                key = self.value(None, key_data)
                pairs.append((key, self.value(current[key] if key in current else makes(), item)))
        current.clear()
        for key, value in pairs:  # a Counter's update would count the pairs
            current[key] = value
        made: dict[Any, Any] = current
        return made

    def _has_got_other_data(self, current: dict[Any, Any], content: Any) -> bool:
        """Whether two places that share this dict now held different ones when they were saved."""
        return id(current) in self.filled and not is_same(self.filled[id(current)][1], content)

    def _object(self, current: Any, attributes: dict[str, Any], name: str | None = None) -> Any:
        is_there = current is not None and name in (None, class_name(type(current)))
        if not is_there or any(current is one for one in self.objects):
            cls = self._class(name, like=current, base=object)
            current = SimpleNamespace() if cls is SimpleNamespace else object.__new__(cls)
        elif not self.in_place:
            current = copy.copy(current)
        self.objects.append(current)
        for attribute, data in attributes.items():
            self.set(current, attribute, data)
        return current

    def _class(self, name: str | None, like: Any, base: type) -> Any:
        """The class of this name: that of ``like``, or a record or one of the owner's package."""
        if class_name(type(like)) == name and isinstance(like, base):
            return type(like)
        module, _, path = str(name).partition(":")
        cls = reduce(_member, path.split("."), sys.modules.get(module))
        if not (isinstance(cls, type) and issubclass(cls, base)) or hasattr(cls, "__del__"):
            raise UnknownClass
        is_record = base is not object or dataclasses.is_dataclass(cls) or cls is SimpleNamespace
        if not (is_record or cls.__module__.partition(".")[0] == self.package):
            raise UnknownClass
        return cls


def _member(owner: Any, name: str) -> Any:
    """Unlike ``getattr``, this cannot make a module import another."""
    return getattr(owner, "__dict__", {}).get(name)


def _generator(kind: str, current: Any, state: Any) -> Any:
    match kind:
        case "generator":
            if not isinstance(current, np.random.Generator):
                current = np.random.default_rng()
            current.bit_generator.state = state
        case "legacy generator":
            (current := current or np.random.RandomState()).set_state(state)
        case "torch generator":
            (current := current or torch.Generator()).set_state(state)
        case _:
            (current := current or random.Random()).setstate(state)
    return current
