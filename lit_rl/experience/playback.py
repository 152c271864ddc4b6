"""A recording as a policy in NumPy, which for a few observations is several times as fast as torch.

Each value is [env, *its recorded shape]. Every environment has its own products and its own noise,
so its actions do not depend, even in the last bit, on which others share its process.
"""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from lit_rl.experience.recording import Operation, Recording, Slot
from lit_rl.support.named_arrays import each

VIEWS = {"view", "_unsafe_view", "squeeze", "unsqueeze", "clone", "detach", "alias", "expand"}
IN_NUMPY: dict[tuple[str, int], Callable[..., np.ndarray]] = {
    ("add.Tensor", 2): np.add,
    ("sub.Tensor", 2): np.subtract,
    ("mul.Tensor", 2): np.multiply,
    ("div.Tensor", 2): np.divide,
    ("tanh.default", 1): np.tanh,
    ("sigmoid.default", 1): lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    ("neg.default", 1): np.negative,
    ("log.default", 1): np.errstate(divide="ignore")(np.log),
    ("relu.default", 1): lambda x: np.maximum(x, 0),
    ("relu_.default", 1): lambda x: np.maximum(x, 0),
    ("clamp.default", 3): lambda x, low, high: np.minimum(np.maximum(x, low), high),
    ("addmm.default", 3): lambda bias, x, weight: x @ weight + bias,
    ("mm.default", 2): np.matmul,
    ("bmm.default", 2): np.matmul,
}
"""By name and number of arguments. Any other operation runs in torch, for each environment."""


def _axis(dim: int) -> int:
    return dim if dim < 0 else dim + 1


def _slice(x: np.ndarray, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return x[(*[slice(None)] * (_axis(dim) % x.ndim), slice(start, end, step))]


def _log_softmax(x: np.ndarray, dim: int, *_: Any) -> np.ndarray:
    shifted = x - x.max(_axis(dim), keepdims=True)
    logs: np.ndarray = shifted - np.log(np.exp(shifted).sum(_axis(dim), keepdims=True))
    return logs


ALONG_AXES: dict[str, Callable[..., np.ndarray]] = {
    "slice.Tensor": _slice,
    "_log_softmax.default": _log_softmax,
    "argmax.default": lambda x, dim: x.argmax(_axis(dim)),
    "index_select.default": lambda x, dim, index: x.take(index, _axis(dim)),
}
"""Where only the first argument differs between environments."""

DRAWS: dict[str, Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]] = {
    "normal": lambda generator, shape: generator.standard_normal(shape, np.float32),
    "uniform": lambda generator, shape: generator.random(shape, np.float32),
    "choose": lambda generator, shape: generator.gumbel(size=shape).astype(np.float32),
}


class Playback:
    """A policy for ``length`` steps, which keeps each draw of noise for ``noise_lasts`` of them."""

    def __init__(
        self,
        recording: Recording,
        generators: Sequence[np.random.Generator],
        length: int,
        noise_lasts: int,
    ) -> None:
        self.recording, self.generators, self.noise_lasts = recording, generators, noise_lasts
        self.draws, self.time = math.ceil(length / noise_lasts), 0
        self.values: list[Any] = [None] * recording.size
        self.program = [self._instruction(operation) for operation in recording.operations]

    def __call__(self, obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self.values
        for slots, given in zip(self.recording.inputs, (obs, memory), strict=True):
            each(self._put, slots, given)
        for function, sources, target in self.program:
            values[target] = function(*[values[source] for source in sources])
        self.time += 1
        action, memory = map(self._take, self.recording.outputs)
        return action, memory

    def _put(self, slot: Slot, rows: np.ndarray) -> None:
        self.values[slot.index] = rows[:, None]

    def _take(self, output: Slot | np.ndarray) -> np.ndarray:
        if isinstance(output, Slot):
            rows: np.ndarray = self.values[output.index][:, 0]
            return rows
        return output.repeat(len(self.generators), 0)

    def _instruction(self, operation: Operation) -> tuple[Callable[..., Any], list[int], int]:
        """A function, the indices of its arguments, and that of its result."""
        name, args, kwargs, (output, *_) = operation
        if name in DRAWS:
            return self._noisy(name, (*args, output)[0].shape), self._indices(args), output.index
        if (
            name.partition(".")[0] in VIEWS
            and name != "view.dtype"
            and _keeps_size(args[0], output)
        ):
            shape = (len(self.generators), *output.shape)
            return lambda x: x.reshape(shape), [args[0].index], output.index
        if (name, len(args)) in IN_NUMPY and not kwargs and all(_fits(x, output) for x in args):
            return IN_NUMPY[name, len(args)], self._indices(args), output.index
        varying = [one for one in tree_leaves(args) if isinstance(one, Slot)]
        is_plain = len(varying) == 1 and varying[0] is args[0] and not kwargs
        if name in ALONG_AXES and is_plain and (name != "argmax.default" or len(args) == 2):
            return ALONG_AXES[name], self._indices(args), output.index
        same_axes = all(len(one.shape) == len(output.shape) for one in varying)
        if name == "where.self" and same_axes and all(_fits(one, output) for one in args[1:]):
            return np.where, self._indices(args), output.index
        if name == "cat.default" and all(isinstance(x, Slot) and _fits(x, output) for x in args[0]):
            axis = _axis(args[1] if len(args) > 1 else 0)
            return lambda *parts: np.concatenate(parts, axis), self._indices(args[0]), output.index
        if name == "_to_copy.default" and output.is_float:
            return lambda x: x.astype(np.float32), [args[0].index], output.index
        return lambda: self._in_torch(operation), [], output.index

    def _indices(self, args: Sequence[Any]) -> list[int]:
        indices = []
        for value in args:
            if not isinstance(value, Slot):
                self.values.append(value)
            indices.append(value.index if isinstance(value, Slot) else len(self.values) - 1)
        return indices

    def _noisy(self, name: str, shape: tuple[int, ...]) -> Callable[..., np.ndarray]:
        noise = np.stack([DRAWS[name](one, (self.draws, *shape)) for one in self.generators], 1)

        def choose(logits: np.ndarray) -> np.ndarray:
            """The argmax of logits plus Gumbel noise is a sample of their softmax."""
            if np.isnan(logits).any():
                raise FloatingPointError
            chosen: np.ndarray = (logits + drawn()).argmax(-1, keepdims=True)
            return chosen

        def drawn() -> np.ndarray:
            rows: np.ndarray = noise[self.time // self.noise_lasts]
            return rows

        return choose if name == "choose" else drawn

    def _in_torch(self, operation: Operation) -> np.ndarray:
        function, results = attrgetter(operation.name)(torch.ops.aten), []
        for env in range(len(self.generators)):

            def own(value: Any, env: int = env) -> Any:
                if isinstance(value, Slot):
                    return torch.tensor(self.values[value.index][env])
                return torch.tensor(value) if isinstance(value, np.ndarray) else value

            args, kwargs = tree_map(own, (operation.args, operation.kwargs))
            results.append(tree_leaves(function(*args, **kwargs)))
        for slot, rows in zip(operation.outputs, zip(*results, strict=True), strict=True):
            self.values[slot.index] = torch.stack(rows).numpy()
        first: np.ndarray = self.values[operation.outputs[0].index]
        return first


def _keeps_size(source: Slot, output: Slot) -> bool:
    return math.prod(source.shape) == math.prod(output.shape)


def _fits(value: Any, output: Slot) -> bool:
    """Whether NumPy would broadcast and promote it as torch did."""
    if isinstance(value, Slot):
        return value.is_float and len(value.shape) == len(output.shape)
    return value.dtype == np.float32 if isinstance(value, np.ndarray) else value is not None
