"""Writing a checkpoint's deterministic policy as one ONNX file."""

import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lit_rl.algorithms.base import Algorithm
from lit_rl.experiments.export.check import example_inputs, largest_difference
from lit_rl.experiments.export.module import NEXT_STATE, PRESENT, STATE, WholePolicy
from lit_rl.experiments.export.normalization import normalization_of
from lit_rl.support.files import atomic_write
from lit_rl.support.messages import UserError, first_line, import_extra

OPSET = 18  # the oldest that torch writes without converting
TRACED_BATCH = 7  # a size of 1 would be taken for a constant
FATAL_ONLY = 4


def refuse_name(checkpoint: Path, out: Path) -> None:
    """Refuse an ``out`` that is no name for an ONNX file."""
    if out.is_dir():
        raise UserError(f"--out {out} is a folder. Name a file, such as {out / 'policy.onnx'}.")
    if out.suffix == ".ckpt" or out.resolve() == checkpoint.resolve():
        raise UserError(f"--out {out} names a checkpoint. Choose another, such as policy.onnx.")
    if out.suffix.lower() != ".onnx":
        raise UserError(
            f"--out {out} does not end in .onnx, and export writes only ONNX. "
            f"Name it {out.with_suffix('.onnx')}."
        )


def export_policy(model: Any, checkpoint: Mapping[str, Any], path: Path, out: Path) -> str:
    """Write the file once it has passed its check, and return a description of it.

    ``model`` was loaded from ``checkpoint``, which lies at ``path``.
    """
    if not isinstance(model, Algorithm):
        raise UserError(
            f"{path} holds a {type(model).__name__}, which has no policy. "
            "Name the checkpoint of an algorithm."
        )
    _, _, runtime = (
        import_extra(module, "export", "export") for module in ("onnx", "onnxscript", "onnxruntime")
    )
    policy = WholePolicy(model, normalization_of(model, checkpoint)).eval().requires_grad_(False)
    try:
        with _quiet():
            onnx_model = _convert(policy)
        content = onnx_model.SerializeToString()
        options = runtime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = FATAL_ONLY, 1
        session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # neither library has one base class for its errors
        raise UserError(
            f"{type(model).__name__}'s policy cannot be written as ONNX: {_root_cause(error)}\n"
            "Keep act to torch operations that work for any batch size, without NumPy, .item() "
            "or an if on a tensor's value."
        ) from error
    difference = largest_difference(policy, session)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(out) as file:
            file.write(content)
    except OSError as error:
        raise UserError(f"{out} cannot be written: {error.strerror}. Change --out.") from error
    reference = "NormalizeObservation and then predict" if policy.normalization else "predict"
    return "\n".join(
        [
            f"Wrote {out} ({len(content) / 1000:,.0f} kB). "
            f"In onnxruntime it matches {reference} to {difference:.1e}.",
            *_what_is_left_out(policy),
            *_describe(policy, onnx_model.graph),
        ]
    )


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


def _what_is_left_out(policy: WholePolicy) -> Iterator[str]:
    """Sentences on the wrappers that an observation must pass before it enters the file."""
    arguments = policy.model.hparams
    entries = arguments.get("env_wrappers") or []
    paths = [entry["class_path"] if isinstance(entry, dict) else entry for entry in entries]
    if policy.normalization is not None:
        inside = ", ".join(policy.normalization.inside)
        yield (
            "It holds NormalizeObservation's statistics, so give it observations that are not "
            "normalised" + (f", as they are after {inside}." if inside else ".")
        )
        if inside or len(paths) > 1 or arguments.get("env") is None:
            yield "No other wrapper is in the file. Its actions are for the wrapped environment."
    elif paths:
        yield (
            f"Its inputs are the observations after env_wrappers ({', '.join(paths)}), which are "
            "not in the file. Its actions are for the wrapped environment."
        )
    elif arguments.get("env") is None:
        yield "Its inputs are the observations after any wrappers that the env function applies."
    elif getattr(policy.model.spaces, "frame_stack", 1) > 1:
        yield "Its inputs are stacks of preprocessed frames. The preprocessing is not in the file."


def _describe(policy: WholePolicy, graph: Any) -> Iterator[str]:
    from onnx.helper import tensor_dtype_to_np_dtype

    hints = {
        PRESENT: f"true for the agents in play: {', '.join(policy.model.spaces.agents)}",
        STATE: f"zeros at the start of an episode, then the last {NEXT_STATE}",
    }
    width = max(len(value.name) for value in (*graph.input, *graph.output))
    for title, values in (("Inputs:", graph.input), ("Outputs:", graph.output)):
        yield title
        for value in values:
            tensor = value.type.tensor_type
            dtype = tensor_dtype_to_np_dtype(tensor.elem_type)
            shape = ", ".join(str(size.dim_param or size.dim_value) for size in tensor.shape.dim)
            hint = hints.get(value.name, "")
            yield f"  {value.name:<{width}}  {dtype} [{shape}]  {hint}".rstrip()
