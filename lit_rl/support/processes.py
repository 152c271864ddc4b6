"""Child processes that never outlive their parent."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

NAMES_OF_STOPS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1")
STOP_SIGNALS = [getattr(signal, name) for name in NAMES_OF_STOPS if hasattr(signal, name)]
"""Each of them saves a run and ends it."""
PR_SET_PDEATHSIG = 1


def process_context() -> Any:
    """Forking keeps the user's registered environments, and needs no __main__ guard."""
    return multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


@contextmanager
def stops_put_off() -> Iterator[None]:
    """Children started inside do not hear a Ctrl-C, which the terminal sends to all."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def when_parent_ends(action: Callable[[], object]) -> None:
    """In a child: call this from a thread once the parent is gone, however it went."""
    parent: Any = multiprocessing.parent_process()

    def watch() -> None:
        parent.join()
        action()

    threading.Thread(target=watch, daemon=True).start()


def die_with_parent() -> None:
    """In a child."""
    when_parent_ends(lambda: kill_family(os.getpid()))
    if sys.platform == "linux":  # a call that holds the interpreter's lock keeps that thread out
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def kill_family(pid: int, itself: bool = True) -> None:
    """A simulator may have started processes of its own."""
    with suppress(psutil.NoSuchProcess):
        head = psutil.Process(pid)
        for process in [*head.children(recursive=True), *[head] * itself]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
