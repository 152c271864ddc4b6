"""Two ways to run a traced graph fast: compiled to C++, or replayed as a CUDA graph."""

import gc
import hashlib
import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from lit_rl.graphs.tracing import outside_autograd, undone
from lit_rl.optim.adam import ADAM_IN_PLAIN_OPS
from lit_rl.support.messages import UserError
from lit_rl.support.processes import stops_put_off

Runner = Callable[..., Sequence[Tensor]]
"""From a graph's inputs, without its state, to its outputs."""

WARM_UP_RUNS = 3
INDUCTOR_OPTIONS = {
    "cpp_wrapper": True,
    "fallback_random": True,  # draw from torch's generator, whose state checkpoints hold
    "compile_threads": 1,  # there is one file to compile, and a pool would outlive a kill
    "pattern_matcher": False,  # it would put a bias back into its product
    "size_asserts": False,  # a graph is chosen by its batch's size
}
aten = torch.ops.aten


def _product_plus_bias(
    bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1
) -> Any:
    """The library first copies a bias to every row. Added afterwards, it joins the activation."""
    if a.dtype != torch.float32 or (beta, alpha) != (1, 1):  # bfloat16 would be rounded twice
        return NotImplemented
    return (a.mm(b) if a.dim() == 2 else a.bmm(b)) + bias


EASIER_TO_MERGE: dict[Any, Callable[..., Any]] = {
    aten.addmm.default: _product_plus_bias,
    aten.baddbmm.default: _product_plus_bias,
    aten._foreach_norm.Scalar: lambda parts, ord=2, dtype=None: [
        torch.linalg.vector_norm(part, ord, dtype=dtype) for part in parts
    ],
    **ADAM_IN_PLAIN_OPS,
}
"""Operations, and what a CPU's graph holds in their place."""


def missing_compiler() -> str | None:
    """Its name, unless it is there."""
    usual = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    return None if shutil.which(compiler := os.environ.get("CXX", usual)) else compiler


def require_compiler() -> None:
    if compiler := missing_compiler():
        raise UserError(
            f"compile needs a C++ compiler on a CPU, and {compiler} was not found. Install it, "
            "name another in the CXX environment variable, or set compile to false."
        )


def processor_kind() -> str:
    """A name that two processors share only if they run the same machine code."""
    # All the instruction sets count, and not just the vectors: the compiler gets -march=native.
    features = sorted(name for name, has in torch.cpu.get_capabilities().items() if has is True)
    vectors = torch.backends.cpu.get_cpu_capability()  # which ATEN_CPU_CAPABILITY can lower
    return f"{vectors.lower()}-{hashlib.sha256(repr(features).encode()).hexdigest()[:12]}"


@contextmanager
def _cache_of_this_processor() -> Iterator[None]:
    """A folder inside Inductor's cache, which would hand one processor's code to another."""
    from torch._inductor.runtime.cache_dir_utils import cache_dir, temporary_cache_dir

    with temporary_cache_dir(os.path.join(cache_dir(), processor_kind())):
        yield


def compiled(graph: GraphModule, inputs: Sequence[Tensor], state: Sequence[Tensor]) -> Runner:
    from torch import _inductor  # takes seconds to import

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
        outputs: Sequence[Tensor] = function(*new_inputs, *state)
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


@contextmanager
def _no_waiting() -> Iterator[None]:
    """A wait for the host is refused here, since a recording that fails spoils the generator."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)


@contextmanager
def _no_collecting() -> Iterator[None]:
    """Freeing another CUDA graph during a recording is an error, so garbage goes before it."""
    was_enabled = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def cuda_graphed(graph: GraphModule, inputs: Sequence[Tensor], state: Sequence[Tensor]) -> Runner:
    fixed_inputs = [tensor.clone() for tensor in inputs]
    recording, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with outside_autograd(state[0]), undone(state):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side), _no_waiting():  # libraries make their workspaces here
            for _ in range(WARM_UP_RUNS):
                graph(*fixed_inputs, *state)
        torch.cuda.current_stream().wait_stream(side)
        # On its own stream, since all graphs of one stream share a cuBLAS workspace.
        with _no_collecting(), torch.cuda.graph(recording, stream=side):
            outputs = graph(*fixed_inputs, *state)

    # The recording reads the graph's constants, so the graph must live as long.
    def run(*new_inputs: Tensor, _graph: GraphModule = graph) -> Sequence[Tensor]:
        torch._foreach_copy_(fixed_inputs, list(new_inputs), non_blocking=True)
        recording.replay()
        return [output.clone() for output in outputs]  # the next replay writes over them

    return run
