"""Processes on this machine that start at once and never outlive the sweep."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

from lit_rl.experiments.sweep.folders import Run
from lit_rl.experiments.sweep.run import Fit, Outcome, State, describe_exit, train
from lit_rl.support.processes import process_context, when_parent_ends

SECONDS_TO_SAVE = 10.0
REPEAT_SECONDS = 0.05
TERMINATE_IS_A_SIGNAL = os.name == "posix"
"""On Windows it ends the process at once, with nothing saved."""


class Child:
    """Calls a function in a new process, and gathers what it returns or yields.

    A fork saves importing torch for each run. It is safe because the sweep's own process never
    computes: it has no thread pool and no CUDA context that a child could inherit.
    """

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        context = process_context()
        self._pipe, theirs = context.Pipe(duplex=False)
        self._go_on: Connection | None
        go_on, self._go_on = (None, None) if TERMINATE_IS_A_SIGNAL else context.Pipe(duplex=False)
        # Pickled here, so that a spawned child already ignores Ctrl-C while it imports torch.
        call = pickle.dumps((function, args))
        # No daemon, since a daemon may not start environment workers.
        self._process = context.Process(target=_serve, args=(theirs, go_on, call))
        self._process.start()
        theirs.close()
        self.results: list[Any] = []
        self.exit_status: int | None = None

    def has_ended(self) -> bool:
        status = self._process.exitcode
        with suppress(EOFError, OSError):  # from a closed pipe; on Windows already in poll
            while self._pipe.poll():
                self.results.append(self._pipe.recv())
        if status is not None:
            self.exit_status = status
            self._pipe.close()
        return status is not None

    def stop(self) -> None:
        """Not SIGINT: after the terminal's own Ctrl-C, a second one would skip the save."""
        if self._go_on is None:
            self._process.terminate()
        else:
            self._go_on.close()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


class LocalJob(Child):
    def __init__(self, fit: Fit, run: Run) -> None:
        super().__init__(train, fit, run)

    def outcome(self) -> Outcome | None:
        if not self.has_ended():
            return None
        return next(iter(self.results), Outcome(State.LOST, describe_exit(self.exit_status)))


def kill_orphans() -> None:
    """For a ``Child``: keep track of its parent's descendants, and kill them once that is gone."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    family: set[psutil.Process] = set()
    parent: Any = multiprocessing.parent_process()
    while parent.is_alive():
        with suppress(psutil.Error):
            family.update(psutil.Process(parent.pid).children(recursive=True))
        family = {process for process in family if process.is_running()}
        parent.join(0.5)
    for process in family - {psutil.Process()}:
        with suppress(psutil.Error):
            process.kill()  # psutil checks that the id still means the same process
    os._exit(0)


def _serve(pipe: Connection, go_on: Connection | None, call: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep passes Ctrl-C on as SIGTERM
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    when_parent_ends(_save_and_end)
    if go_on is not None:
        threading.Thread(target=_stop_once_closed, args=(go_on,), daemon=True).start()
    function, args = pickle.loads(call)
    returned = function(*args)
    for result in returned if isinstance(returned, Iterator) else [returned]:
        pipe.send(result)


def _stop_once_closed(go_on: Connection) -> None:
    with suppress(EOFError, OSError):
        go_on.recv()
    while True:  # as often as the sweep would send it
        signal.raise_signal(signal.SIGTERM)
        time.sleep(REPEAT_SECONDS)


def _save_and_end() -> None:
    signal.raise_signal(signal.SIGTERM)  # on Windows, os.kill would skip the handler
    time.sleep(SECONDS_TO_SAVE)
    os._exit(1)
