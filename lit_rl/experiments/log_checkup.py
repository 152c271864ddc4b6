"""``check`` for a log: what it holds, and whether there is more to learn than a copy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from lit_rl.experience.logs.roles import shown
from lit_rl.experience.logs.steps import Steps
from lit_rl.support.named_arrays import VECTOR
from lit_rl.support.seeding import generator_for

ASKED_ROWS, COMPARED_ROWS = 1_000, 30_000
CLEARLY_OTHER = 0.25
"""Between two Box actions, in standard deviations."""
TOO_UNIFORM = 0.1
MOST_RANGES = 24


def variety_of(steps: Steps) -> float | None:
    """How often the most similar observation got a clearly other action. None for images."""
    vectors = steps.obs.get(VECTOR) if isinstance(steps.obs, dict) else steps.obs
    if vectors is None or vectors.ndim != 2 or len(steps.action) < 2:
        return None
    rows = generator_for(0).choice(len(steps.action), min(COMPARED_ROWS, len(steps.action)), False)
    seen, action = vectors[rows].astype(np.float64), steps.action[rows].reshape(len(rows), -1)
    seen = torch.from_numpy((seen - seen.mean(0)) / np.maximum(seen.std(0), 1e-30)).float()
    distances = torch.cdist(seen[:ASKED_ROWS], seen).fill_diagonal_(torch.inf)
    gaps = np.abs(action[:ASKED_ROWS] - action[distances.argmin(1).numpy()])
    least = CLEARLY_OTHER * action.std(0) if action.dtype.kind == "f" else 0
    return float((gaps > least).any(1).mean())


def log_findings(model: Any) -> Iterator[tuple[str, str]]:
    """``model`` is one that learns from a log. Raises where training would be refused."""
    log, spaces = model.log_of_dataset, model.spaces
    steps = log.steps(spaces)
    yield "Log", f"{log.name}, with {len(steps.done):,} steps"
    for role, columns in log.roles.items():
        yield role.replace("_", " ").capitalize(), shown(columns)
    for remark in log.remarks:
        yield "Note", remark
    yield "Spaces", " ".join(str(spaces).split())
    yield from _ranges(steps, spaces, log.roles)
    if log.clipped:
        yield "Clipped", f"{log.clipped:,} actions lay outside the environment's bounds"
    lengths, ended = np.diff(steps.ends, prepend=0), int(steps.terminated[steps.done].sum())
    span = " to ".join(f"{one:,}" for one in sorted({lengths.min(), lengths.max()}))
    yield "Found", f"{len(lengths):,} episode{'s' * (len(lengths) > 1)} of {span} steps"
    yield "Endings", f"{ended:,} terminate, and {len(lengths) - ended:,} are only cut off"
    if ended == len(lengths) > 2 and np.ptp(lengths[1:-1]) == 0 and lengths[1] > 1:
        yield (
            "Warning",
            (
                "Every episode terminates after the same number of steps. If that is only a time "
                "limit, name the column as truncations. A termination says that nothing follows."
            ),
        )
    if log.has_rewards:
        returns = steps.returns()
        yield "A step's reward", f"from {steps.reward.min():.4g} to {steps.reward.max():.4g}"
        yield (
            "Returns",
            f"from {returns.min():.5g} to {returns.max():.5g}, with a mean of {returns.mean():.5g}",
        )
    else:
        yield "Warning", "It has no rewards, so it can only be copied. Name them as rewards."
    if (variety := variety_of(steps)) is not None:
        yield (
            "Variety",
            f"{variety:.0%} of the steps act clearly unlike the most similar other step",
        )
    if variety is not None and variety < TOO_UNIFORM:
        yield (
            "Warning",
            (
                "The log nearly always acts alike in like situations, so it cannot show that "
                "another action is better. Expect only a copy. To learn more, log varied actions."
            ),
        )


def _ranges(steps: Steps, spaces: Any, roles: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    legend = getattr(spaces, "legend", None)
    labels = legend.labels if legend else {}
    vectors = steps.obs.get(VECTOR) if isinstance(steps.obs, dict) else steps.obs
    names = [name for name in roles.get("observations", ()) if name not in labels]
    if vectors is not None and vectors.ndim == 2:
        if not labels and len(names) != vectors.shape[1]:
            names = [f"observation {index}" for index in range(vectors.shape[1])]
        for name, column in zip(names[:MOST_RANGES], vectors.T, strict=False):
            yield "Range", f"{name!r} from {column.min():.5g} to {column.max():.5g}"
    for name, own in labels.items():
        yield "Labels", f"{name!r} is one of {shown(own)}"
    if spaces.actions.choices:
        shares = np.bincount(steps.action, minlength=spaces.actions.size) / len(steps.action)
        taken = spaces.actions.decode(np.arange(len(shares)))
        pairs = zip((legend.labelled(taken) if legend else taken).tolist(), shares, strict=True)
        other = " If they are amounts, set action_kind to continuous." * bool(
            legend and legend.levels
        )
        each = ", ".join(f"{action!r} {share:.0%}" for action, share in list(pairs)[:MOST_RANGES])
        yield "Choices", f"{each}.{other}"
    else:
        low, high = (
            spaces.actions.decode(end).ravel() for end in (steps.action.min(0), steps.action.max(0))
        )
        names = roles.get("actions", [])
        names = names if len(names) == len(low) else [f"action {i}" for i in range(len(low))]
        for name, least, most in zip(names[:MOST_RANGES], low, high, strict=False):
            yield "Range", f"{name!r} from {least:.5g} to {most:.5g}"
