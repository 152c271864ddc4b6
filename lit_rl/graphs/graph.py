"""A trace as plain data: torch operations on strided views of numbered buffers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor

CHECK = "_assert_async.default"
"""The operation by which a graph raises ``FloatingPointError``."""


class Unsupported(Exception):
    """Names an operation or a type that our graphs lack, though torch's own may have it."""

    def __str__(self) -> str:
        return f"it uses {self.args[0]}"


@dataclass(frozen=True, slots=True)
class View:
    """A tensor, as the place that it has in a buffer. All is counted in elements."""

    buffer: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0


class Call(NamedTuple):
    name: str
    """Of an aten operator, such as ``add.Tensor``."""
    args: Sequence[Any]
    kwargs: dict[str, Any]
    results: list[View | None]


class Draw(NamedTuple):
    """Random numbers, which are an input: ``method(*args)`` of a tensor would draw them."""

    method: str
    args: tuple[Any, ...]
    view: View


def operator_named(name: str) -> Any:
    return attrgetter(name)(torch.ops.aten)


def replaced(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """An operator's arguments, with each of this kind converted. It is quicker than a pytree."""
    if isinstance(value, kind):
        return convert(value)
    if isinstance(value, list | tuple):
        return [replaced(item, kind, convert) for item in value]
    if isinstance(value, dict):
        return {name: replaced(item, kind, convert) for name, item in value.items()}
    return value


def results_of(returned: Any) -> Sequence[Any]:
    return returned if isinstance(returned, list | tuple) else [returned]


@dataclass
class Graph:
    """Inputs, draws and outputs each fill a buffer of their own, and are its *ports*."""

    calls: list[Call]
    inputs: list[View]
    draws: list[Draw]
    outputs: list[View]
    state: list[int]
    """The buffers that last from run to run: weights, an optimizer's moments, constants."""
    written: set[int]
    """Those of the state that a run changes."""
    sizes: list[int]
    """Of each buffer."""

    @property
    def ports(self) -> list[View]:
        return [*self.inputs, *(draw.view for draw in self.draws), *self.outputs]

    def bind(self, ports: Sequence[Tensor], state: Sequence[Tensor]) -> Callable[[], None]:
        """A function that runs each row of the ports through torch, an operation at a time."""
        buffers = dict(zip(self.state, state, strict=True))

        def place(view: View) -> Tensor:
            if 0 in view.shape:
                return torch.empty(view.shape, dtype=view.dtype)
            if view.buffer not in buffers:
                buffers[view.buffer] = torch.empty(self.sizes[view.buffer], dtype=view.dtype)
            return buffers[view.buffer].as_strided(view.shape, view.strides, view.offset)

        steps: list[Any] = [
            (_function_for(call.name), *replaced(call[1:], View, place)) for call in self.calls
        ]
        # Each row goes through the same buffers: a product's rounding can depend on where it lies.
        pairs = [*zip(map(place, self.ports), (rows.unbind() for rows in ports), strict=True)]
        first_output = len(pairs) - len(self.outputs)
        given, made = pairs[:first_output], pairs[first_output:]

        def run() -> None:
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                for row in range(len(ports[0])):
                    for room, rows in given:
                        room.copy_(rows[row])
                    for function, args, kwargs, rooms in steps:
                        results = results_of(function(*args, **kwargs))
                        for room, result in zip(rooms, results, strict=False):
                            if room is not None:
                                room.copy_(result)
                    for room, rows in made:
                        rows[row].copy_(room)

        return run


def _function_for(name: str) -> Callable[..., Any]:
    return _check if name == CHECK else operator_named(name)


def _check(holds: Tensor) -> None:
    if not holds:
        raise FloatingPointError
