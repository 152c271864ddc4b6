"""A function as torch's own kind of graph, which Inductor and CUDA take."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from lit_rl.graphs.agreement import Function, undone
from lit_rl.graphs.tracing import NoHostCopies


def fx_graph(
    function: Function,
    inputs: Sequence[Tensor],
    state: Sequence[Tensor],
    decompositions: dict[Any, Callable[..., Any]] | None = None,
) -> GraphModule:
    """A graph over ``(*inputs, *state)``, where ``state`` is all else that ``function`` uses.

    Raises if the function reads a tensor's value on the host, or if a shape depends on one.
    """

    def with_state(*tensors: Tensor) -> Sequence[Tensor]:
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
