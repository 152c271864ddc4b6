"""The checkpoint file: versioned, written atomically, and opened without running code."""

import io
import os
import pickle
from pathlib import Path
from typing import Any, BinaryIO

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from lit_rl.storage import FORMAT_VERSION, migrations
from lit_rl.support.files import atomic_write, is_whole_archive
from lit_rl.support.messages import UserError

KEY = "lit_rl"
"""Everything of ours is under this key, beside Lightning's own."""


def read_checkpoint(path: str | os.PathLike[str]) -> dict[str, Any]:
    path = Path(path).expanduser()
    if os.path.isdir(path):
        raise UserError(f"{path} is a folder. Name a file, such as {path}/checkpoints/last.ckpt.")
    try:
        if not path.is_file():  # which raises where a folder on the way may not be read
            raise UserError(f"The checkpoint {path} does not exist. Check the path.")
        with open(path, "rb") as file:
            checkpoint = _load(file, path)
    except OSError as error:
        raise UserError(f"The checkpoint {path} cannot be read: {error.strerror}.") from error
    return brought_up_to_date(checkpoint, path)


def _load(file: BinaryIO, path: Path) -> Any:
    damaged = UserError(f"The checkpoint {path} is cut short or damaged. Copy it again.")
    if not is_whole_archive(file):
        file.seek(0)
        start = file.read(64)
        is_torchs = b"PK\x03\x04".startswith(start[:4]) or b"data.pkl" in start
        raise damaged if is_torchs else _not_ours(path)
    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # torch has no one class for these
        file.seek(0)
        is_torchs = b"data.pkl" in file.read(512) and not isinstance(error, pickle.UnpicklingError)
        raise (damaged if is_torchs else _not_ours(path)) from error


def brought_up_to_date(checkpoint: Any, path: object) -> dict[str, Any]:
    """The same checkpoint, changed in place to today's format."""
    if not isinstance(checkpoint, dict) or not isinstance(header := checkpoint.get(KEY), dict):
        raise _not_ours(path)
    if not isinstance(header.get("format"), int):
        raise _not_ours(path)
    while (version := header.get("format")) in migrations.STEPS:
        migrations.STEPS[version](checkpoint, header)
        header["format"] += 1
    if version != FORMAT_VERSION:
        raise UserError(
            f"{path} has a newer format ({version}) than this lit_rl reads ({FORMAT_VERSION}). "
            "Upgrade lit_rl."
        )
    return checkpoint


def _not_ours(path: object) -> UserError:
    return UserError(f"{path} is not a lit_rl checkpoint. Use one that fit wrote.")


class DurableCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through the temp folder, and neither syncs nor is atomic."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        if "state_dict" in checkpoint and KEY not in checkpoint:
            raise UserError("The model's on_save_checkpoint must call super().on_save_checkpoint.")
        if "://" in str(path):
            return super().save_checkpoint(checkpoint, path, storage_options)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        content = io.BytesIO()  # torch reports a full disk as a puzzling RuntimeError
        torch.save(checkpoint, content)
        with atomic_write(Path(path)) as file:
            file.write(content.getbuffer())

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if "://" in str(path):
            return super().load_checkpoint(path, weights_only=True)
        return read_checkpoint(path)
