"""One bar in environment steps; plain lines where the output is no terminal."""

import sys
import time
from typing import Any

from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm

from lit_rl.driver.learner import Learner
from lit_rl.experience.statistics import TrainingStatistics
from lit_rl.support.messages import say

BAR_SECONDS = 0.25
LINE_SECONDS = 30.0
BAR_FORMAT = "{percentage:3.0f}%|{bar}| {desc}"


class StepProgress(ProgressBar):
    """The driver moves it."""

    def __init__(self, enabled: bool = True) -> None:
        super().__init__()
        self._enabled = enabled
        self._bar: Any = None

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def print(self, *args: Any, sep: str = " ", **kwargs: Any) -> None:
        say(sep.join(map(str, args)))

    def open(self, learner: Learner, statistics: TrainingStatistics) -> None:
        self._learner, self._returns = learner, statistics.recent_returns
        self._began, self._first_step = time.monotonic(), learner.progress.steps
        self._shown_at, self._shown_step = self._began, -1
        if self._enabled and sys.stdout.isatty():
            self._bar = tqdm(
                total=learner.total_steps,
                bar_format=BAR_FORMAT,
                file=sys.stdout,
                dynamic_ncols=True,
            )

    def update(self, epoch_ended: bool = False) -> None:
        wait = LINE_SECONDS if self._bar is None else BAR_SECONDS
        if time.monotonic() - self._shown_at > (wait / 6 if epoch_ended else wait):
            self._show()

    def close(self, with_last_line: bool = False) -> None:
        if with_last_line and self._shown_step != self._learner.progress.steps:
            self._show()
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _show(self) -> None:
        self._shown_at, self._shown_step = time.monotonic(), self._learner.progress.steps
        if self._bar is not None:
            self._bar.n = min(self._shown_step, self._learner.total_steps)
            self._bar.set_description_str(self._describe())
        elif self._enabled:
            say(self._describe())

    def _describe(self) -> str:
        learner, progress, unit = self._learner, self._learner.progress, self._learner.step_unit
        count = "{:,}".format if self._bar is None else _brief
        parts = [f"{count(progress.steps)}/{count(learner.total_steps)} {unit}"]
        # The mean of opposed returns says nothing.
        if (recent := list(self._returns)[-10:]) and not learner.has_opposed_sides:
            parts.append(f"return {sum(recent) / len(recent):.4g}")
        scores = progress.evaluation
        shown = {"eval": scores["eval/return"]} if "eval/return" in scores else scores
        for name, value in {**shown, **self.trainer.progress_bar_metrics}.items():
            parts.append(f"{name} {value:.4g}")
        if speed := (progress.steps - self._first_step) / (self._shown_at - self._began):
            left = max(0, learner.total_steps - progress.steps) / speed
            parts += [f"{speed:,.0f} {unit}/s", f"{tqdm.format_interval(left)} left"]
        return ", ".join(parts)


def _brief(steps: int) -> str:
    """So that a long run's line fits 80 columns."""
    return tqdm.format_sizeof(steps) if steps >= 1000 else str(steps)
