"""A policy as portable C99: one source file and its header, with no allocation."""

import ctypes
import math
import re
import tempfile
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lit_rl.experiments.export.check import example_inputs
from lit_rl.experiments.export.module import NEXT_STATE, STATE, WholePolicy
from lit_rl.experiments.export.written import Export, Port
from lit_rl.graphs.c import compiler
from lit_rl.graphs.c.formulas import C_TYPES
from lit_rl.graphs.c.rewrites import rewrite_with_convolutions
from lit_rl.graphs.c.source import PRELUDE, Source, scratch_of
from lit_rl.graphs.graph import Graph, View
from lit_rl.graphs.tracing import trace
from lit_rl.support.messages import UserError, first_line

HEADER = """\
/* A policy that lit_rl exported. Compile its .c file with your program, and link libm. */
#ifndef {guard}
#define {guard}

#include <stdint.h>

{sizes}

#ifdef __cplusplus
extern "C"
#endif
/* One step. Arrays are in row-major order.{state}
   It returns 0, or 1 if an index was out of range. If an input is NaN or infinite, it returns 2
   and writes nothing. Only one thread may call it at a time. */
{signature};

#endif
"""
ABOUT_STATE = "\n   Set state to zeros at the start of an episode. Each call brings it up to date."


class Parameter(NamedTuple):
    port: str
    name: str
    view: View
    is_const: bool

    @property
    def size(self) -> int:
        return math.prod(self.view.shape)


def as_c(policy: WholePolicy, out: Path) -> Export:
    if compiler.find_compiler() is None:
        raise UserError(f"export checks the C file by running it, but {compiler.why_none()}")
    try:
        graph, state, source = _lowered(policy)
    except Exception as error:
        raise UserError(
            f"{type(policy.model).__name__}'s policy cannot be written as C: {first_line(error)}. "
            "Keep act to common torch operations on tensors, or export it as ONNX."
        ) from error
    prefix = _identifier(out.stem if re.match("[A-Za-z]", out.stem) else f"policy_{out.stem}")
    parameters = _parameters(policy, graph, source)
    declared = (
        f"{'const ' * one.is_const}{C_TYPES[one.view.dtype]} {one.name}[{one.size}]"
        for one in parameters
    )
    signature = f"int {prefix}_act({', '.join(declared)})"
    constants = dict(zip(graph.state, state, strict=True)) | source.numbers
    constants = {buffer: values for buffer, values in constants.items() if buffer in source.buffers}
    code = _code(graph, source, constants, signature, parameters)
    header = HEADER.format(
        guard=f"{prefix.upper()}_H_INCLUDED",
        sizes="\n".join(
            f"#define {prefix.upper()}_{one.name.upper()}_SIZE {one.size}" for one in parameters
        ),
        state=ABOUT_STATE * any(one.port == STATE for one in parameters),
        signature=signature,
    )
    fixed = sum(values.nbytes for values in constants.values())
    scratch = sum(dtype.itemsize * size for dtype, size in source.scratch.items())
    ports = [
        Port(one.name, C_TYPES[one.view.dtype], one.view.shape[1:], one.port) for one in parameters
    ]
    return Export(
        files={out: code.encode(), out.with_suffix(".h"): header.encode()},
        run=_compiled(code, f"{prefix}_act", parameters),
        how_it_ran="Compiled,",
        inputs=[port for port in ports if port.source not in policy.action_names],
        outputs=[port for port in ports if port.source in policy.action_names],
        remark=f"Call {prefix}_act. Its constants take {fixed / 1000:,.1f} kB, and it works in "
        f"{scratch / 1000:,.1f} kB of static memory.",
    )


def _lowered(policy: WholePolicy) -> tuple[Graph, list[Tensor], Source]:
    """Memory that serves exploration alone, such as an episode's head, is left out."""
    example = list(
        map(torch.from_numpy, example_inputs(policy, 1, np.random.default_rng(0)).values())
    )

    def lower(outputs: int | None) -> tuple[Graph, list[Tensor], Source]:
        with torch.no_grad():
            graph, state = trace(
                lambda *x: policy(*x)[:outputs], example, rewrite_with_convolutions
            )
        if graph.draws or graph.written:
            raise RuntimeError("it draws random numbers, or changes one of the model's tensors")
        return graph, state, Source(graph, portable=True)

    graph, _, source = of_actions = lower(len(policy.action_names))
    remembers = STATE in policy.input_names and graph.inputs[-1].buffer in source.buffers
    return lower(None) if remembers else of_actions


def _identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", text)


def _parameters(policy: WholePolicy, graph: Graph, source: Source) -> list[Parameter]:
    inputs = dict(zip(policy.input_names, graph.inputs, strict=True))
    if len(graph.outputs) == len(policy.action_names):
        inputs.pop(STATE, None)
    found: dict[str, Parameter] = {}
    for port, view in [*inputs.items(), *zip(policy.action_names, graph.outputs, strict=False)]:
        name = _identifier(port)
        while name.upper() in found:  # two keys may differ only in what C does not allow
            name += "_"
        found[name.upper()] = Parameter(port, name, view, port in inputs and port != STATE)
    return list(found.values())


def _code(
    graph: Graph,
    source: Source,
    constants: dict[int, Tensor],
    signature: str,
    parameters: Sequence[Parameter],
) -> str:
    arrays = [_array(buffer, values) for buffer, values in constants.items()]
    arrays += [f"static {C_TYPES[t]} {scratch_of(t)}[{n}];" for t, n in source.scratch.items()]
    body, ending = ["int fault = 0;"], []
    for one in parameters:
        alias = f"{'const ' * one.is_const}{C_TYPES[one.view.dtype]} *b{one.view.buffer}"
        body.append(
            f"{alias} = {one.name};" if one.view.buffer in source.buffers else f"(void){one.name};"
        )
        if one.is_const and one.view.dtype.is_floating_point:
            body.append(f"for (long i = 0; i < {one.size}; i++)")
            body.append(f"  if (!isfinite({one.name}[i])) return 2;")
        if one.port == STATE:
            arrays.append(f"static float {(after := f'b{graph.outputs[-1].buffer}')}[{one.size}];")
            ending = [f"for (long i = 0; i < {one.size}; i++) {one.name}[i] = {after}[i];"]
    steps = "\n  ".join([*body, *source.calls, *ending, "return fault;"])
    function = f"{signature};\n{signature} {{\n  {steps}\n}}\n"
    title = "/* A policy that lit_rl exported. Its header says how to call it. */"
    return "\n".join([title, PRELUDE, *arrays, "", source.functions, function])


def _array(buffer: int, values: Tensor) -> str:
    numbers = textwrap.fill(", ".join(_literal(x, values.dtype) for x in values.tolist()), 100)
    return f"static const {C_TYPES[values.dtype]} b{buffer}[{len(values)}] = {{\n{numbers}\n}};"


def _literal(value: float, dtype: torch.dtype) -> str:
    if not dtype.is_floating_point:
        return "INT64_MIN" if value == -(2**63) else str(int(value))
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "-" * (value < 0) + "INFINITY"
    return f"{value:.8e}f" if dtype == torch.float32 else repr(value)


def _compiled(
    code: str, name: str, parameters: Sequence[Parameter]
) -> Callable[..., dict[str, Any]]:
    """The file as a function over batches, for its check."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            path = compiler.shared_library(code, ["-std=c99", "-O1"], Path(folder))
        except compiler.CompilerFailed as error:
            raise UserError(
                f"The C file does not compile, so nothing was written: {error}"
            ) from None
        function = getattr(ctypes.CDLL(str(path)), name)

    def run(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        rows, arrays = len(next(iter(inputs.values()))), {}
        for one in parameters:
            room = torch.zeros(rows, *one.view.shape[1:], dtype=one.view.dtype).numpy()
            room[...] = inputs.get(one.port, 0)
            arrays[NEXT_STATE if one.port == STATE else one.port] = room
        for row in range(rows):
            function(*(ctypes.c_void_p(array[row:].ctypes.data) for array in arrays.values()))
        return {port: array for port, array in arrays.items() if port not in inputs}

    return run
