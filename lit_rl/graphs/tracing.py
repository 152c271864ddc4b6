"""An update, with its backward passes and optimizer steps, recorded as one graph of tensor ops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode

from lit_rl.support.seeding import globals_untouched


@contextmanager
def undone(state: Sequence[Tensor]) -> Iterator[None]:
    """Whatever runs inside leaves these tensors and the random generators as they were."""
    before = [tensor.detach().clone() for tensor in state]
    try:
        with globals_untouched():
            yield
    finally:
        with torch.no_grad():
            torch._foreach_copy_(list(state), before)


class NoHostCopies(TorchFunctionMode):
    """The tracer refuses ``item``, but would take the results of these for constants."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__):
            raise RuntimeError(f"it calls {func.__name__} on a tensor")
        return func(*args, **(kwargs or {}))


def trace(
    function: Callable[..., list[Tensor]],
    inputs: Sequence[Tensor],
    state: Sequence[Tensor],
    decompositions: dict[Any, Callable[..., Any]] | None = None,
) -> GraphModule:
    """A graph over ``(*inputs, *state)``, where ``state`` is all else that ``function`` uses.

    Raises if the function reads a tensor's value on the host, or if a shape depends on one.
    """

    def with_state(*tensors: Tensor) -> list[Tensor]:
        # The state is not passed on: the tracer knows those tensors wherever it meets them.
        return function(*tensors[: len(inputs)])

    with undone(state), NoHostCopies():
        graph: GraphModule = make_fx(with_state, decompositions)(*inputs, *state)
    for node in graph.graph.nodes:
        node.meta.clear()  # the tracer's stand-ins for tensors would clash with a compiler's own
    with FakeTensorMode(allow_non_fake_inputs=True) as without_values, outside_autograd(state[0]):
        graph(*(without_values.from_tensor(tensor.detach()) for tensor in (*inputs, *state)))
    return graph


@contextmanager
def outside_autograd(like: Tensor) -> Iterator[None]:
    """For running a graph, which already holds its gradients and casts."""
    with torch.no_grad(), torch.autocast(like.device.type, enabled=False):
        yield
