"""A run's folder: its name, its files, and the lock that keeps it to one process."""

import errno
import itertools
import json
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from lit_rl.settings.yaml_text import as_document
from lit_rl.storage import FORMAT_VERSION
from lit_rl.storage.bounded import read_stored
from lit_rl.support.files import write_text
from lit_rl.support.messages import UserError, say

DEFAULT_ROOT = Path("logs")
REPORTED_PACKAGES = ("lit_rl", "torch", "lightning", "gymnasium", "numpy")
LONGEST_NAME_BYTES = 200
# Windows keeps these names for devices, and drops a dot or a space from a name's end.
NOT_ON_WINDOWS = re.compile(r"^(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|$))|[. ]$", re.IGNORECASE)
REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "make room"),
    **dict.fromkeys(
        (errno.EACCES, errno.EPERM, errno.EROFS),
        "make the folder writable, or copy it to where you may write,",
    ),
    **dict.fromkeys(
        (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ESTALE),
        "see that nothing moves or deletes the run's files",
    ),
    errno.EIO: "check the disk",
}


def folder_name(text: str) -> str:
    """One path component that stays inside its parent on any system."""
    name = re.sub(r'[/\\:*?"<>|\x00-\x1f]', "_", text).strip()
    name = name.encode(errors="replace")[:LONGEST_NAME_BYTES].decode(errors="ignore")
    if sys.platform == "win32":
        name = NOT_ON_WINDOWS.sub("_", name)
    return name if name.strip(".") else name.replace(".", "_") or "_"


def versions_folder(root: Path, env: str, name: str) -> Path:
    return root / folder_name(env) / folder_name(name)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.summary = path / "summary.json"
        self.metrics = path / "metrics.csv"
        self.videos = path / "videos"
        self.checkpoints = path / "checkpoints"
        self.last = self.checkpoints / "last.ckpt"
        self.best = self.checkpoints / "best.ckpt"
        self._lock: FileLock | None = None
        self._written_config: dict[str, Any] | None = None

    @classmethod
    def create(cls, root: Path, env: str, name: str) -> Self:
        """Claim the next ``version_N``; ``mkdir`` lets only one process have it."""
        parent = versions_folder(root, env, name)
        try:
            parent.mkdir(parents=True, exist_ok=True)
            suffixes = [path.name.removeprefix("version_") for path in parent.glob("version_*")]
            first = max((int(suffix) + 1 for suffix in suffixes if suffix.isdecimal()), default=0)
            for version in itertools.count(first):
                try:
                    (parent / f"version_{version}").mkdir()
                    break
                except FileExistsError:
                    continue
        except OSError as error:
            raise UserError(
                f"No run folder can be made in {root} ({error.strerror}). "
                "Choose another with trainer.default_root_dir."
            ) from error
        return cls(parent / f"version_{version}")

    @classmethod
    def holding(cls, checkpoint: Path) -> Self | None:
        """The run that this checkpoint lies in, if any."""
        checkpoints = checkpoint.parent
        if checkpoints.name != "checkpoints":
            checkpoints = checkpoint.resolve().parent
        folder = cls(checkpoints.parent)
        return (
            folder if checkpoints.name == "checkpoints" and os.path.exists(folder.config) else None
        )

    def lock(self) -> None:
        """Held until ``unlock`` or the end of the process, however that comes."""
        lock = FileLock(self.path / ".lock", thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            message = f"Another process is training in {self.path}. Stop it, or copy the folder."
            raise UserError(message) from None
        except OSError as error:
            remedy = REMEDIES.get(error.errno or 0, "copy it elsewhere")
            raise UserError(
                f"A run cannot go on in {self.path}: {error.strerror or error}. Nothing there has "
                f"changed; {remedy} and fit again."
            ) from error
        self._lock = lock

    def restore_if_gone(self) -> None:
        """Make the folder of a run in progress again, since all but its history is in memory."""
        if self._lock is None or self._written_config is None or os.path.exists(self.config):
            return
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        self.unlock()
        self.lock()
        self.write_config(self._written_config)
        say(
            f"Files of {self.path} were deleted or moved during the run. It goes on there and "
            "can be resumed from its next save, but without its earlier metrics and checkpoints."
        )

    def unlock(self) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    def snapshot(self, steps: int) -> Path:
        return self.checkpoints / f"step_{steps:09d}.ckpt"

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.config, as_document(config))
        self._written_config = config

    def summary_number(self, name: str) -> float | None:
        """None where the summary is missing or damaged."""
        try:
            number = float(read_stored(self.summary)[name])
            return number if math.isfinite(number) else None
        except (OSError, ValueError, KeyError, TypeError, OverflowError):
            return None

    def write_summary(self, summary: dict[str, Any]) -> None:
        versions = {package: _version_of(package) for package in REPORTED_PACKAGES}
        content = {"format": FORMAT_VERSION, **summary, "versions": versions}
        with writing_to(self):
            write_text(self.summary, json.dumps(content, indent=2) + "\n")


@contextmanager
def writing_to(folder: RunFolder | None) -> Iterator[None]:
    """Make a deleted folder again, and put a failure to write there in the user's words."""
    try:
        if folder is not None:
            folder.restore_if_gone()
        yield
    except OSError as error:
        if folder is None or error.errno not in REMEDIES:
            raise  # a user's logger, not the disk
        where = f" ({error.filename})" if error.filename else ""
        failure = f"The run could not be saved in {folder.path}: {error.strerror}{where}."
        remedy = f"No checkpoint is there; {REMEDIES[error.errno]} and fit again."
        if os.path.exists(folder.last):
            remedy = f"Its last checkpoint is whole; {REMEDIES[error.errno]} and resume from it."
        raise UserError(f"{failure} {remedy}") from error


def _version_of(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # run from a checkout that was never installed
        return None
