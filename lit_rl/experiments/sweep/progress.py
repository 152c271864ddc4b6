"""A sweep's progress, read from its runs' folders, which is the same on one machine and on Ray."""

import os
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from tqdm import tqdm

from lit_rl.driver.lightning.progress_bar import BAR_FORMAT, BAR_SECONDS, LINE_SECONDS
from lit_rl.experiments.sweep.folders import Run, total_steps
from lit_rl.storage.folder import RunFolder

TAIL_BYTES = 8192


class SweepProgress:
    """Draws its own line: a live tqdm has a thread and a lock that forked runs would inherit."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._budgets = {run.path: total_steps(run.config) for run in runs}
        self._steps = {run.path: _steps_of(run) for run in runs}
        self._ended = self._trained = 0
        self._began = self._shown_at = time.monotonic()
        self._on_terminal = sys.stdout.isatty()

    def say(self, message: str) -> None:
        self.clear()
        print(message, flush=True)

    def clear(self) -> None:
        if self._on_terminal:
            blank = " " * (shutil.get_terminal_size().columns - 1)  # cmd shows escapes as text
            print(f"\r{blank}\r", end="", flush=True)

    def ended(self, run: Run, verdict: str) -> None:
        self._read(run)
        self._ended += 1
        self._budgets[run.path] = self._steps[run.path]
        self.say(f"[{self._ended}/{len(self._budgets)}] {run.title}: {verdict}")

    def show(self, running: Sequence[Run]) -> None:
        now = time.monotonic()
        if now - self._shown_at < (BAR_SECONDS if self._on_terminal else LINE_SECONDS):
            return
        self._shown_at = now
        for run in running:
            self._read(run)
        total = sum(self._budgets.values())
        done = sum(min(self._steps[path], budget) for path, budget in self._budgets.items())
        text = f"{self._ended}/{len(self._budgets)} runs, {done:,}/{total:,} steps"
        if self._trained > 0:
            left = (total - done) * (now - self._began) / self._trained
            text += f", {tqdm.format_interval(left)} left"
        if self._on_terminal:
            width = shutil.get_terminal_size().columns - 1
            bar = tqdm.format_meter(done, max(total, 1), 0, width, text, bar_format=BAR_FORMAT)
            print(f"\r{bar}", end="", flush=True)
        else:
            self.say(text)

    def _read(self, run: Run) -> None:
        steps = _steps_of(run)
        self._trained += max(0, steps - self._steps[run.path])
        self._steps[run.path] = steps


def _steps_of(run: Run) -> int:
    """From the last whole row of metrics.csv, or without a logger from the last save."""
    folder = RunFolder(run.path)
    if folder.metrics.is_file():
        with suppress(OSError, ValueError, IndexError), open(folder.metrics, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
            return int(file.read().split(b"\n")[1:-1][-1].partition(b",")[0])
    return int(folder.summary_number("steps") or 0)
