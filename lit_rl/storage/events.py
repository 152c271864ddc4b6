"""TensorBoard's writer without its thread, which meets a full disk at a moment of its own and
prints a traceback. Here the call that logs gets the ``OSError``."""

import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import FileWriter, SummaryWriter


class EventFile(FileWriter):
    def __init__(self, folder: Path, step: int) -> None:
        # TensorBoard reads a folder's files in the order of their names.
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        self.add_event(Event(file_version="brain.Event:2"))
        # Each start but the first hides what earlier files hold from its step on.
        self.add_event(Event(session_log=SessionLog(status=SessionLog.START)), step + 1)

    def add_event(
        self, event: Event, step: int | None = None, walltime: float | None = None
    ) -> None:
        event.wall_time = time.time() if walltime is None else walltime
        if step is not None:
            event.step = int(step)
        with open(self._path, "ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def get_logdir(self) -> str:
        return str(self._path.parent)

    def flush(self) -> None:
        """Each event is written as it comes."""

    def close(self) -> None:
        """The file is not kept open."""


class EventsWriter(SummaryWriter):
    all_writers: Any

    def __init__(self, folder: Path, step: int) -> None:
        self._file = EventFile(folder, step)
        super().__init__(str(folder))

    def _get_file_writer(self) -> EventFile:
        self.all_writers = self.all_writers or {self.log_dir: self._file}  # None after a close
        return self._file
