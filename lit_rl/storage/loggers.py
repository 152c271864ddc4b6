"""A run's two records of its metrics. Both can go back to the step of a checkpoint."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only

from lit_rl.storage.metrics import Row, read_rows, spelt_as
from lit_rl.support.files import atomic_write

ROWS_AT_ONCE = 100


class EventsLogger(TensorBoardLogger):
    """TensorBoard events straight in the run's folder, hiding any from after ``step``."""

    def __init__(self, folder: Path, step: int) -> None:
        super().__init__(folder, name="", version="")
        from lit_rl.storage.events import EventsWriter  # TensorBoard is slow to import

        self._writer = EventsWriter(folder, step)

    @property
    def experiment(self) -> Any:
        return self._writer

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """They are in config.yaml."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        # Lightning's own would report a full disk as a value of the wrong type.
        for name, value in metrics.items():
            self.experiment.add_scalar(name, value, step)

    def save(self) -> None:
        """Events are written as they come, and hparams.yaml would repeat config.yaml."""


class MetricsLogger(Logger):
    """``metrics.csv``, with one row for each step however many calls report on it."""

    def __init__(self) -> None:
        super().__init__()
        self._path: Path | None = None
        self._columns = ["step"]
        self._logged = {"step"}
        """The names that this run has given, which a spreadsheet may hold in another case."""
        self._last_row: Row = {}
        self._last_row_offset = self._size = 0

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @rank_zero_only
    def open(self, path: Path, step: int) -> None:
        """Start the file, or go on with it as it was at ``step``."""
        self._rewrite(path, (row for row in read_rows(path) if int(row["step"]) <= step))
        self._path = path

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """They are in config.yaml."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if self._path is None:
            return
        merges = bool(self._last_row) and (step or 0) <= int(self._last_row["step"])
        values = {name: f"{float(value):.9g}" for name, value in metrics.items() if name != "step"}
        row = {**(self._last_row if merges else {"step": str(step or 0)}), **values}
        was_edited = not self._path.exists() or self._path.stat().st_size != self._size
        self._logged.update(values)
        if was_edited or not row.keys() <= set(self._columns):
            columns = spelt_as(self._logged, self._columns)
            spelling = dict(zip(self._columns, columns, strict=True))
            row = {spelling.get(name, name): value for name, value in row.items()}
            rows = _ending_with(read_rows(self._path, [*columns, *row]), row)
            self._rewrite(self._path, rows, [*columns, *row])
            return
        with open(self._path, "r+b") as file:
            self._last_row_offset = file.seek(self._last_row_offset if merges else self._size)
            file.write(self._lines(self._columns, row))
            self._size = file.truncate()
        self._last_row = row

    @rank_zero_only
    def save(self) -> None:
        if self._path is not None:
            with open(self._path, "ab") as file:
                os.fsync(file.fileno())

    def _rewrite(self, path: Path, rows: Iterator[Row], new_columns: Iterable[str] = ()) -> None:
        """The rows come from the file itself, which Windows replaces only once they have ended."""
        with atomic_write(path) as file:
            batch = list(islice(rows, ROWS_AT_ONCE))
            columns = list(dict.fromkeys(["step", *(batch[0] if batch else ()), *new_columns]))
            size, last = file.write(self._lines(columns, {name: name for name in columns})), {}
            while batch:
                size += file.write(self._lines(columns, *batch))
                last, batch = batch[-1], list(islice(rows, ROWS_AT_ONCE))
        self._columns, self._last_row, self._size = columns, last, size
        self._last_row_offset = size - len(self._lines(columns, last))

    @staticmethod
    def _lines(columns: list[str], *rows: Row) -> bytes:
        text = io.StringIO()
        cells = ([row.get(name, "") for name in columns] for row in rows)
        csv.writer(text, lineterminator="\n").writerows(cells)
        return text.getvalue().encode(errors="surrogateescape")


def _ending_with(rows: Iterable[Row], last: Row) -> Iterator[Row]:
    yield from (row for row in rows if row["step"] != last["step"])
    yield last
