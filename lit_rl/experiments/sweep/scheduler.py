"""Training a sweep's runs, a few at a time."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import joblib

from lit_rl.driver.interrupts import Interrupts
from lit_rl.experiments.sweep.folders import Run
from lit_rl.experiments.sweep.plan import Variant
from lit_rl.experiments.sweep.progress import SweepProgress
from lit_rl.experiments.sweep.run import Job, Outcome, State
from lit_rl.storage.folder import RunFolder
from lit_rl.support.machine import total_memory

POLL_SECONDS = 0.05
BUSY_SECONDS = 1.0
BYTES_BESIDE_REPLAY = 2**30


def usable_cores() -> int:
    """Physical ones, within what a job scheduler or a container allows this process."""
    return int(joblib.cpu_count(only_physical_cores=True))


def automatic_jobs(variants: Sequence[Variant]) -> int:
    largest = max(variant.replay_bytes for variant in variants) + BYTES_BESIDE_REPLAY
    return max(1, min(usable_cores(), total_memory() // largest))


class Sweep:
    def __init__(self, runs: Sequence[Run], jobs: int, start: Callable[[Run], Job]) -> None:
        self.failed: list[tuple[Run, str]] = []
        self.interrupts = Interrupts()
        self._jobs, self._start = jobs, start
        self._waiting = [run for run in runs if not run.is_complete()]
        self.unfinished = len(self._waiting)
        self._running: list[tuple[Run, Job]] = []
        self._busy_until: dict[Path, float] = {}
        self._progress = SweepProgress(self._waiting)

    def train(self) -> None:
        """Until every run has ended, or a signal came and those under way have saved."""
        self.interrupts.listen()
        try:
            while (self._waiting or self._running) and not self.interrupts.received:
                self._start_more()
                self._watch()
            if self._running:
                self._progress.say("Saving the runs under way. Ctrl-C again skips that.")
            while self._running:
                for _, job in self._running:
                    job.stop()
                self._watch()
        except SystemExit:
            pass  # the second Ctrl-C
        finally:
            for _, job in self._running:
                job.kill()
            self._progress.clear()
            self.interrupts.close()

    def _start_more(self) -> None:
        now = time.monotonic()
        while len(self._running) < self._jobs:
            ready = (run for run in self._waiting if self._busy_until.get(run.path, 0) <= now)
            if (run := next(ready, None)) is None:
                return
            self._waiting.remove(run)
            self._running.append((run, self._start(run)))

    def _watch(self) -> None:
        time.sleep(POLL_SECONDS)
        for run, job in list(self._running):
            if (outcome := job.outcome()) is not None:
                self._running.remove((run, job))
                self._note(run, outcome)
        self._progress.show([run for run, _ in self._running])

    def _note(self, run: Run, outcome: Outcome) -> None:
        state = outcome.state
        if state is State.BUSY:
            if run.path not in self._busy_until:
                self._progress.say(f"Another process is training {run.title}. Waiting for it.")
            self._busy_until[run.path] = time.monotonic() + BUSY_SECONDS
            self._waiting.append(run)
        elif state is State.COMPLETE:
            self.unfinished -= 1
            score = RunFolder(run.path).summary_number("eval_return")
            self._progress.ended(run, "finished" + ("" if score is None else f", eval {score:.4g}"))
        elif state is State.STOPPED or (state is State.LOST and self.interrupts.received):
            self._progress.ended(run, "stopped")
        else:
            self.failed.append((run, outcome.reason))
            self._progress.ended(run, "failed")
