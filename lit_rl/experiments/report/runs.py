"""Finding run folders and reading their records. No checkpoint is opened, and nothing that a
record names is imported."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lit_rl.experiments.report.settings import (
    Settings,
    learning_settings,
    limit_settings,
    task_settings,
)
from lit_rl.experiments.sweep.marks import MARK, STUDY, has_completed
from lit_rl.settings.common import HELD_OUT, budget_name
from lit_rl.settings.stored_forms import unmarked
from lit_rl.storage import FORMAT_VERSION
from lit_rl.storage.bounded import read_stored
from lit_rl.storage.endings import was_stopped_by_callback
from lit_rl.storage.folder import RunFolder
from lit_rl.storage.metrics import read_rows
from lit_rl.support.messages import UserError

SCORED, UNFINISHED, UNREADABLE, DUPLICATE = "scored", "unfinished", "unreadable", "duplicate"
RETURN = "eval/return"
REFERENCES = {"eval/random_return": "random play", "eval/baseline_return": "baseline"}
MOST_SECONDS = 1e10
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


@dataclass(eq=False)
class FoundRun:
    path: Path
    status: str = SCORED
    reason: str = ""
    """Why it is not scored, or how far short of its budget a scored run is."""
    ended_early: bool = False
    """It is complete, because a callback or its sweep's limit ended it before its budget."""
    name: str = ""
    is_swept: bool = False
    seed: int | None = None
    env: str = ""
    env_is_function: bool = False
    task: dict[str, str] = field(default_factory=dict)
    class_path: str = ""
    settings: Settings = field(default_factory=dict)
    metric: str = ""
    written: float = 0.0
    evaluations: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    """Rows of step, seconds and the metric."""
    references: dict[str, float] = field(default_factory=dict)
    """The returns of random play and the baseline, by their labels, where they compare."""

    @property
    def score(self) -> float:
        return float(self.evaluations[-1, 2])

    @property
    def is_scored_early(self) -> bool:
        return self.status == SCORED and bool(self.reason) and not self.ended_early

    @property
    def shown_path(self) -> str:
        """A folder's name need not be valid Unicode."""
        return os.fsencode(self.path).decode(errors="replace")


class Unreadable(Exception):
    pass


def find_runs(roots: Sequence[Path], unfinished: bool = False) -> list[FoundRun]:
    """Each once, however many roots and links lead to it. ``unfinished`` scores those too."""
    for root in roots:
        if not root.is_dir():
            problem = "is not a folder" if root.exists() else "does not exist"
            raise UserError(f"{root} {problem}. Name a folder that holds runs, such as logs.")
    seen: set[Path] = set()
    return [run for root in roots for run in _walk(root, seen, unfinished)]


def left_out_lines(runs: Sequence[FoundRun]) -> list[str]:
    left_out = (run for run in runs if run.status != SCORED)
    return [f"Left out ({run.status}): {run.shown_path}: {run.reason}." for run in left_out]


def scored_early_lines(runs: Sequence[FoundRun], verb: str) -> list[str]:
    early = (run for run in runs if run.is_scored_early)
    return [f"{verb} as far as it got: {run.shown_path}: {run.reason}." for run in early]


def _walk(path: Path, seen: set[Path], unfinished: bool) -> Iterator[FoundRun]:
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    try:
        children = sorted(path.iterdir())
        below = [child for child in children if child.is_dir() and child.name[0] != "."]
        # A search's many short trials would crowd out the user's own runs.
        below = [child for child in below if not os.path.exists(child / STUDY)]
    except OSError as error:
        yield FoundRun(path, UNREADABLE, f"the folder cannot be listed ({error.strerror})")
        return
    folder = RunFolder(path)
    records = {folder.config, folder.metrics, folder.summary, folder.checkpoints}
    if records.intersection(children) or re.fullmatch(r"version_\d+", path.name):
        yield _read_run(folder, unfinished)
    for child in below:
        yield from _walk(child, seen, unfinished)


def _read_run(folder: RunFolder, unfinished: bool) -> FoundRun:
    run = FoundRun(folder.path, is_swept=(folder.path / MARK).exists())
    try:
        with _reading(folder.config):
            config = read_stored(folder.config)
            budget = _read_config(run, config)
        if not folder.summary.exists():
            run.status, run.reason = UNFINISHED, "it has not been saved yet"
            return run
        with _reading(folder.summary):
            stored = read_stored(folder.summary)
            summary = _read_summary(stored)
            _add_trainer_from_summary(run, config, stored)
            run.reason = _shortfall(summary, budget)
            run.ended_early = bool(run.reason) and (
                was_stopped_by_callback(folder, config, stored) or has_completed(run.path, config)
            )
        last = summary["evaluation"] if run.metric == RETURN else {}
        run.references = {
            label: last[name]
            for name, label in REFERENCES.items()
            if math.isfinite(last.get(name, math.nan))
        }
        run.written = folder.summary.stat().st_mtime
        if run.ended_early:
            run.reason = f"it ended early, at step {summary['steps']:,}"
        elif run.reason and not (unfinished and summary["evaluation"]):
            run.status = UNFINISHED
            return run
        with _reading(folder.metrics):
            run.evaluations = _ending_as(
                summary, _evaluations(folder.metrics, run.metric), run.metric
            )
    except Unreadable as error:
        run.status, run.reason = UNREADABLE, str(error)
    return run


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise Unreadable(str(error).removeprefix(f"{path.parent}{os.sep}").rstrip(".")) from error
    except OSError as error:
        raise Unreadable(f"{path.name} cannot be read ({error.strerror})") from error
    except MALFORMED as error:
        raise Unreadable(f"{path.name} is damaged, or is not one that fit wrote") from error


def _read_config(run: FoundRun, config: Any) -> dict[str, Any]:
    class_path, arguments = config["model"]["class_path"], _arguments_in(config)
    run.name, run.seed = str(config.get("name") or ""), int(config["seed_everything"])
    if "env" not in arguments:
        raise Unreadable(f"it trained a {class_path.rpartition('.')[2]}, which has no environment")
    trainer = config.get("trainer") or {}
    settings = learning_settings(class_path, arguments, trainer)
    settings |= limit_settings(trainer) if run.is_swept else {}
    run.task, run.metric = task_settings(arguments), str(arguments.get("monitor", RETURN))
    # A config cannot hold a function, but the run's folder was made under that function's name.
    run.env_is_function = arguments["env"] is None and "dataset" not in arguments
    run.env = str(arguments["env"] or run.path.resolve().parent.parent.name)
    run.class_path, run.settings = class_path, settings
    names = {"total_steps": budget_name(arguments), "total_episodes": "total_episodes"}
    return {key: int(arguments.get(name) or 0) for key, name in names.items()}


def _add_trainer_from_summary(run: FoundRun, config: Any, summary: Any) -> None:
    """The config of a run that was started from Python lacks its callbacks and devices."""
    trainer, more = config.get("trainer") or {}, {}
    if summary.get("callbacks") and not trainer.get("callbacks"):
        more["callbacks"] = summary["callbacks"]
    if summary.get("ranks", 1) > 1 and not trainer.keys() & {"devices", "num_nodes"}:
        more["devices"] = summary["ranks"]
    if more:
        run.settings |= learning_settings(run.class_path, _arguments_in(config), trainer | more)


def _arguments_in(config: Any) -> Any:
    """The model's, where a tuple or an array is the list that it equals."""
    return unmarked(config["model"]["init_args"])


def _read_summary(summary: Any) -> dict[str, Any]:
    if summary["format"] > FORMAT_VERSION:
        raise Unreadable("a newer lit_rl wrote it")
    return {
        **{name: int(summary[name]) for name in ("steps", "episodes", "finished")},
        "seconds": float(summary["seconds"]),
        "evaluation": {name: float(value) for name, value in summary["evaluation"].items()},
    }


def _shortfall(summary: dict[str, Any], limits: dict[str, int]) -> str:
    """A run that is being extended keeps its finished summary until it saves again."""
    by_episodes = 0 < limits["total_episodes"] <= summary["episodes"]
    if summary["finished"] and (summary["steps"] >= limits["total_steps"] or by_episodes):
        return ""
    return f"last saved at step {summary['steps']:,} of {limits['total_steps']:,}"


def _evaluations(path: Path, metric: str) -> list[tuple[float, float, float]]:
    """A training metric counts with its latest value, as it does in picking best.ckpt."""
    rows, latest = [], None
    for row in read_rows(path, [metric, RETURN, "time/seconds"]):
        step, latest = float(row["step"]), row.get(metric) or latest
        is_evaluation = row.get(HELD_OUT if metric == HELD_OUT else RETURN)
        if is_evaluation and latest and row["time/seconds"]:  # a torn last row has no time
            rows.append((step, float(row["time/seconds"]), float(latest)))
    return rows


def _ending_as(
    summary: dict[str, Any], rows: list[tuple[float, float, float]], metric: str
) -> np.ndarray:
    """The summary stands in where metrics.csv lacks the end, as it does without a logger."""
    if not rows or rows[-1][0] < summary["steps"]:
        if metric not in summary["evaluation"]:
            raise Unreadable(f"it has no final evaluation of {metric}")
        rows = [*rows, (summary["steps"], summary["seconds"], summary["evaluation"][metric])]
    if not math.isfinite(rows[-1][2]):
        raise Unreadable(f"its final {metric} is {rows[-1][2]}")
    table = np.array(rows, float)
    if not (np.isfinite(table[-1]).all() and 0 <= table[-1, 1] < MOST_SECONDS):
        raise Unreadable(f"its final wall time is {rows[-1][1]} seconds")
    return table[np.isfinite(table).all(1)]
