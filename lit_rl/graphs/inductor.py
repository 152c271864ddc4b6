"""Compiling with torch's Inductor, for graphs that our C lacks: convolutions, or bfloat16."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from lit_rl.graphs.agreement import Function, undone
from lit_rl.graphs.c.compiler import processor_kind
from lit_rl.graphs.fx import fx_graph, outside_autograd
from lit_rl.optim.adam import adam_in_plain_ops
from lit_rl.support.processes import stops_put_off

INDUCTOR_OPTIONS = {
    "cpp_wrapper": True,
    "fallback_random": True,  # draw from torch's generator, whose state checkpoints hold
    "compile_threads": 1,  # there is one file to compile, and a pool would outlive a kill
    "pattern_matcher": False,  # it would put a bias back into its product
    "size_asserts": False,  # a graph is chosen by its batch's size
}
aten = torch.ops.aten


EASIER_TO_MERGE: dict[Any, Callable[..., Any]] = {
    aten._foreach_norm.Scalar: lambda parts, ord=2, dtype=None: [
        torch.linalg.vector_norm(part, ord, dtype=dtype) for part in parts
    ],
    aten._fused_adam_.tensor_lr: adam_in_plain_ops,
}
"""Operations, and what a CPU's graph holds in their place."""


@contextmanager
def _cache_of_this_processor() -> Iterator[None]:
    """A folder inside Inductor's cache, which would hand one processor's code to another."""
    from torch._inductor.runtime.cache_dir_utils import cache_dir, temporary_cache_dir

    with temporary_cache_dir(os.path.join(cache_dir(), processor_kind())):
        yield


def compiled(eager: Function, inputs: Sequence[Tensor], state: Sequence[Tensor]) -> Function:
    from torch import _inductor  # takes seconds to import

    graph = fx_graph(eager, inputs, state, EASIER_TO_MERGE)
    state = [tensor.detach() for tensor in state]
    with outside_autograd(state[0]), undone(state), warnings.catch_warnings(), stops_put_off():
        warnings.simplefilter("ignore")  # about torch's own insides
        state = _drop_unused(graph, state)
        with _cache_of_this_processor():
            function = _inductor.standalone_compile(  # unlike compile, it caches all its stages
                graph,
                [*inputs, *state],
                dynamic_shapes="from_example_inputs",
                options={"config_patches": INDUCTOR_OPTIONS},
            )

    def run(*new_inputs: Tensor) -> Sequence[Tensor]:
        outputs: Sequence[Tensor] = function(*map(Tensor.contiguous, new_inputs), *state)
        return outputs

    return run


def _drop_unused(graph: GraphModule, state: Sequence[Tensor]) -> list[Tensor]:
    """Each argument of a compiled function costs about a microsecond."""
    nodes = graph.graph.find_nodes(op="placeholder")[-len(state) :]
    used = [tensor for node, tensor in zip(nodes, state, strict=True) if node.users]
    for node in nodes:
        if not node.users:
            graph.graph.erase_node(node)
    graph.recompile()
    return used
