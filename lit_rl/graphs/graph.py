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
        steps = [(_function_for(call.name), *call[1:]) for call in self.calls]
        given, first_output = self.ports, len(ports) - len(self.outputs)

        def run_row(row: int) -> None:
            buffers = dict(zip(self.state, state, strict=True))
            # Copies, since a product's rounding can depend on where its rows lie in memory.
            for view, rows in zip(given[:first_output], ports, strict=False):
                buffers[view.buffer] = rows[row].clone()

            def read(view: View) -> Tensor:
                if 0 in view.shape:
                    return torch.empty(view.shape, dtype=view.dtype)
                return buffers[view.buffer].as_strided(view.shape, view.strides, view.offset)

            for function, args, kwargs, results in steps:
                made = function(*replaced(args, View, read), **replaced(kwargs, View, read))
                for result, tensor in zip(results, results_of(made), strict=False):
                    if result is not None and 0 not in result.shape:
                        buffers[result.buffer] = tensor
            for view, rows in zip(self.outputs, ports[first_output:], strict=True):
                rows[row] = read(view)

        def run() -> None:
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                for row in range(len(ports[0])):
                    run_row(row)

        return run


def _function_for(name: str) -> Callable[..., Any]:
    return _check if name == CHECK else operator_named(name)


def _check(holds: Tensor) -> None:
    if not holds:
        raise FloatingPointError
