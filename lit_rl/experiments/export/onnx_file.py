"""A policy as one ONNX file."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lit_rl.experiments.export.check import example_inputs
from lit_rl.experiments.export.module import STATE, WholePolicy
from lit_rl.experiments.export.written import Export, Port
from lit_rl.support.messages import UserError, first_line, import_extra

OPSET = 18  # the oldest that torch writes without converting
TRACED_BATCH = 7  # a size of 1 would be taken for a constant
FATAL_ONLY = 4


def as_onnx(policy: WholePolicy, out: Path) -> Export:
    _, _, runtime = (
        import_extra(module, "export", "export") for module in ("onnx", "onnxscript", "onnxruntime")
    )
    try:
        with _quiet():
            onnx_model = _convert(policy)
        content = onnx_model.SerializeToString()
        options = runtime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = FATAL_ONLY, 1
        session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # neither library has one base class for its errors
        raise UserError(
            f"{type(policy.model).__name__}'s policy cannot be written as ONNX: "
            f"{_root_cause(error)}\n"
            "Keep act to torch operations that work for any batch size, without NumPy, .item() "
            "or an if on a tensor's value."
        ) from error
    inputs, outputs = (
        list(map(_port, some)) for some in (onnx_model.graph.input, onnx_model.graph.output)
    )

    def run(given: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        names = [port.name for port in outputs]
        results = session.run(names, {port.name: given[port.name] for port in inputs})
        return dict(zip(names, results, strict=True))

    return Export({out: content}, run, "In onnxruntime", inputs, outputs)


def _convert(policy: WholePolicy) -> Any:
    import onnx

    examples = example_inputs(policy, TRACED_BATCH, np.random.default_rng(0))
    batch = torch.export.Dim("batch")
    # Traced here, since torch.onnx would try slower ways after a failure, and bury the cause.
    traced = torch.export.export(
        policy,
        tuple(map(torch.from_numpy, examples.values())),
        dynamic_shapes=(tuple({0: batch} for _ in examples),),
        strict=False,
    )
    program = torch.onnx.export(
        traced,
        input_names=policy.input_names,
        output_names=policy.output_names,
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    program.rename_axes({str(program.model.graph.inputs[0].shape[0]): "batch"})  # type: ignore[index]
    model = program.model_proto
    actions = policy.action_names
    if STATE in policy.input_names and STATE not in _sources(model.graph, actions):
        # Memory that serves exploration alone, such as an episode's head, is not worth carrying.
        inputs = [name for name in policy.input_names if name != STATE]
        model = onnx.utils.Extractor(model).extract_model(inputs, actions)
    for part in (model.graph, *model.graph.node):
        del part.metadata_props[:]  # stack traces, with the paths of the exporting machine
    return model


def _sources(graph: Any, outputs: list[str]) -> set[str]:
    """The values that these outputs are computed from. Nodes are in topological order."""
    needed = set(outputs)
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            for branch in (entry.g for entry in node.attribute if entry.HasField("g")):
                needed |= _sources(branch, [output.name for output in branch.output])
    return needed


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter remarks on its own deprecations, and prints half a graph when it fails."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def _root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return first_line(error)


def _port(value: Any) -> Port:
    from onnx.helper import tensor_dtype_to_np_dtype

    tensor = value.type.tensor_type
    shape = [size.dim_param or size.dim_value for size in tensor.shape.dim]
    return Port(value.name, str(tensor_dtype_to_np_dtype(tensor.elem_type)), shape, value.name)
