"""Reading a CSV file row by row, whichever program saved it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import webencodings

from lit_rl.support.messages import UserError

DELIMITERS = ",;\t"
CHUNK_BYTES = 2**14
LONGEST_LINE = 2**20
SNIFFED_CHARACTERS = 80
NO_ROW = re.compile(r'sep=.?\s*|[,;"\s]*')
"""Excel's note of its separator, or empty cells."""


class Table:
    """A file's column names, without their padding, and then its rows' cells as text."""

    def __init__(self, chunks: Iterable[str], torn: re.Pattern[str] | None) -> None:
        self.line_number = 0
        self.columns: list[str] = []
        self._lines = self._filled_lines(chunks, torn)

    def read_header(self) -> None:
        header = next(self._lines, "")
        # The tab gives a table of one column a separator too.
        sample, sniffer = header.strip()[:SNIFFED_CHARACTERS] + "\t", csv.Sniffer()
        sniffer.preferred = sorted(DELIMITERS, key=sample.find)  # a later one may be in a name
        self.delimiter = sniffer.sniff(sample, DELIMITERS).delimiter
        self._rows = csv.reader(
            chain([header], self._lines), delimiter=self.delimiter, skipinitialspace=True
        )
        self.columns = [name.strip() for name in next(self._rows)]
        while self.columns and not self.columns[-1]:
            self.columns.pop()
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("two columns have the same name")

    def __iter__(self) -> Iterator[list[str]]:
        """Each row has a cell for each column."""
        width = len(self.columns)
        for cells in self._rows:
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    raise ValueError("it has more values than there are columns")
                cells = (cells + [""] * width)[:width]
            yield cells

    def _filled_lines(self, chunks: Iterable[str], torn: re.Pattern[str] | None) -> Iterator[str]:
        for line in _lines(chunks, torn):
            self.line_number += 1
            if len(line) > LONGEST_LINE:
                raise ValueError(f"it is longer than the limit of {LONGEST_LINE:,} characters")
            if not NO_ROW.fullmatch(line):
                yield line


@contextmanager
def open_table(path: Path, torn: re.Pattern[str] | None = None) -> Iterator[Table]:
    """A ``ValueError`` inside the block becomes a refusal that names the file and the row.

    What ``torn`` matches is cut from a last line that has no line end.
    """
    with open(path, "rb") as file:
        # Bytes of another encoding pass through unchanged.
        chunks, _ = webencodings.iter_decode(
            iter(partial(file.read, CHUNK_BYTES), b""), "utf-8", errors="surrogateescape"
        )
        table = Table(chunks, torn)
        try:
            table.read_header()
            yield table
        except (ValueError, csv.Error) as error:
            problem = f"{path}, row {table.line_number}: {error}."
            raise UserError(f"{problem} The file is unchanged: correct that row.") from error


def _lines(chunks: Iterable[str], torn: re.Pattern[str] | None) -> Iterator[str]:
    last = ""
    for chunk in chunks:
        *whole, last = io.StringIO(last + chunk, newline="").readlines() or [""]
        yield from whole
        if len(last) > LONGEST_LINE:
            yield last  # to be refused, before it fills the memory
    yield last if not torn or last.endswith(("\n", "\r")) else torn.sub("", last.rstrip("\0"))
