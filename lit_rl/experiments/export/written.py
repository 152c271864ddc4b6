"""An export in any format, before it is checked and written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Port(NamedTuple):
    """An input or an output."""

    name: str
    dtype: str
    shape: Sequence[int | str]
    source: str
    """Its name in ``WholePolicy``."""


@dataclass
class Export:
    files: dict[Path, bytes]
    run: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]
    """What the files compute, from batches of all the policy's inputs to its own outputs."""
    how_it_ran: str
    inputs: list[Port]
    outputs: list[Port]
    remark: str = ""
