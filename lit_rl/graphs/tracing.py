"""Running a function once, and noting its tensor operations, backward passes included.

A tensor is known by the memory that it lies in, so taking a view is no operation, and whatever
the function reads without being given it is the graph's state.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from lit_rl.graphs.graph import CHECK, Call, Draw, Graph, Unsupported, View, replaced, results_of
from lit_rl.graphs.noise import AS_FILLS, FILLS
from lit_rl.support.seeding import globals_untouched

Rewrite = Callable[[Any, Sequence[Any], dict[str, Any]], Any]
"""Given an operator and its arguments, it does the same by others, or returns NotImplemented."""

UNDECLARED_VIEWS = {
    "_unsafe_view.default",
    "unsafe_split.Tensor",
    "unsafe_split_with_sizes.default",
}
NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def trace(
    function: Callable[..., Sequence[Tensor]],
    examples: Sequence[Tensor],
    rewrite: Rewrite = lambda *_: NotImplemented,
) -> tuple[Graph, list[Tensor]]:
    """The graph, and its state as flat tensors that share the memory of the function's own.

    It leaves no change behind. It raises if the function reads a tensor's value on the host, or
    if a shape depends on one.
    """
    tracer, inputs = _Tracer(rewrite), [_dense_copy(tensor.detach()) for tensor in examples]
    given = [tracer.view_of(tensor, is_new=True) for tensor in inputs]
    try:
        with globals_untouched(), NoHostCopies(), tracer:
            outputs = [_dense_copy(tensor.detach()) for tensor in function(*inputs)]
    finally:
        for buffer, values in tracer.before.items():
            tracer.buffers[buffer].copy_(values)
    made, state = [tracer.view_of(tensor) for tensor in outputs], list(tracer.before)
    sizes, written = [len(flat) for flat in tracer.buffers], tracer.written.intersection(state)
    graph = Graph(tracer.calls, given, tracer.draws, made, state, written, sizes)
    return graph, [tracer.buffers[buffer] for buffer in state]


def _dense_copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class NoHostCopies(TorchFunctionMode):
    """A tracer sees ``item``, but would take the results of these for constants."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__):
            raise RuntimeError(f"it calls {func.__name__} on a tensor")
        return func(*args, **(kwargs or {}))


class _Tracer(TorchDispatchMode):
    def __init__(self, rewrite: Rewrite) -> None:
        super().__init__()
        self.rewrite = rewrite
        self.calls: list[Call] = []
        self.draws: list[Draw] = []
        self.buffers: list[Tensor] = []  # kept alive, so that no address is used again
        self.before: dict[int, Tensor] = {}
        """The state's values when the trace began."""
        self.written: set[int] = set()
        self._by_address: dict[int, int] = {}

    def view_of(self, tensor: Tensor, is_new: bool = False) -> View:
        storage = tensor.untyped_storage()
        if (buffer := self._by_address.get(storage.data_ptr())) is None:
            buffer = len(self.buffers)
            self.buffers.append(flat := torch.empty(0, dtype=tensor.dtype).set_(storage))
            if len(flat):
                self._by_address[storage.data_ptr()] = buffer
                self.before |= {} if is_new else {buffer: flat.clone()}
        if tensor.dtype != self.buffers[buffer].dtype:
            raise Unsupported("a tensor's bytes as another type")
        layout = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        return View(buffer, tensor.dtype, *layout)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.__name__
        if func.namespace == "profiler":
            return func(*args, **kwargs)
        if func.namespace != "aten":
            raise Unsupported(func)
        with self:
            if (result := self._by_others(func, args, kwargs)) is not NotImplemented:
                return result
        if func.is_view or name in UNDECLARED_VIEWS or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if torch.Tag.nondeterministic_seeded in func.tags:
            return self._draw(func, args, kwargs)
        if NEEDS_VALUES.intersection(func.tags) and not _indexes_by_number(name, args):
            raise RuntimeError(f"it needs a tensor's value, for {name}")
        given, named = replaced(args, Tensor, self.view_of), replaced(kwargs, Tensor, self.view_of)
        bound = dict(zip((one.name for one in func._schema.arguments), given, strict=False)) | named
        for one in func._schema.arguments:
            if one.alias_info and one.alias_info.is_write:
                replaced(bound.get(one.name), View, lambda view: self.written.add(view.buffer))
        result = None if name == CHECK else func(*args, **kwargs)  # it is for the graph's runs
        made = [one if one is None else self.view_of(one, True) for one in results_of(result)]
        self.calls.append(Call(name, given, named, made))
        return result

    def _by_others(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func.__name__ == "lift_fresh.default":  # a literal, which each run must find as it was
            return args[0].clone()
        if func.__name__ in AS_FILLS and not kwargs.get("generator"):
            return AS_FILLS[func.__name__](*args, **kwargs)
        result = self.rewrite(func, args, kwargs)
        return func.decompose(*args, **kwargs) if result is NotImplemented else result

    def _draw(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
        method = func.overloadpacket.__name__
        are_numbers = all(isinstance(one, int | float) for one in args[1:])
        if method not in FILLS or kwargs or not are_numbers:
            raise Unsupported(func.__name__)
        noise = func(torch.empty(args[0].shape, dtype=args[0].dtype), *args[1:])
        self.draws.append(Draw(method, tuple(args[1:]), self.view_of(noise, is_new=True)))
        with self:
            filled: Tensor = args[0].copy_(noise)
        return filled


def _indexes_by_number(name: str, args: Any) -> bool:
    """Only indexing by a mask gives a shape that depends on values."""
    masks = (torch.bool, torch.uint8)
    return name == "index.Tensor" and all(one is None or one.dtype not in masks for one in args[1])
