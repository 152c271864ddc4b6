"""sweep.json, which sets a sweep's runs apart from ``fit``'s and says what each has completed."""

import json
from pathlib import Path
from typing import Any

from lit_rl.settings.common import budget_name
from lit_rl.storage.bounded import read_stored
from lit_rl.support.files import write_text
from lit_rl.support.messages import UserError

FORMAT_VERSION = 1
MARK = "sweep.json"
STUDY = "study.log"
"""Optuna's record, which sets apart a folder of ``tune``'s trials."""

Budget = dict[str, int | None]


def budget_of(config: dict[str, Any]) -> Budget:
    arguments = config["model"]["init_args"]
    return {name: arguments.get(name) for name in (budget_name(arguments), "total_episodes")}


def has_completed(path: Path, config: dict[str, Any]) -> bool:
    """Whether a sweep has trained the run in this folder to its end, under this config's budget."""
    return bool(read_mark(path).get("completed") == budget_of(config))


def read_mark(path: Path) -> dict[str, Any]:
    try:
        mark = dict(read_stored(path / MARK))
    except (OSError, TypeError, ValueError):
        return {}  # the checkpoint then says how far the run is
    if mark.get("format") != FORMAT_VERSION:
        raise UserError(
            f"{path / MARK} has a newer format ({mark.get('format')}) than this lit_rl reads "
            f"({FORMAT_VERSION}). Upgrade lit_rl."
        )
    return mark


def write_mark(path: Path, completed: Budget | None) -> None:
    write_text(path / MARK, json.dumps({"format": FORMAT_VERSION, "completed": completed}) + "\n")
