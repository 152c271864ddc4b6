"""What makes two runs the same: the settings that differ from their defaults."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lit_rl.settings.arguments import Arguments
from lit_rl.settings.common import BUDGETS
from lit_rl.settings.declaration import Role, names_in_role
from lit_rl.settings.stored_forms import unmarked
from lit_rl.storage.bounded import read_stored
from lit_rl.storage.folder import RunFolder


def same_setting(saved: Any, now: Any) -> bool:
    """Whether a stored setting is the one given now. Both are in their stored forms.

    Formats 1 and 2 held a list for a tuple or an array, and text for a path.
    """
    return _equal(saved, now) or _equal(saved, unmarked(now))


def changed_in_role(
    role: Role, arguments: Arguments, saved: Mapping[str, Any], now: Mapping[str, Any]
) -> list[str]:
    """The ``arguments`` in this role whose values differ. All empty values are alike."""
    names = names_in_role(arguments, role)
    return [n for n in names if not same_setting(saved.get(n) or None, now.get(n) or None)]


def _equal(first: Any, second: Any) -> bool:
    """As ``==``, but NaN equals itself."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_equal(first[k], second[k]) for k in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_equal, first, second))
    return bool(first == second or (first != first and second != second))


def identity(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Without the seed, the budget, where the run lies, and how long one command may take."""
    model, trainer = config["model"], config.get("trainer", {})
    arguments = _without(_changed(unmarked(model["init_args"]), defaults), *BUDGETS)
    return _without(config, "seed_everything") | {
        "model": {**model, "init_args": arguments},
        "trainer": _without(trainer, "default_root_dir", "max_time"),
    }


def _without(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in names}


def _changed(
    arguments: Mapping[str, Any], defaults: Mapping[str, Any], prefix: str = ""
) -> dict[str, Any]:
    return {
        name: _changed(value, defaults, f"{prefix}{name}.") if isinstance(value, dict) else value
        for name, value in arguments.items()
        if defaults.get(f"{prefix}{name}", inspect.Parameter.empty) != value
    }


def saved_config(path: Path) -> dict[str, Any] | None:
    """None where it is missing or damaged: such a folder is left alone."""
    try:
        config: dict[str, Any] = read_stored(RunFolder(path).config)
        identity(config, {})
        arguments = config["model"]["init_args"]
        counts = [config["seed_everything"], arguments.get("total_steps", 0)]
        counts.append(arguments.get("total_episodes") or 0)
        return config if all(count == int(count) for count in counts) else None
    except (OSError, AttributeError, KeyError, OverflowError, TypeError, ValueError):
        return None


def runs_like(
    parent: Path,
    config: Mapping[str, Any],
    defaults: Mapping[str, Any],
    any_seed: bool,
    but: Sequence[str] = (),
) -> Iterator[RunFolder]:
    """Among the versions in ``parent``, those whose model has these settings, newest first."""

    def model_of(config: Mapping[str, Any]) -> Any:
        model = identity(config, defaults)["model"]
        return {**model, "init_args": _without(model["init_args"], *but)}

    wanted = model_of(config)
    saves = parent.glob("version_*/checkpoints/last.ckpt")
    for last in sorted(saves, key=lambda path: -path.stat().st_mtime):
        saved = saved_config(folder := last.parent.parent)
        if not saved or not (any_seed or saved["seed_everything"] == config["seed_everything"]):
            continue
        if _equal(model_of(saved), wanted):
            yield RunFolder(folder)
