"""Signals that stop a run, put off until a round has ended."""

import os
import signal
import stat
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from lit_rl.support.messages import say
from lit_rl.support.processes import STOP_SIGNALS, kill_family

GRACE_SECONDS = 10.0
"""How long a signal waits for a hung environment, and then for the cleanup."""


class Interrupts:
    def __init__(self, stuck_for: Callable[[], float] = float, *more: int) -> None:
        self.received: int | None = None
        self._stuck_for, self._numbers, self._gives_up = stuck_for, {*STOP_SIGNALS, *more}, False
        self._may_listen = threading.current_thread() is threading.main_thread()
        # After a Ctrl-C while the run opens, Lightning would leave SIGINT ignored.
        handler = signal.getsignal(signal.SIGINT) if self._may_listen else None
        self._previous: dict[int, Any] = {signal.SIGINT: handler}
        self._ended, self._met_a_hang = threading.Event(), False

    def is_pending(self) -> bool:
        return self.received is not None

    def listen(self) -> None:
        for number in self._numbers if self._may_listen else ():
            is_nohup = number == getattr(signal, "SIGHUP", None)
            if not (is_nohup and signal.getsignal(number) == signal.SIG_IGN):
                self._previous[number] = signal.signal(number, self._note)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self._gives_up or self.received == number == signal.SIGINT:
            self._gives_up = False
            raise SystemExit(128 + number)  # without waiting, and so without saving
        if number == getattr(signal, "SIGHUP", None):
            _leave_terminal()
        if self.received is None:
            threading.Thread(target=self._end_a_hang, args=(number,), daemon=True).start()
        self.received = self.received if number == signal.SIGTERM and self.received else number

    def _end_a_hang(self, number: int) -> None:
        began = time.monotonic()
        while min(time.monotonic() - began, self._stuck_for()) < GRACE_SECONDS:
            if self._ended.wait(GRACE_SECONDS / 20):
                return
        say("An environment hangs, so the run ends here. Its last save is whole.", on_any_rank=True)
        self._gives_up = self._met_a_hang = True
        if hasattr(signal, "pthread_kill"):  # only this breaks the main thread's wait
            signal.pthread_kill(threading.main_thread().ident or 0, number)
        else:
            signal.raise_signal(number)
        if not self._ended.wait(GRACE_SECONDS):
            kill_family(os.getpid(), itself=False)
            os._exit(128 + number)

    def stop_listening(self) -> None:
        for number, handler in self._previous.items():
            if handler is not None:
                signal.signal(number, handler)
        self._previous = {}

    def close(self) -> None:
        self.stop_listening()
        self._ended.set()
        if self._met_a_hang:  # what the environment started is past being asked to close
            kill_family(os.getpid(), itself=False)


def _leave_terminal() -> None:
    """It is gone, and writing to it would fail before the run is saved."""
    with open(os.devnull, "w") as nowhere:
        for descriptor in (1, 2):
            if stat.S_ISCHR(os.fstat(descriptor).st_mode):  # isatty is false by now
                os.dup2(nowhere.fileno(), descriptor)
