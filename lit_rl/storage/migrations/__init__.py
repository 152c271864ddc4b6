"""From each released format to the next. A step changes the checkpoint in place."""

from collections.abc import Callable
from typing import Any

from lit_rl.storage.migrations import from_format_1, from_format_2

STEPS: dict[int, Callable[[dict[str, Any], dict[str, Any]], None]] = {
    1: from_format_1.migrate,
    2: from_format_2.migrate,
}
