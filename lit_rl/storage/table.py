"""Reading a CSV file row by row, whichever program saved it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path

import webencodings

from lit_rl.support.messages import UserError

DELIMITERS = ",;\t"
CHUNK_BYTES = 2**14
LONGEST_LINE = 2**20
SNIFFED_CHARACTERS = 80
TITLE_LINES = 20
NO_ROW = re.compile(r'sep=.?\s*|[,;"\s]*')
"""Excel's note of its separator, or empty cells."""


class Table:
    """A file's column names, without their padding, and then its rows' cells as text."""

    def __init__(self, chunks: Iterable[str], encoding: str, torn: re.Pattern[str] | None) -> None:
        self.encoding, self.line_number = encoding, 0
        self.columns: list[str] = []
        self._lines = self._filled_lines(chunks, torn)

    def read_header(self, likely_names: Sequence[str]) -> None:
        """With ``likely_names``, the header is the first line that holds most of them."""
        numbered = [
            (line, self.line_number)
            for line in islice(self._lines, TITLE_LINES if likely_names else 1)
        ]
        lines, names = [line for line, _ in numbered], [name.casefold() for name in likely_names]
        scores = [(sum(n in line.casefold() for n in names), -i) for i, line in enumerate(lines)]
        place = -max(scores, default=(0, 0))[1]
        header, self.header_line = numbered[place] if numbered else ("", 0)
        # The tab gives a table of one column a separator too.
        sample, sniffer = header.strip()[:SNIFFED_CHARACTERS] + "\t", csv.Sniffer()
        sniffer.preferred = sorted(DELIMITERS, key=sample.find)  # a later one may be in a name
        self.delimiter = sniffer.sniff(sample, DELIMITERS).delimiter
        self._rows = csv.reader(
            chain([header], lines[place + 1 :], self._lines),
            delimiter=self.delimiter,
            skipinitialspace=True,
        )
        self.columns = [name.strip() for name in next(self._rows)]
        self.width = len(self.columns)
        """With those at the end that have no name."""
        while self.columns and not self.columns[-1]:
            self.columns.pop()
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("two columns have the same name")

    def cells(self) -> Iterator[list[str]]:
        """Each row's, however many it has."""
        return self._rows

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
def open_table(
    path: Path, torn: re.Pattern[str] | None = None, likely_names: Sequence[str] = ()
) -> Iterator[Table]:
    """A ``ValueError`` inside the block becomes a refusal that names the file and the row.

    What ``torn`` matches is cut from a last line that has no line end.
    """
    with open(path, "rb") as file:
        # Bytes of another encoding pass through unchanged.
        chunks, encoding = webencodings.iter_decode(
            iter(partial(file.read, CHUNK_BYTES), b""), "utf-8", errors="surrogateescape"
        )
        table = Table(chunks, encoding.codec_info.name, torn)
        try:
            table.read_header(likely_names)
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
