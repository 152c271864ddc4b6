"""Acting code, recorded as the tensor operations that lead from one observation to its action.

Whatever follows from the weights alone is worked out now and kept as a constant, so a recording
is plain data. It takes about a millisecond, and is made anew for each rollout.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from lit_rl.graphs.tracing import NoHostCopies

NOISE = {"randn": "normal", "randn_like": "normal", "rand": "uniform", "rand_like": "uniform"}
NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Slot:
    """A value that differs between environments."""

    def __init__(self, index: int, like: Tensor) -> None:
        self.index, self.shape, self.is_float = (
            index,
            tuple(like.shape),
            like.dtype == torch.float32,
        )


class Operation(NamedTuple):
    name: str
    """An aten operator such as ``add.Tensor``, or normal, uniform or choose."""
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: list[Slot]


class Recording(NamedTuple):
    inputs: Any
    operations: list[Operation]
    outputs: Any
    size: int
    """The number of slots."""


def record(function: Callable[..., Any], *inputs: Any) -> Recording:
    """Raises if the function reads a value on the host, or does what a copy could not repeat."""
    recorder = _Recorder()
    slots = tree_map_only(Tensor, recorder.new_slot, inputs)
    with torch.no_grad(), NoHostCopies(), recorder:
        results = function(*inputs)
    outputs = tree_map(recorder.argument, results)
    needed = set(_slots_in(outputs))
    operations: list[Operation] = []
    for operation in reversed(recorder.operations):
        if needed.intersection(operation.outputs):
            needed.update(_slots_in((operation.args, operation.kwargs)))
            operations.insert(0, operation)
    return Recording(slots, operations, outputs, len(recorder.tensors))


def _slots_in(values: Any) -> list[Slot]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Slot)]


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.tensors: list[Tensor] = []  # kept alive, so that no id or address is used again
        self.slots: dict[int, Slot] = {}
        self.storages: set[int] = set()

    def new_slot(self, tensor: Tensor) -> Slot:
        self.slots[id(tensor)] = slot = Slot(len(self.tensors), tensor)
        self.tensors.append(tensor)
        self.storages.add(_storage(tensor) or -1)
        return slot

    def varies(self, value: Any) -> bool:
        if isinstance(value, Tensor) and id(value) not in self.slots:
            if _storage(value) in self.storages:
                raise RuntimeError("it reads a tensor that was changed through a view")
            return False
        return isinstance(value, Tensor)

    def argument(self, value: Any) -> Any:
        if self.varies(value):
            return self.slots[id(value)]
        if isinstance(value, Tensor):
            return np.array(value.detach().numpy(), order="C")
        return value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.__name__
        if torch.Tag.nondeterministic_seeded in func.tags:
            return self._draw(func, args, kwargs)
        in_place = func._schema.is_mutable
        if in_place and ("out" in kwargs or not self.varies(args[0])):
            raise RuntimeError(f"it changes a tensor in place, by {name}")
        if not any(map(self.varies, tree_leaves((args, kwargs)))):
            return func(*args, **kwargs)
        if NEEDS_VALUES.intersection(func.tags):
            raise RuntimeError(f"it needs a tensor's value, for {name}")
        given, named = tree_map(self.argument, (args, kwargs))
        result = func(*args, **kwargs)
        for tensor in self.tensors if in_place else ():
            if _storage(tensor) == _storage(args[0]):
                self.slots.pop(id(tensor), None)
        outputs = [self.new_slot(tensor) for tensor in tree_leaves(result)]
        self.operations.append(Operation(name, given, named, outputs))
        return result

    def _draw(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
        """Nothing is drawn now, so recording leaves the generators as they were."""
        name, sources = func.overloadpacket.__name__, []
        if name == "multinomial" and args[1] == 1 and self.varies(args[0]):
            result = args[0].new_zeros((*args[0].shape[:-1], 1), dtype=torch.int64)
            name, sources = "choose", [self._logits_of(self.slots[id(args[0])])]
        elif name in NOISE:
            shape = args[0].shape if name.endswith("like") else args[0]
            name, result = NOISE[name], torch.full(shape, 0.5)
        else:
            raise RuntimeError(f"it draws by {name}, and not by randn, rand or multinomial")
        self.operations.append(Operation(name, tuple(sources), {}, [self.new_slot(result)]))
        return result

    def _logits_of(self, probabilities: Slot) -> Slot:
        """Up to a constant. Where they were the start, that spares a softmax at every step."""
        made_by = {slot: one for one in self.operations for slot in one.outputs}
        if (last := made_by.get(probabilities)) and last.name == "exp.default":
            logits: Slot = last.args[0]
            if (last := made_by.get(logits)) and last.name == "_log_softmax.default":
                logits = last.args[0] if last.args[1] in (-1, len(logits.shape) - 1) else logits
            return logits
        logits = self.new_slot(torch.zeros(probabilities.shape))
        self.operations.append(Operation("log.default", (probabilities,), {}, [logits]))
        return logits
