"""One bar in environment steps; plain lines where the output is no terminal."""

import sys
import time
from typing import Any

from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm

from lit_rl.messages import say

BAR_SECONDS = 0.25
LINE_SECONDS = 30.0
BAR_FORMAT = "{percentage:3.0f}%|{bar}| {desc}"


class StepProgress(ProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: Any = None

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def print(self, *args: Any, sep: str = " ", **kwargs: Any) -> None:
        say(sep.join(map(str, args)))

    def on_train_start(self, trainer: Any, model: Any) -> None:
        self._began, self._first_step = time.monotonic(), model.progress.steps
        self._shown_at, self._shown_step = self._began, -1
        if self._enabled and sys.stdout.isatty():
            self._bar = tqdm(
                total=model.total_steps, bar_format=BAR_FORMAT, file=sys.stdout, dynamic_ncols=True
            )

    def on_train_batch_end(self, trainer: Any, model: Any, *args: Any) -> None:
        if time.monotonic() - self._shown_at > (LINE_SECONDS if self._bar is None else BAR_SECONDS):
            self._show(model)

    def on_train_epoch_end(self, trainer: Any, model: Any) -> None:
        if self._bar is not None or time.monotonic() - self._shown_at > LINE_SECONDS / 6:
            self._show(model)

    def on_train_end(self, trainer: Any, model: Any) -> None:
        if self._shown_step != model.progress.steps:
            self._show(model)
        self._close()

    def on_exception(self, trainer: Any, model: Any, exception: BaseException) -> None:
        self._close()

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _show(self, model: Any) -> None:
        self._shown_at, self._shown_step = time.monotonic(), model.progress.steps
        if self._bar is not None:
            self._bar.n = min(model.progress.steps, model.total_steps)
            self._bar.set_description_str(self._describe(model))
        elif self._enabled:
            say(self._describe(model))

    def _describe(self, model: Any) -> str:
        progress = model.progress
        count = "{:,}".format if self._bar is None else _brief
        parts = [f"{count(progress.steps)}/{count(model.total_steps)} steps"]
        if recent := list(model.statistics.recent_returns)[-10:]:
            parts.append(f"return {sum(recent) / len(recent):.4g}")
        if progress.evaluation:
            parts.append(f"eval {progress.evaluation['eval/return']:.4g}")
        if speed := (progress.steps - self._first_step) / (self._shown_at - self._began):
            left = max(0, model.total_steps - progress.steps) / speed
            parts += [f"{speed:,.0f} steps/s", f"{tqdm.format_interval(left)} left"]
        return ", ".join(parts)


def _brief(steps: int) -> str:
    """So that a long run's line fits 80 columns."""
    return tqdm.format_sizeof(steps) if steps >= 1000 else str(steps)
