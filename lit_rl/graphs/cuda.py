"""A function's kernels, recorded once and replayed as a CUDA graph."""

import gc
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.fx import GraphModule

from lit_rl.graphs.agreement import Function, undone
from lit_rl.graphs.fx import fx_graph, outside_autograd
from lit_rl.support.garbage import no_collecting

WARM_UP_RUNS = 3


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


def cuda_graphed(function: Function, inputs: Sequence[Tensor], state: Sequence[Tensor]) -> Function:
    graph, state = fx_graph(function, inputs, state), [tensor.detach() for tensor in state]
    fixed_inputs = [tensor.clone() for tensor in inputs]
    recording, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with outside_autograd(state[0]), undone(state):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side), _no_waiting():  # libraries make their workspaces here
            for _ in range(WARM_UP_RUNS):
                graph(*fixed_inputs, *state)
        torch.cuda.current_stream().wait_stream(side)
        gc.collect()  # freeing another CUDA graph during a recording is an error
        # On its own stream, since all graphs of one stream share a cuBLAS workspace.
        with no_collecting(), torch.cuda.graph(recording, stream=side):
            outputs = graph(*fixed_inputs, *state)

    # The recording reads the graph's constants, so the graph must live as long.
    def run(*new_inputs: Tensor, _graph: GraphModule = graph) -> Sequence[Tensor]:
        torch._foreach_copy_(fixed_inputs, list(new_inputs), non_blocking=True)
        recording.replay()
        return [output.clone() for output in outputs]  # the next replay writes over them

    return run
