"""A whole graph as C: a function for each kernel, and one that calls them in order."""

from collections import Counter
from collections.abc import Collection
from typing import cast

import torch

from lit_rl.graphs.c.formulas import C_TYPES
from lit_rl.graphs.c.fusion import Kernel, fused, needed
from lit_rl.graphs.c.loops import lookup_code, loop_code
from lit_rl.graphs.c.scratch import places_in_scratch
from lit_rl.graphs.c.steps import Lookup, Loop, Lowering, Product
from lit_rl.graphs.graph import Graph, View

PRELUDE = """\
#include <math.h>
#include <stdint.h>

/* Unlike fmax and fmin, these pass a NaN on. */
#define LARGER(a, b) ((((a) > (b)) | ((a) != (a))) ? (a) : (b))
#define SMALLER(a, b) ((((a) < (b)) | ((a) != (a))) ? (a) : (b))
"""


class Source:
    """``calls`` are statements that run the graph, by the functions in ``functions``.

    They expect an ``int fault``, an array ``b<number>`` for each of ``buffers`` and ``numbers``,
    and ``scratch_<type>`` for each of ``scratch``. Unless it is to be ``portable`` C99, the code
    also needs ``products.h`` and an ``int threads``.
    """

    def __init__(self, graph: Graph, portable: bool) -> None:
        lowering, self._is_portable = Lowering(graph, has_products=not portable), portable
        self.numbers = lowering.numbers
        kept = {*graph.written, *(view.buffer for view in graph.outputs)}
        kernels = fused(needed(lowering.steps, kept))
        given = {*graph.state, *self.numbers, *(view.buffer for view in graph.ports)}
        used = [{view.buffer: view.dtype for view in _views_of(kernel)} for kernel in kernels]
        self.buffers = {b: dtype for one in used for b, dtype in one.items() if b in given}
        """The type of each given buffer that the code uses."""
        uses = Counter(buffer for one in used for buffer in one)
        self._stored = given | {buffer for buffer, count in uses.items() if count > 1}
        self._stored |= {buffer for kernel in kernels for buffer in _in_memory(kernel)}
        temporary = [
            {b: one[b] for b in one if b in self._stored and b not in given} for one in used
        ]
        self._places, self.scratch = places_in_scratch(temporary, graph.sizes)
        self._names: dict[str, str] = {}
        self.calls = [self._call(kernel) for kernel in kernels]
        self.functions = "\n".join(code.replace("$", name) for code, name in self._names.items())

    def _address(self, view: View) -> str:
        if view.buffer in self._places:
            return f"{scratch_of(view.dtype)} + {self._places[view.buffer] + view.offset}"
        return f"b{view.buffer} + {view.offset}"

    def _call(self, kernel: Kernel) -> str:
        """Kernels that differ only in where their buffers lie share a function."""
        step = kernel[0]
        if isinstance(step, Product):
            (a, b), views = step.operands, (*step.operands, step.target)
            matrices = (f"(matrices){{{self._address(v)}, {str(v.strides)[1:-1]}}}" for v in views)
            return f"product({str((*a.shape, b.shape[-1]))[1:-1]}, {', '.join(matrices)}, threads);"
        written = {one.target.buffer for one in kernel}
        arrays: dict[View | int, View] = {}

        def pointer(view: View) -> tuple[str, int]:
            # Only one restrict pointer may reach what is written.
            key = view.buffer if view.buffer in written else view
            first = arrays.setdefault(key, view)
            return f"a{list(arrays).index(key)}", view.offset - first.offset

        if isinstance(step, Lookup):
            body = ["int fault = 0;", *lookup_code(step, pointer), "return fault;"]
        else:
            body = loop_code(cast(list[Loop], kernel), pointer, self._stored, not self._is_portable)
        name = self._function(body, list(arrays.values()), written, isinstance(step, Lookup))
        call = f"{name}({', '.join(map(self._address, arrays.values()))});"
        return f"fault |= {call}" if isinstance(step, Lookup) else call

    def _function(
        self, body: list[str], arrays: list[View], written: Collection[int], may_fail: bool
    ) -> str:
        parameters = ", ".join(
            f"{'const ' * (view.buffer not in written)}{C_TYPES[view.dtype]} *restrict a{index}"
            for index, view in enumerate(arrays)
        )
        # Inlined, they would take the compiler several times as long.
        kind = "static" if self._is_portable else "static __attribute__((noinline))"
        head = f"{kind} {'int' if may_fail else 'void'} $({parameters or 'void'}) {{"
        code = "\n".join([head, *(f"  {line}" for line in body), "}\n"])
        return self._names.setdefault(code, f"kernel{len(self._names)}")


def scratch_of(dtype: torch.dtype) -> str:
    return f"scratch_{str(dtype).removeprefix('torch.')}"


def _views_of(kernel: Kernel) -> list[View]:
    return [view for step in kernel for view in (step.target, *step.operands)]


def _in_memory(kernel: Kernel) -> set[int]:
    """The buffers that a kernel cannot keep in variables, even if no other kernel uses them."""
    made, found = set(), set()
    for step in kernel:
        found |= {view.buffer for view in step.operands if view not in made}
        made.add(step.target)
        if not isinstance(step, Loop) or step.fold:
            found.add(step.target.buffer)
    return found
