"""What must be passed, beside a checkpoint's path, to open a run of ours in another process."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lit_rl.settings.common import NAMING_CLASSES, NAMING_CODE
from lit_rl.settings.stored_forms import from_stored
from lit_rl.storage import trust
from lit_rl.storage.folder import RunFolder

# Limits of one invocation, which would stop the resumed run at once.
NOT_RESUMED = ("max_steps", "max_time", "max_epochs", "fast_dev_run")


def log_roots(checkpoint: Path) -> list[Path]:
    """The log root that the checkpoint's run lies in, if it lies in one."""
    folder = RunFolder.holding(checkpoint)
    return list(folder.path.resolve().parents[2:3]) if folder else []


def resumed_trainer_settings(stored: Mapping[str, Any], checkpoint: Path) -> dict[str, Any]:
    trainer = {key: value for key, value in stored.items() if key not in NOT_RESUMED}
    root = str(trainer.pop("default_root_dir", None) or "")
    if root and trust.is_within(root, log_roots(checkpoint)) and Path(root).is_dir():
        trainer["default_root_dir"] = root
    return trainer


def arguments_to_pass_again(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a model's stored arguments that a checkpoint's word is not enough for."""
    found = {}
    for name in filter(arguments.get, NAMING_CODE):
        value = from_stored(arguments[name])
        try:
            trust.vet_argument(object, name, value)
        except trust.Distrusted:
            found[name] = value
        if name in NAMING_CLASSES and any(mark in repr(value) for mark in ("<locals>", "<lambda>")):
            found[name] = value
    return found


def trainer_settings_to_pass_again(trainer: Mapping[str, Any], checkpoint: Path) -> dict[str, Any]:
    found = {}
    for name, value in trainer.items():
        try:
            trust.vet_trainer_setting(name, value, trust.TRAINERS_PARTS, log_roots(checkpoint))
        except trust.Distrusted:
            found[name] = value
    return found
