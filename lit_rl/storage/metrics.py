"""Reading metrics.csv row by row, as a run wrote it or as a spreadsheet saved it again."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from lit_rl.storage.table import open_table

Row = dict[str, str]
"""Every column's text, as a run writes it: a number, or nothing."""

THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
# What a kill can leave of a row: part of its step, or a last cell that is not yet a number.
TORN = re.compile(r"^\d*$|(?<=,)(-|-?[\d.]+e[-+]?|-?in?|na?)$")


def read_rows(path: Path, names: Collection[str] = ()) -> Iterator[Row]:
    """The file's rows, with the columns for ``names`` spelt as they are there.

    Nothing where there is no file. It stays open until the last row is taken.
    """
    if not path.is_file():
        return
    with open_table(path, TORN) as table:
        columns, previous = spelt_as(["step", *names], table.columns), 0
        if columns and "step" not in columns:
            raise ValueError(
                "no column is called step, and the names of the columns must come first"
            )
        for cells in table:
            row = dict(zip(columns, map(str.strip, cells), strict=True))
            step = _step(row["step"], table.delimiter)
            if step < previous:
                raise ValueError(f"step {step} follows step {previous}, but the steps must rise")
            row["step"], previous = str(step), step
            try:
                sum(map(float, filter(None, row.values())))
            except ValueError:
                # Between commas and beside decimal points, a comma in a number marks thousands.
                has_points = table.delimiter == "," and any("." in cell for cell in cells)
                row = {name: _number(name, cell, has_points) for name, cell in row.items()}
            yield row


def spelt_as(names: Collection[str], columns: Iterable[str]) -> list[str]:
    """The columns, where one that is a missing name in another case takes that name."""
    columns = list(columns)
    missing = {name.strip().casefold(): name for name in names if name not in columns}
    return [one if one in names else missing.pop(one.casefold(), one) for one in columns]


def _number(column: str, cell: str, has_points: bool) -> str:
    text = cell if has_points else cell.replace(",", ".")
    try:
        float(text or 0)
    except ValueError:
        raise ValueError(f"{column} is {cell[:40]!r}, which is not a plain number") from None
    return text


def _step(cell: str, delimiter: str) -> int:
    if cell.isdecimal():
        return int(cell)
    if THOUSANDS_OR_DECIMALS.fullmatch(cell) and (delimiter != "," or "," in cell):
        raise ValueError(f"step is {cell!r}, which has two readings: write it in digits alone")
    step = float(_number("step", cell, has_points=False) or "nan")
    if not step.is_integer():
        raise ValueError(f"step is {cell[:40]!r}, which is not a whole number")
    return int(step)
