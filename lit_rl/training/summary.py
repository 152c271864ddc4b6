"""What is recorded and said of a run as a whole."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from lit_rl.messages import say
from lit_rl.runs.folder import RunFolder
from lit_rl.runs.launch import command_for

if TYPE_CHECKING:
    from lit_rl.algorithms.base import Algorithm


def summary_of(model: Algorithm) -> dict[str, Any]:
    progress = model.progress
    return {
        "steps": progress.steps,
        "updates": progress.updates,
        "episodes": progress.episodes,
        "seconds": round(progress.seconds, 3),
        "eval_return": progress.evaluation.get("eval/return"),
        "best_eval_return": progress.best_eval_return,
        "evaluation": progress.evaluation,
        "finished": model.is_finished,
    }


def mend_summary(model: Algorithm, checkpoint: Path | None) -> None:
    """A kill between the final save and its summary leaves a finished run looking unfinished."""
    folder = checkpoint and RunFolder.holding(checkpoint)
    if not folder or checkpoint != folder.last or model.ranks.index:
        return
    if folder.summary_number("steps") != model.progress.steps:
        folder.write_summary(summary_of(model))


def say_finished(model: Algorithm, checkpoint: Path | None) -> None:
    limit, reached = "total_steps", model.progress.steps
    if reached < model.total_steps:
        limit, reached = "total_episodes", model.progress.episodes
    how = f"give the model a larger {limit}."
    if checkpoint is not None:
        command = command_for("fit", checkpoint, f"--model.{limit}", str(2 * reached))
        how = f"raise {limit}:\n{command}"
    say(f"This run is finished, after {model.progress.steps:,} steps. To extend it, {how}")
