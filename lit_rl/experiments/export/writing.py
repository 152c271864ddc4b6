"""Writing a checkpoint's deterministic policy, once it has passed its check."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lit_rl.algorithms.base import Algorithm
from lit_rl.experiments.export.c_file import as_c
from lit_rl.experiments.export.check import largest_difference
from lit_rl.experiments.export.module import NEXT_STATE, PRESENT, STATE, WholePolicy
from lit_rl.experiments.export.normalization import normalization_of
from lit_rl.experiments.export.one_agent import OneAgent
from lit_rl.experiments.export.onnx_file import as_onnx
from lit_rl.experiments.export.written import Export
from lit_rl.support.files import atomic_write
from lit_rl.support.messages import UserError

FORMATS = {".onnx": as_onnx, ".c": as_c}
OUR_MARK = b"/* A policy that lit_rl exported."


def refuse_name(checkpoint: Path, out: Path) -> None:
    """Refuse an ``out`` that names no format, or whose C files would replace someone's own."""
    if out.is_dir():
        raise UserError(f"--out {out} is a folder. Name a file, such as {out / 'policy.onnx'}.")
    if out.suffix == ".ckpt" or out.resolve() == checkpoint.resolve():
        raise UserError(f"--out {out} names a checkpoint. Choose another, such as policy.onnx.")
    if out.suffix.lower() not in FORMATS:
        raise UserError(
            f"--out {out} does not end in .onnx or .c, and export writes only ONNX and C. "
            f"Name it {out.with_suffix('.onnx')}."
        )
    for path in (out, out.with_suffix(".h")) if out.suffix.lower() == ".c" else ():
        if path.exists() and not (path.is_file() and path.read_bytes().startswith(OUR_MARK)):
            raise UserError(f"{path} is there, and is not an export. Move it, or change --out.")


def export_policy(
    model: Any, checkpoint: Mapping[str, Any], path: Path, out: Path, agent: str | None = None
) -> str:
    """Write the files, and return a description of them.

    ``model`` was loaded from ``checkpoint``, which lies at ``path``.
    """
    if not isinstance(model, Algorithm):
        raise UserError(
            f"{path} holds a {type(model).__name__}, which has no policy. "
            "Name the checkpoint of an algorithm."
        )
    acting: Any = model if agent is None else OneAgent(model, agent)
    policy = WholePolicy(acting, normalization_of(model, checkpoint)).eval().requires_grad_(False)
    export = FORMATS[out.suffix.lower()](policy, out)
    difference = largest_difference(policy, export.run)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        for name, content in export.files.items():
            with atomic_write(name) as file:
                file.write(content)
    except OSError as error:
        raise UserError(f"{out} cannot be written: {error.strerror}. Change --out.") from error
    reference = "NormalizeObservation and then predict" if policy.normalization else "predict"
    size = sum(map(len, export.files.values()))
    summary = (
        f"Wrote {' and '.join(map(str, export.files))} ({size / 1000:,.0f} kB). "
        f"{export.how_it_ran} it matches {reference} to {difference:.1e}."
    )
    lines = summary, export.remark, *_what_is_left_out(policy), *_describe(policy, export)
    return "\n".join(filter(None, lines))


def _what_is_left_out(policy: WholePolicy) -> Iterator[str]:
    """Sentences on the wrappers that an observation must pass before it enters the file."""
    arguments = policy.model.hparams
    if hasattr(policy.model, "act_alone"):
        yield "It holds every agent's policy. For one agent's alone, add --agent NAME."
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
    elif legend := getattr(policy.model.spaces, "legend", None):
        yield from _columns_of(legend)
    elif arguments.get("env") is None and "dataset" not in arguments:
        yield "Its inputs are the observations after any wrappers that the env function applies."
    elif getattr(policy.model.spaces, "frame_stack", 1) > 1:
        yield "Its inputs are stacks of preprocessed frames. The preprocessing is not in the file."


def _columns_of(legend: Any) -> Iterator[str]:
    for role, names in (("Inputs", legend.observations), ("Outputs", legend.actions)):
        if numbers := [name for name in names if name not in legend.labels]:
            yield f"{role} in the log's own units, in this order: {', '.join(map(repr, numbers))}."
    for name, labels in legend.labels.items():
        numbered = ", ".join(f"{number} for {label!r}" for number, label in enumerate(labels))
        yield f"{name!r} is a number: {numbered}."


def _describe(policy: WholePolicy, export: Export) -> Iterator[str]:
    is_returned = any(port.source == NEXT_STATE for port in export.outputs)
    hints = {
        PRESENT: f"true for the agents in play: {', '.join(policy.model.spaces.agents)}",
        STATE: "zeros at the start of an episode, "
        + (f"then the last {NEXT_STATE}" if is_returned else "and each call changes it"),
    }
    width = max(len(port.name) for port in (*export.inputs, *export.outputs))
    for title, ports in (("Inputs:", export.inputs), ("Outputs:", export.outputs)):
        yield title
        for name, dtype, shape, source in ports:
            sizes = ", ".join(map(str, shape or [1]))
            yield f"  {name:<{width}}  {dtype} [{sizes}]  {hints.get(source, '')}".rstrip()
