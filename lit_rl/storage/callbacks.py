"""The callbacks that can change a run's result, as plain data."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import FunctionType
from typing import Any

from lit_rl.support.imports import import_path

WATCHERS = {
    *("Checkpoint", "ModelCheckpoint", "OnExceptionCheckpoint", "Timer"),
    *("ProgressBar", "RichProgressBar", "TQDMProgressBar", "ModelSummary", "RichModelSummary"),
    *("DeviceStatsMonitor", "LearningRateMonitor", "ThroughputMonitor"),
}
"""Lightning's callbacks that leave a finished run's weights as they would be without them."""
MOST_ITEMS, MOST_LEVELS, MOST_CHARACTERS = 32, 3, 200


def describe_callbacks(callbacks: Iterable[object]) -> list[dict[str, Any]]:
    """A Trainer's own callbacks in the form that a config gives them, without the watchers."""
    return [
        {"class_path": path, "init_args": _arguments_of(callback)}
        for callback in callbacks
        if not (path := import_path(type(callback))).startswith("lit_rl.")
        and WATCHERS.isdisjoint(base.__name__ for base in type(callback).__mro__)
    ]


def listed_callbacks(entries: Any) -> list[tuple[str, dict[str, Any]]]:
    """The class's name and the arguments of each callback in a config, without the watchers."""
    listed = []
    for entry in entries if isinstance(entries, list) else filter(None, [entries]):
        recipe: Any = {"class_path": entry} if isinstance(entry, str) else entry
        name = recipe["class_path"].rpartition(".")[2]
        given = {**(recipe.get("init_args") or {}), **(recipe.get("dict_kwargs") or {})}
        if name not in WATCHERS:
            listed.append((name, {key: value for key, value in given.items() if value is not None}))
    return listed


def _arguments_of(callback: object) -> dict[str, Any]:
    """Lightning keeps no record of them, so these are the attributes named as arguments are."""
    held = {name.lstrip("_"): value for name, value in vars(callback).items()}
    names = inspect.signature(type(callback)).parameters
    return {name: _plain(held[name], MOST_LEVELS) for name in names if name in held}


def _plain(value: Any, levels: int) -> Any:
    """What is not plain data, or is too large for a summary, goes by the name of its type."""
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, str):
        return value[:MOST_CHARACTERS]
    if isinstance(value, FunctionType):  # EMAWeightAveraging keeps its decay only in such a closure
        return f"{value.__name__}({', '.join(_numbers_held_by(inspect.unwrap(value)))})"
    if levels and isinstance(value, Mapping) and len(value) <= MOST_ITEMS:
        return {str(key): _plain(item, levels - 1) for key, item in value.items()}
    if levels and isinstance(value, list | tuple) and len(value) <= MOST_ITEMS:
        return [_plain(item, levels - 1) for item in value]
    return type(value).__name__


def _numbers_held_by(function: FunctionType) -> Iterator[str]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            if isinstance(cell.cell_contents, int | float):
                yield f"{name}={cell.cell_contents}"
