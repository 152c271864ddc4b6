"""``plot`` and ``watch``: a run's curves and an episode's video, which both show in a notebook."""

import os
from base64 import b64encode
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lit_rl.algorithms.base import Algorithm
from lit_rl.algorithms.module import load
from lit_rl.evaluation.scoring import EpisodeScorer, EvaluationRequest
from lit_rl.experiments.report.runs import find_runs, left_out_lines, scored_early_lines
from lit_rl.experiments.report.variants import compare
from lit_rl.storage.folder import DEFAULT_ROOT, RunFolder
from lit_rl.support.messages import UserError, import_extra, say


def plot(*runs: Any) -> Any:
    """A matplotlib figure of the scores against steps. Each run is a trained model or a folder.

    Runs that differ only in their seed make one curve, as in a report.
    """
    import_extra("matplotlib", "report", "plot")
    from lit_rl.experiments.report.plots import learning_curves

    folders: list[Any] = [run.run_dir if isinstance(run, Algorithm) else run for run in runs]
    if not folders or None in folders:
        raise UserError("plot takes models that have been trained, or folders that hold runs.")
    found = find_runs([Path(folder).expanduser() for folder in folders], unfinished=True)
    comparisons = compare(found)
    for line in left_out_lines(found) + scored_early_lines(found, "Drawn"):
        say(line)
    if len(comparisons) != 1:
        tasks = ", ".join(one.env for one in comparisons) or "no run that has been evaluated"
        raise UserError(
            f"plot draws the runs of one task, but these folders hold {tasks}. Runs are of one "
            "task if their env is written alike, and has the same env_kwargs."
        )
    return learning_curves(comparisons[0])


@dataclass
class Video:
    path: Path
    score: float
    """The episode's return."""

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{b64encode(self.path.read_bytes()).decode()}">'


def watch(model_or_path: Algorithm | str | os.PathLike[str]) -> Video:
    """One episode as a GIF: of a model as it is, a checkpoint, or a run folder's best.ckpt."""
    model: Any = model_or_path
    if not isinstance(model, Algorithm):
        path = Path(model).expanduser()
        model = load(_only_run_in(path).best if path.is_dir() else path)
    if not isinstance(model, Algorithm) or model.run_driver is not None:
        raise UserError("watch takes an algorithm that is not being trained, or its checkpoint.")
    model.vet_stored_names()
    videos, own = RunFolder(model.run_dir or DEFAULT_ROOT).videos, vars(model)
    before = {name: own[name] for name in ("render", "eval_episodes")}
    own.update(render="gif", eval_episodes=1)  # not by assignment, which a checkpoint would keep
    try:
        with closing(model.open_scorer(may_render=True)) as scorer:
            assert isinstance(scorer, EpisodeScorer)
            scores = scorer.play(EvaluationRequest("validation", model.progress.steps, videos))
    finally:
        own.update(before)
    return Video(scorer.video, scores["return"])


def _only_run_in(folder: Path) -> RunFolder:
    """The folder itself, or its one version."""
    versions = sorted(folder.glob("version_*"))
    if len(versions) > 1:
        raise UserError(f"{folder} holds several runs. Name one, such as {versions[-1]}.")
    return RunFolder(versions[0] if versions else folder)
