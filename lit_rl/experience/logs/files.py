"""A table's columns, a piece at a time, from a file or from memory."""

import itertools
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lit_rl.storage.table import open_table
from lit_rl.support.devices import on_host
from lit_rl.support.machine import require_room
from lit_rl.support.messages import UserError, first_line, import_extra

CELLS_IN_A_PIECE = 2**20
SAMPLED_ROWS = 1_000
TOO_LARGE = "Use fewer rows or columns"


class Piece(NamedTuple):
    rows: np.ndarray
    """As a message calls them."""
    columns: Mapping[str, np.ndarray]
    decimals: str = "."
    """The marks that text may have before a fraction."""


class Columns(NamedTuple):
    names: list[str]
    read: Callable[[Sequence[str]], tuple[int, Iterator[Piece]]]
    """From the wanted names to the most rows that there can be, and the pieces."""


def pandas() -> Any:
    return import_extra("pandas", "logs", "Reading a table")


def open_columns(source: Any, likely_names: Sequence[str]) -> Columns:
    if isinstance(source, Mapping):
        return _of_arrays({str(name): np.asarray(on_host(one)) for name, one in source.items()})
    if not isinstance(source, Path):
        return _of_arrays({str(name): _of_series(one) for name, one in source.items()})
    try:
        if source.suffix.lower() == ".npz":
            return _of_archive(source)
        if source.suffix.lower() in (".parquet", ".pq"):
            return _of_parquet(source)
        if zipfile.is_zipfile(source):
            raise ValueError("it is a workbook or an archive. Save the sheet as CSV")
        return _of_text(source, likely_names)
    except UserError:
        raise
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(f"It cannot be read: {first_line(error).rstrip('.')}.") from error


def _of_series(series: Any) -> np.ndarray:
    values: np.ndarray = series.to_numpy()
    has_rows = values.dtype == object and len(values) and isinstance(values[0], list | np.ndarray)
    return np.array(values.tolist()) if has_rows else values


def _of_arrays(arrays: Mapping[str, np.ndarray]) -> Columns:
    def read(wanted: Sequence[str]) -> tuple[int, Iterator[Piece]]:
        chosen = {name: np.atleast_1d(arrays[name]) for name in wanted}
        if len(lengths := {len(one): name for name, one in chosen.items()}) > 1:
            each = ", and ".join(f"'{name}' {length:,}" for length, name in lengths.items())
            raise UserError(f"Its arrays must have a row for each step, but in rows {each}.")
        return (length := min(lengths)), iter([Piece(np.arange(length), chosen)])

    return Columns(list(arrays), read)


def _of_archive(path: Path) -> Columns:
    with zipfile.ZipFile(path) as archive:
        require_room("It", sum(one.file_size for one in archive.infolist()), TOO_LARGE)
    return _of_arrays(np.load(path, allow_pickle=False))


def _of_parquet(path: Path) -> Columns:
    file = import_extra("pyarrow.parquet", "logs", "Reading Parquet").ParquetFile(path)

    def pieces(wanted: Sequence[str]) -> Iterator[Piece]:
        start = 1
        for batch in file.iter_batches(max(1, CELLS_IN_A_PIECE // len(wanted)), columns=wanted):
            rows = np.arange(start, start := start + len(batch))
            yield Piece(rows, {name: _of_series(batch[name].to_pandas()) for name in wanted})

    return Columns(file.schema_arrow.names, lambda wanted: (file.metadata.num_rows, pieces(wanted)))


def _of_text(path: Path, likely_names: Sequence[str]) -> Columns:
    with open_table(path, likely_names=likely_names) as table:
        sample = list(itertools.islice(table.cells(), SAMPLED_ROWS))
    names, width, above = table.columns, table.width, table.header_line

    def pieces(wanted: Sequence[str]) -> Iterator[Piece]:
        places = {name: names.index(name) for name in wanted}
        cells = (row[place] for row in sample for place in places.values() if row[place:])
        decimals = _decimal_marks(cells, table.delimiter)
        try:
            with pandas().read_csv(
                path,
                sep=table.delimiter,
                decimal=decimals[0],
                encoding=table.encoding,
                encoding_errors="replace",
                skiprows=above,
                names=range(width + 1),  # one more, to catch a row that has too many
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,  # so that rows keep their numbers
                keep_default_na=False,  # None or NA may be a label
                na_values=[""],
                low_memory=False,
                chunksize=max(1, CELLS_IN_A_PIECE // width),
            ) as frames:
                for frame in frames:
                    yield _piece_of(frame, places, len(names), above + 1, decimals)
        except pandas().errors.ParserError as error:
            raise UserError(f"{first_line(error).rpartition('error: ')[2]}. Correct it.") from None

    def read(wanted: Sequence[str]) -> tuple[int, Iterator[Piece]]:
        if not sample:
            return 0, iter([])
        row_bytes = np.mean([sum(map(len, row)) + width for row in sample])
        require_room("It", int(path.stat().st_size / row_bytes) * 4 * len(wanted), TOO_LARGE)
        with open(path, "rb") as file:
            blocks = iter(partial(file.read, 2**22), b"")
            ends = sum(block.count(b"\n") or block.count(b"\r") for block in blocks)
        return ends + 1, pieces(wanted)

    return Columns(names, read)


def _piece_of(
    frame: Any, places: Mapping[str, int], named: int, first: int, decimals: str
) -> Piece:
    if (is_long := frame.iloc[:, named:].notna().any(axis=1)).any():
        raise UserError(f"Row {first + is_long.idxmax():,} has more values than there are columns.")
    frame = frame[list(places.values())].dropna(how="all")
    columns = {name: frame[place].to_numpy() for name, place in places.items()}
    return Piece(frame.index.to_numpy() + first, columns, decimals)


def _decimal_marks(cells: Iterator[str], delimiter: str) -> str:
    """That of the first rows; or both, if those rows have only whole numbers."""
    numbers = [
        one for one in map(str.strip, cells) if re.fullmatch(r"[-+]?\d*[.,]\d+([eE].*)?", one)
    ]
    with_commas = [one for one in numbers if "," in one]
    if len(numbers) > 2 * len(with_commas):
        return "."
    could_group = all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", one) for one in with_commas)
    if with_commas and could_group and delimiter != ";":
        raise UserError(
            f"It holds {with_commas[0]}, whose comma could part thousands or decimals. Save it "
            "without separators of thousands, and with decimal points."
        )
    return "," if with_commas else ".," if delimiter == ";" else "."
