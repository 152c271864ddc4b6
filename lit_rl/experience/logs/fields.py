"""A table's pieces as one array for each role: numbers, flags, and numbers for labels."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from unicodedata import normalize

import numpy as np

from lit_rl.experience.logs.files import TOO_LARGE, Piece, pandas
from lit_rl.experience.logs.roles import NOT_UTF_8, SEVERAL, Roles
from lit_rl.experience.logs.times import as_seconds
from lit_rl.support.machine import require_room
from lit_rl.support.messages import UserError

FLAGS = ("terminations", "truncations", "masks")
PRECISE = ("episodes", "times")
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
MOST_LABELS, MOST_NUMBERED_LABELS = 1_000, 16
AMOUNT = re.compile(r"\W*\d")
LARGEST = float(np.finfo(np.float32).max)


@dataclass
class Fields:
    """Each array has a spare row at its end, and belongs to us."""

    roles: Roles
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    length: int = 0
    labels: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each column of text, the number of each label."""

    def fill(self, most_rows: int, pieces: Iterator[Piece]) -> None:
        for piece in (one for one in pieces if len(one.rows)):
            if not self.arrays:
                self._allocate(most_rows + 1, piece)
            rows = slice(self.length, self.length + len(piece.rows))
            for role, columns in self.roles.items():
                target, start = self.arrays[role][rows].reshape(len(piece.rows), -1), 0
                for name, values in zip(self._label_names(role), columns.values(), strict=True):
                    numbers = self._numbers(role, name, values, piece).reshape(len(target), -1)
                    target[:, start : (start := start + numbers.shape[1])] = numbers
            self.length = rows.stop
        if self.length < 2:
            raise UserError(f"It has {self.length} rows below its header, and a step needs two.")
        self._sort_labels()

    def _label_names(self, role: str) -> list[str]:
        """A next observation's labels are those of the observation in its place."""
        names = list(self.roles["observations" if role == "next_observations" else role])
        if len(names) != len(self.roles[role]):
            raise UserError("next_observations must name as many columns as observations does.")
        return names

    def _allocate(self, rows: int, piece: Piece) -> None:
        layouts = {}
        for role, columns in self.roles.items():
            first, *_ = own = [piece.columns[column] for column in columns.values()]
            shape: tuple[int, ...] = (sum(math.prod(one.shape[1:]) for one in own),)
            if role not in SEVERAL and shape != (1,):
                raise UserError(f"{role} must have one value for each row, not {shape[0]}.")
            is_whole = len(own) == 1 and first.ndim > 2
            kind: type = np.uint8 if is_whole and first.dtype == np.uint8 else np.float32
            kind = np.bool_ if role in FLAGS else np.float64 if role in PRECISE else kind
            layouts[role] = (first.shape[1:] if is_whole else shape * (role in SEVERAL)), kind
            if role in ("observations", "actions", "episodes"):
                for name, values in zip(columns, own, strict=True):
                    if _are_labels(values, role):
                        self.labels[name] = {}
        each = sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layouts.values())
        require_room("It", rows * each, TOO_LARGE)
        self.arrays = {role: np.zeros((rows, *shape), t) for role, (shape, t) in layouts.items()}

    def _numbers(self, role: str, name: str, column: str, piece: Piece) -> np.ndarray:
        numbers = values = piece.columns[column]
        if role == "times":
            return as_seconds(values)
        if name in self.labels:
            numbers = self._numbered(name, values, is_limited=role != "episodes")
        elif values.dtype.kind not in "biuf":
            numbers = _from_text(values, piece.decimals)
        is_good = (numbers == 0) | (numbers == 1) if role in FLAGS else np.abs(numbers) <= LARGEST
        if not is_good.all():
            place = np.unravel_index(is_good.argmin(), is_good.shape)
            cell, wanted = values[place], "0 or 1" if role in FLAGS else "a finite number"
            found = "is empty or NaN" if cell != cell or cell is None else f"holds {str(cell)!r}"
            raise UserError(
                f"Row {piece.rows[place[0]]:,} of the column {column!r} {found}, where "
                f"{'a label' if name in self.labels else wanted} belongs. Correct it, or drop "
                "the row. A gap needs a column of times or of truncations."
            )
        return numbers

    def _numbered(self, name: str, values: np.ndarray, is_limited: bool) -> np.ndarray:
        known, (codes, found) = self.labels[name], pandas().factorize(values)
        numbers = [known.setdefault(str(one).strip(), len(known)) for one in found]
        if is_limited and len(known) > MOST_LABELS:
            raise UserError(
                f"The column {name!r} holds over {MOST_LABELS:,} different texts, such as "
                f"{next(iter(known))!r}. Write numbers plainly, or leave it out."
            )
        if is_limited and any("\ufffd" in one for one in known):
            raise UserError(f"The column {name!r} holds labels.{NOT_UTF_8}")
        if is_limited:
            _require_words(name, known)
        numbered: np.ndarray = np.array([*numbers, np.nan])[codes]  # an empty cell has the code -1
        return numbered

    def _sort_labels(self) -> None:
        """So that their numbers do not depend on the order of the rows."""
        for role in {"observations", "actions", "next_observations"} & self.roles.keys():
            for index, name in enumerate(self._label_names(role)):
                if name in self.labels:
                    if self.arrays[role].shape[1] != len(self.roles[role]):
                        raise UserError(
                            f"Beside the labels in {name!r}, each of {role} must be one column."
                        )
                    ranks = np.argsort(np.argsort(list(self.labels[name])))
                    self.arrays[role][:, index] = ranks[
                        self.arrays[role][:, index].astype(np.int32)
                    ]
        self.labels = {
            k: {one: i for i, one in enumerate(sorted(v))} for k, v in self.labels.items()
        }


def _require_words(column: str, labels: Collection[str]) -> None:
    """Refuse amounts and dates, and two spellings of one word."""
    if len(amounts := [one for one in labels if AMOUNT.match(one)]) > MOST_NUMBERED_LABELS:
        raise UserError(
            f"The column {column!r} holds amounts or dates as text, such as {amounts[0]!r}. Write "
            "plain numbers, without units. From a date, give what matters, such as the hour."
        )
    seen: dict[str, str] = {}
    for label in labels:
        if (first := seen.setdefault(normalize("NFKC", label).casefold(), label)) != label:
            raise UserError(
                f"The column {column!r} holds both {first!a} and {label!a}. Spell them alike, or "
                "more clearly apart."
            )


def _are_labels(values: np.ndarray, role: str) -> bool:
    """Text among numbers is a mistake. Only episodes may be named in any way."""
    if values.dtype.kind in "biuf" or values.ndim > 1:
        return values.dtype.kind in "iu" and role == "episodes" and np.abs(values).max() > 2**53
    if role == "episodes":
        return True
    first = pandas().Series(values[:1_000]).dropna().astype(str).str.strip()
    is_number = first.str.fullmatch(r"(?i)[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf)") | first.isin(
        ["True", "False"]
    )
    return len(first) > 0 and not is_number.any()


def _from_text(values: np.ndarray, decimals: str) -> np.ndarray:
    """NaN for what is no number."""
    texts = pandas().Series(values.ravel()).astype(str).str.strip().str.lower()
    if decimals == ",":  # a point would then part thousands
        texts = texts.mask(texts.str.contains(".", regex=False))
    if "," in decimals:
        texts = texts.str.replace(",", ".", regex=False)
    numbers = pandas().to_numeric(texts.str.replace("\u2212", "-"), errors="coerce")
    parsed: np.ndarray = numbers.fillna(texts.map(TRUTHS)).to_numpy(float).reshape(values.shape)
    return parsed
