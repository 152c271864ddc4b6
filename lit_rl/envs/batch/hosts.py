"""Processes that each hold some environments, and run functions on them."""

import contextlib
import faulthandler
import functools
import multiprocessing
import os
import pickle
import signal
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

import torch

from lit_rl.support.messages import UserError
from lit_rl.support.processes import STOP_SIGNALS, die_with_parent, kill_family, process_context

PATIENCE_SECONDS = 2.0
SHOW_STACK = getattr(signal, "SIGUSR2", 0)

Result = TypeVar("Result")
Reply = tuple[Exception | None, Any]


class WorkerError(RuntimeError):
    """A worker died, or its environment raised."""


class Hosts:
    """Each of ``builders`` runs in a process of its own, and gives something with a ``close``."""

    def __init__(self, builders: Sequence[Callable[[], Any]]) -> None:
        context = process_context()
        self._pipes: list[Connection] = []
        self._processes: list[multiprocessing.Process] = []
        self._last_replies: Callable[[], list[Reply]] = list
        for build in builders:
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, build), daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)
        try:
            _results(self._gather(len(builders)))
        except Exception:
            self.close(patience=0)
            raise

    @property
    def is_open(self) -> bool:
        return bool(self._pipes)

    def describe(self, index: int) -> str:
        pid = self._processes[index].pid
        if pid and SHOW_STACK:
            os.kill(pid, SHOW_STACK)
        return f"It is in worker {index}, process {pid}" + ", which prints its stack." * bool(
            SHOW_STACK
        )

    def close(self, patience: float = PATIENCE_SECONDS) -> None:
        for pipe in self._pipes:
            with contextlib.suppress(OSError):
                pipe.send(None)
            pipe.close()
        for process in self._processes:
            process.join(patience)
            if process.pid and process.is_alive():
                kill_family(process.pid)
            process.join()
        self._pipes, self._processes, self._last_replies = [], [], list

    def call(self, function: Callable[..., Result], arguments: Sequence[Any]) -> list[Result]:
        """In as many of the processes as there are ``arguments``."""
        return self.start(function, arguments)()

    def start(
        self, function: Callable[..., Result], arguments: Sequence[Any]
    ) -> Callable[[], list[Result]]:
        """Returns a function that waits for the results. A later call waits for these first."""
        self._last_replies()
        for pipe, args in zip(self._pipes, arguments, strict=False):
            request = pickle.dumps((function, args))  # send would open a file for each tensor
            with contextlib.suppress(OSError):  # a dead worker is reported when we listen
                pipe.send_bytes(request)
        replies = self._last_replies = functools.cache(lambda: self._gather(len(arguments)))
        return lambda: _results(replies())

    def _gather(self, count: int) -> list[Reply]:
        """Wait for every reply. Workers outlive an error, so that their state can be saved."""
        results: dict[int, Reply] = {}
        try:
            while len(results) < count:
                waiting = {self._pipes[i]: i for i in range(count) if i not in results}
                ready = wait(list(waiting), timeout=1.0)
                for pipe, index in waiting.items():
                    if pipe in ready or not (ready or self._processes[index].is_alive()):
                        results[index] = self._receive(index)
        except BaseException:
            self.close(patience=0)
            raise
        return [results[index] for index in sorted(results)]

    def _receive(self, index: int) -> Reply:
        pipe, process = self._pipes[index], self._processes[index]
        try:
            if not process.is_alive() and not pipe.poll():
                raise EOFError  # a child of the worker still holds the pipe open
            error, result = pipe.recv()
        except (EOFError, OSError):
            process.join(PATIENCE_SECONDS)
            message = f"Environment worker {index} died (exit status {process.exitcode})."
            if process_context().get_start_method() == "spawn":
                message += ' A script with workers needs the guard: if __name__ == "__main__".'
            raise WorkerError(message) from None
        return error, result


def _results(replies: Sequence[Reply]) -> list[Any]:
    for error, _ in replies:
        if error is not None:
            raise error
    return [result for _, result in replies]


def _serve(pipe: Connection, build: Callable[[], Any]) -> None:
    # Signals reach the whole process group, but the main process must finish its round.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if SHOW_STACK:
        faulthandler.register(SHOW_STACK, 2, all_threads=False)
    die_with_parent()
    torch.set_num_threads(1)
    try:
        with contextlib.closing(build()) as held:
            pipe.send((None, None))
            while (request := pipe.recv()) is not None:
                function, args = request
                try:
                    pipe.send((None, function(held, *args)))
                except Exception as error:
                    _report(pipe, error)
    except Exception as error:
        _report(pipe, error)


def _report(pipe: Connection, error: Exception) -> None:
    report = WorkerError(f"An environment worker failed:\n\n{traceback.format_exc()}")
    with contextlib.suppress(OSError):
        pipe.send((error if isinstance(error, UserError) else report, None))
