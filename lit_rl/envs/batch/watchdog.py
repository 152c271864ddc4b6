"""Noticing an environment that does not answer."""

import math
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from multiprocessing.sharedctypes import RawArray
from typing import Any

from lit_rl.support.messages import say

EVALUATION = -1
FRAMES_SHOWN = 3


class Watchdog:
    """``pulses`` holds when each environment's call under way began, or 0. Workers share it."""

    def __init__(self, num_envs: int, patience: float) -> None:
        self.pulses: Any = RawArray("d", num_envs + 1)  # the last is evaluation's
        self.patience = patience or math.inf
        self._slowest, self._seen = 0.0, (0.0, 0.0)

    def _longest(self) -> tuple[int, float, float]:
        """Its environment, its start and its length so far."""
        began, index = min(((t, i) for i, t in enumerate(self.pulses[:]) if t), default=(0.0, 0))
        return index, began, began and time.monotonic() - began

    def stuck_for(self) -> float:
        """Seconds of a call that is taking far longer than any that ended, or else 0."""
        seconds = self._longest()[2]
        return seconds if seconds > 2 * self._slowest else 0.0

    @contextmanager
    def watching(self, describe_worker: Any = None) -> Iterator[None]:
        """``describe_worker`` says where an environment of training is, if not in this thread."""
        done, args = threading.Event(), (threading.get_ident(), describe_worker)
        thread = threading.Thread(target=self._watch, args=(done, *args), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _watch(self, done: threading.Event, stepping: int, describe_worker: Any) -> None:
        warned_of = 0.0
        while not done.wait(min(1.0, self.patience / 4)):
            index, began, seconds = self._longest()
            if began != self._seen[0]:
                self._slowest = max(self._slowest, self._seen[1])
            self._seen = began, seconds
            if seconds > self.patience and began != warned_of:
                warned_of, is_training = began, index < len(self.pulses) - 1
                which = f"Environment {index}" if is_training else "Evaluation's environment"
                if is_training and describe_worker:
                    where = describe_worker(index)
                else:
                    stack = traceback.format_stack(sys._current_frames()[stepping], FRAMES_SHOWN)
                    where = f"It is at:\n{''.join(stack)}"
                say(
                    f"{which} has not answered for {seconds:.3g} s (env_timeout). "
                    f"{where.rstrip()}\nCtrl-C ends the run, whose last save can be resumed.",
                    on_any_rank=True,
                )


def watching_one_call(patience: float) -> AbstractContextManager[None]:
    """For the trials before a run, which count as one call of the first environment."""
    watchdog = Watchdog(1, patience)
    watchdog.pulses[0] = time.monotonic()
    return watchdog.watching()
