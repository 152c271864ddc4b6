"""A graph as machine code."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_rl.graphs.agreement import Function, agree
from lit_rl.graphs.c.compiler import CompilerFailed, shared_library
from lit_rl.graphs.c.formulas import C_TYPES
from lit_rl.graphs.c.source import PRELUDE, Source, scratch_of
from lit_rl.graphs.c.steps import NOT_FINITE
from lit_rl.graphs.graph import Draw, Graph, View
from lit_rl.graphs.runner import Runner

ENTRY = """
#ifdef _WIN32
__declspec(dllexport)
#endif
int run(void **given, int rows, int threads) {{
  int fault = 0;
  for (long row = 0; row < rows; row++) {{
    {}
  }}
  return fault;
}}
"""


class Disagreement(Exception):
    pass


@dataclass
class Library:
    path: Path
    inputs: list[View]
    draws: list[Draw]
    outputs: list[View]
    numbers: list[np.ndarray]
    scratch: dict[torch.dtype, int]
    threads: int

    def bind(self, ports: Sequence[Tensor], state: Sequence[Tensor]) -> Callable[[], None]:
        """A function that runs each row of the ports. Other threads run meanwhile."""
        scratch = [torch.zeros(size, dtype=dtype) for dtype, size in self.scratch.items()]
        held = [*ports, *state, *map(torch.from_numpy, self.numbers), *scratch]
        addresses = (ctypes.c_void_p * len(held))(*map(Tensor.data_ptr, held))
        function, rows, threads = ctypes.CDLL(str(self.path)).run, len(ports[0]), self.threads

        def run(_alive: Any = held) -> None:
            if fault := function(addresses, rows, threads):
                raise FloatingPointError if fault & NOT_FINITE else IndexError("index out of range")

        return run


def code_of(graph: Graph) -> tuple[str, Source]:
    """A C file whose ``run`` takes the addresses of the ports, state, numbers and scratch."""
    source, lines = Source(graph, portable=False), []
    given = [*(view.buffer for view in graph.ports), *graph.state, *source.numbers]
    for index, buffer in enumerate(given):
        if buffer in source.buffers:
            kind = C_TYPES[source.buffers[buffer]]
            row = f" + row * {graph.sizes[buffer]}" if index < len(graph.ports) else ""
            lines.append(f"{kind} *b{buffer} = ({kind} *)given[{index}]{row};")
    for index, dtype in enumerate(source.scratch, len(given)):
        lines.append(f"{C_TYPES[dtype]} *{scratch_of(dtype)} = given[{index}];")
    has_products = any(call.startswith("product") for call in source.calls)
    names = ["functions.h", *["products.h"] * has_products]
    headers = [files(__package__).joinpath(name).read_text() for name in names]
    entry = ENTRY.format("\n    ".join([*lines, *source.calls]))
    return "\n".join([PRELUDE, *headers, source.functions, entry]), source


def compiled(graph: Graph, threads: int = 1) -> Library:
    """Raises ``Unsupported`` or ``CompilerFailed``. The graph must be traced with ``rewrite``."""
    code, source = code_of(graph)
    try:
        path = shared_library(code, ["-fopenmp"] * (threads > 1))
    except CompilerFailed:
        if threads == 1:
            raise
        path = shared_library(code)  # not every compiler has threads, and the results are the same
    numbers = [values.numpy() for values in source.numbers.values()]
    ports = graph.inputs, graph.draws, graph.outputs
    return Library(path, *ports, numbers, source.scratch, threads)


def checked_library(
    graph: Graph,
    state: Sequence[Tensor],
    eager: Function,
    inputs: Sequence[Tensor],
    threads: int = 1,
) -> Library:
    """Compiled, and held to the function that the graph was traced from."""
    library = compiled(graph, threads)
    if not agree(eager, Runner(library, state), inputs, state):
        raise Disagreement("the C code does not agree with torch, which is a fault of lit_rl's")
    return library
