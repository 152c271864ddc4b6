"""Writing files so that a kill or a full disk leaves the previous version whole."""

import os
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

REPLACE_ATTEMPTS, PAUSE_SECONDS = 100, 0.1
DOS_FOLDER = 0x10


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write to a sibling, sync it, and only then give it the name."""
    partial = path.with_name(f"{path.name}.partial")
    partial.unlink(missing_ok=True)  # in a stranger's folder it could link to any file
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _replace(source: Path, target: Path) -> None:
    """Windows refuses while either is open: in a report, a sweep's progress or a virus scanner."""
    for _ in range(REPLACE_ATTEMPTS - 1 if sys.platform == "win32" else 0):
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(PAUSE_SECONDS)
    os.replace(source, target)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def is_whole_archive(file: BinaryIO) -> bool:
    """Whether every member of a zip file has its checksum. Leaves the file at its start."""
    try:
        with zipfile.ZipFile(file) as archive:
            # torch reads nothing from a member that is marked as a folder, and says nothing.
            is_plain = not any(member.external_attr & DOS_FOLDER for member in archive.infolist())
            return is_plain and archive.testzip() is None
    except Exception:  # damage to a header can show as nearly any error
        return False
    finally:
        file.seek(0)
