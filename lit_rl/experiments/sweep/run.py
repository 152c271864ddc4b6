"""One run of a sweep, inside the process that trains it."""

import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from lit_rl.experiments.sweep.folders import LOCK, LOG, Run
from lit_rl.storage.folder import RunFolder
from lit_rl.support.messages import UserError, type_and_last_line

Fit = Callable[[Run], bool]
"""Starts or resumes a run, and says whether it is complete."""


class State(Enum):
    COMPLETE = auto()
    FAILED = auto()
    STOPPED = auto()
    """Before its end, because the user asked for that."""
    LOST = auto()
    """Its process was signalled or died: a failure, unless the sweep was stopping it."""
    BUSY = auto()
    """Another process is training it."""


@dataclass(frozen=True)
class Outcome:
    state: State
    reason: str = ""


class Job(Protocol):
    """A run on its way, in a local process or on Ray."""

    def outcome(self) -> Outcome | None:
        """None while it runs."""

    def stop(self) -> None:
        """Ask it to save and end. Called again and again until it has."""

    def kill(self) -> None: ...


def train(fit: Fit, run: Run) -> Outcome:
    """Needs a process of its own, whose output it takes over."""
    if not run.path.is_dir():
        reason = "Its folder is missing. On a cluster, every node must see it at the same path."
        return Outcome(State.FAILED, reason)
    try:
        with FileLock(run.path / LOCK, timeout=0):
            return _train_alone(fit, run)
    except Timeout:
        return Outcome(State.BUSY)
    except OSError as error:
        return Outcome(State.FAILED, f"Its folder cannot be written: {error.strerror}.")


def _train_alone(fit: Fit, run: Run) -> Outcome:
    folder = RunFolder(run.path)
    try:
        folder.lock()  # which the user's own fit would hold
    except UserError:
        return Outcome(State.BUSY)
    folder.unlock()
    send_output_to(run.path / LOG)
    try:
        run.check_folder()
        if run.is_complete():  # by another sweep, while this one waited
            return Outcome(State.COMPLETE)
        if not folder.last.exists():
            for stale in run.path.glob("events.out.tfevents.*"):
                stale.unlink()  # TensorBoard would show both attempts
        if not fit(run):
            return Outcome(State.STOPPED)
        run.mark_complete()
        return Outcome(State.COMPLETE)
    except (KeyboardInterrupt, SystemExit) as error:
        return Outcome(State.LOST, describe_exit(getattr(error, "code", 130)))
    except UserError as error:
        print(f"Error: {error}")
        return Outcome(State.FAILED, str(error))
    except Exception as error:
        traceback.print_exc()
        return Outcome(State.FAILED, type_and_last_line(error))


def describe_exit(status: object) -> str:
    if not isinstance(status, int) or 0 <= status <= 128 or status > 255:  # Windows has 32 bits
        return f"Its process ended with status {status}."
    number = -status if status < 0 else status - 128
    hint = " The system sends that when memory runs out: try fewer --jobs." * (number == 9)
    return f"Its process was ended by signal {number}.{hint}"


def send_output_to(path: Path) -> None:
    """That of native libraries and of worker processes too."""
    log = open(path, "a", buffering=1, encoding="utf-8", errors="replace")  # noqa: SIM115
    for descriptor in (1, 2):
        os.dup2(log.fileno(), descriptor)
    sys.stdout = sys.stderr = log
