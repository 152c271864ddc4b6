"""What a run writes down of itself: config.yaml, its metrics and summary.json."""

import json
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Timer
from lightning.pytorch.loggers import Logger

from lit_rl.driver.learner import Learner
from lit_rl.driver.opening import OpenRun, on_first_rank
from lit_rl.integration.trainer import callbacks_of
from lit_rl.storage.callbacks import describe_callbacks
from lit_rl.storage.checkpoints import KEY, read_checkpoint
from lit_rl.storage.endings import STOPPED
from lit_rl.storage.folder import RunFolder, writing_to
from lit_rl.storage.loggers import EventsLogger, MetricsLogger
from lit_rl.support.ranks import Ranks


class Records:
    def __init__(self, trainer: Trainer, learner: Learner, run: OpenRun, ranks: Ranks) -> None:
        self.trainer, self.learner, self.progress = trainer, learner, learner.progress
        self.folder, self.statistics, self.ranks = run.folder, run.statistics, ranks
        self.logged_at = self.progress.steps
        self._began = time.monotonic() - self.progress.seconds
        self._latest: dict[str, float] = {}
        self.callbacks = describe_callbacks(callbacks_of(trainer))  # before training changes them
        self._show(run.statistics.latest)  # so that callbacks decide as if it had not stopped
        if (folder := run.folder) is not None:
            on_first_rank(ranks, folder, lambda: self._open(folder))
        self.restart_speed_clock()

    def _open(self, folder: RunFolder) -> None:
        """Both records of the metrics start as they were at this step."""
        profiler = vars(self.trainer)["profiler"]  # it asked for a folder before there was one
        profiler.dirpath = profiler.dirpath or folder.path
        loggers, steps = self.trainer.loggers, self.progress.steps
        for table in [logger for logger in loggers if isinstance(logger, MetricsLogger)]:
            table.open(folder.metrics, steps)
            loggers.insert(loggers.index(table), EventsLogger(folder.path, steps))
        folder.write_config(self.learner.config())  # last: unreadable metrics refuse the resume

    def restart_speed_clock(self) -> None:
        """So that the logged speed leaves out evaluating and saving."""
        self._timed_from = (self.progress.steps, time.perf_counter())

    def log_training(self) -> None:
        steps, (steps_before, time_before) = self.progress.steps, self._timed_from
        row, seconds = self.statistics.take_row(steps), time.perf_counter() - time_before
        if steps > steps_before:
            row["time/steps_per_second"] = (steps - steps_before) / seconds
        self.log(row)
        self.logged_at = steps
        self.restart_speed_clock()

    def log(self, row: dict[str, float]) -> None:
        """Straight to the loggers: ``self.log`` costs more than a small network's update."""
        self._latest.update(row)
        row = {**row, "time/seconds": self.read_clock()}
        self._show(row)
        for logger in self.trainer.loggers:
            with self.writing_with(logger):
                logger.log_metrics(row, step=self.progress.steps)

    def writing_with(self, logger: Logger) -> AbstractContextManager[None]:
        """An OSError from a user's logger may be the network's, so it goes up as it is."""
        is_ours = isinstance(logger, EventsLogger | MetricsLogger)
        return writing_to(self.folder) if is_ours else nullcontext()

    def _show(self, row: dict[str, float]) -> None:
        self.trainer.callback_metrics.update({k: torch.tensor(v) for k, v in row.items()})

    def read_clock(self) -> float:
        self.progress.seconds = time.monotonic() - self._began
        return self.progress.seconds

    def write_summary(self) -> None:
        self.read_clock()
        if (folder := self.folder) is not None:
            summary = summary_of(self.learner, self._latest) | {
                STOPPED: self._is_stopped_by_callback(),
                "callbacks": self.callbacks,
                "ranks": self.ranks.size,
            }
            on_first_rank(self.ranks, folder, lambda: folder.write_summary(summary))
        self.restart_speed_clock()

    def _is_stopped_by_callback(self) -> bool:
        """Whether the run has ended short of its budget, and not for lack of time or steps."""
        trainer = self.trainer
        # A request to stop waits for these minimums, which are cleared once it takes effect.
        is_stopping = trainer.should_stop and not (trainer.min_steps or trainer.min_epochs)
        is_cut_short = 0 <= trainer.max_steps <= self.progress.steps or is_out_of_time(trainer)
        return bool(is_stopping and not is_cut_short and not self.learner.reached_limit())


def is_out_of_time(trainer: Trainer) -> bool:
    """Whether ``max_time``, or a Timer of the user's own, has run out."""
    left = (one.time_remaining() for one in callbacks_of(trainer) if isinstance(one, Timer))
    return any(seconds is not None and seconds <= 0 for seconds in left)


def summary_of(learner: Learner, latest: dict[str, float]) -> dict[str, Any]:
    progress = learner.progress
    summary = {
        "steps": progress.steps,
        "updates": progress.updates,
        "episodes": progress.episodes,
        "seconds": round(progress.seconds, 3),
        "eval_return": progress.evaluation.get("eval/return"),
        "best_eval_return": progress.best_eval_return,
        "evaluation": progress.evaluation,
        "finished": learner.reached_limit() is not None,
    }
    if learner.step_unit != "steps":  # with no return to give, it gives its losses
        summary |= {learner.step_unit: progress.steps, **progress.evaluation, **latest}
    return summary


def mend_summary(learner: Learner, checkpoint: Path) -> None:
    """A kill between the final save and its summary leaves a finished run looking unfinished."""
    folder = RunFolder.holding(checkpoint)
    if not folder or checkpoint != folder.last:
        return
    if folder.summary_number(learner.step_unit) != learner.progress.steps:
        header = read_checkpoint(checkpoint)[KEY]
        of_the_trainer = {
            STOPPED: False,
            "callbacks": json.loads(header["callbacks"]),
            "ranks": 1 + len(header["run"]["other_ranks"]),
        }
        folder.write_summary(summary_of(learner, {}) | of_the_trainer)
