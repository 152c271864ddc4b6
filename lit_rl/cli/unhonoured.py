"""Refusing the flags that would do nothing for the checkpoint that they come with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lit_rl.experience.replay import segments
from lit_rl.settings.common import COMMON
from lit_rl.settings.declaration import Role
from lit_rl.storage.checkpoints import KEY
from lit_rl.storage.folder import RunFolder, folder_name
from lit_rl.storage.identity import changed_in_role
from lit_rl.storage.reopening import log_roots
from lit_rl.support.messages import UserError

ONLY_FOR_FIT = (
    *("max_steps", "min_steps", "max_epochs", "min_epochs", "max_time"),
    *("limit_train_batches", "enable_checkpointing", "enable_model_summary", "detect_anomaly"),
)
NEW_RUN = "To start a new run from these weights, fit with --config and --model.init_from."


def refuse_for_a_resume(
    checkpoint: Mapping[str, Any], path: Path, settings: Any, arguments: Mapping[str, Any]
) -> None:
    """``settings`` are the parser's, and ``arguments`` the new model's in their stored forms."""
    header, folder, saved = checkpoint[KEY], RunFolder.holding(path), checkpoint["hyper_parameters"]

    def keeps(role: Role) -> bool:
        return not changed_in_role(role, COMMON, saved, arguments)

    if not (_can_resume(header, path) and keeps(Role.TASK)):
        return  # it begins anew in a new folder, where all of these count
    seed = settings.seed_everything
    if not isinstance(seed, bool) and seed != header["seed"]:
        raise UserError(
            f"seed_everything is {seed}, but a resume goes on with the run's own random numbers, "
            f"from seed {header['seed']}. Leave it out. {NEW_RUN}"
        )
    if folder is None or path.name != folder.last.name or not keeps(Role.EVALUATION_TASK):
        return
    stays = f"a resume goes on in its own folder, {folder.path}. Leave it out, or move that folder."
    if not _is_its_name(settings.name, header, folder):
        raise UserError(f"name is {settings.name}, but {stays} {NEW_RUN}")
    if not _is_its_root(root := settings.trainer.default_root_dir, header, path):
        raise UserError(f"trainer.default_root_dir is {root}, but {stays} {NEW_RUN}")


def refuse_for_scoring(
    command: str, checkpoint: Mapping[str, Any], path: Path, flags: Mapping[str, Any]
) -> None:
    """A config file may be a whole run's, and a flag may repeat what the run was given."""
    header = checkpoint[KEY]
    reasons = dict.fromkeys((f"trainer.{name}" for name in ONLY_FOR_FIT), "trains nothing")
    if flags.get("trainer.precision") not in (32, "32-true"):
        reasons["trainer.precision"] = "always acts in float32, as predict does"
    if not _is_its_name(flags.get("name"), header, RunFolder.holding(path)):
        reasons["name"] = "makes no run folder"
    if not _is_its_root(flags.get("trainer.default_root_dir"), header, path):
        reasons["trainer.default_root_dir"] = "makes no run folder"
    stored = {f"trainer.{name}": value for name, value in header["trainer"].items()}
    for flag, value in flags.items():
        if flag in reasons and value != stored.get(flag):
            raise UserError(f"--{flag} would do nothing: {command} {reasons[flag]}. Leave it out.")


def _can_resume(header: Mapping[str, Any], path: Path) -> bool:
    if (run := header.get("run")) is None:
        return False
    manifest = run["replay"]
    return not manifest or segments.is_present(segments.folder_of(path, manifest, 0), manifest)


def _is_its_name(name: Any, header: Mapping[str, Any], folder: RunFolder | None) -> bool:
    if name in (None, header["name"]):
        return True
    return folder is not None and folder_name(str(name)) == folder.path.resolve().parent.name


def _is_its_root(root: Any, header: Mapping[str, Any], path: Path) -> bool:
    if root is None or str(root) == header["trainer"].get("default_root_dir"):
        return True
    return Path(str(root)).expanduser().resolve() in log_roots(path)
