"""The checkpoint file: versioned, written atomically, and opened without running code."""

import io
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from lit_rl.files import atomic_write
from lit_rl.messages import UserError

FORMAT_VERSION = 1
KEY = "lit_rl"
"""Everything of ours is under this key, beside Lightning's own."""
_ARRAY = "__ndarray__"
_PLAIN = (type(None), bool, int, float, str, bytes, bytearray, set)


def read_checkpoint(path: str | os.PathLike[str]) -> dict[str, Any]:
    path = Path(path).expanduser()
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file, such as {path}/checkpoints/last.ckpt.")
    if not path.exists():
        raise UserError(f"The checkpoint {path} does not exist. Check the path.")
    not_ours = UserError(f"{path} is not a lit_rl checkpoint. Use one that fit wrote.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise UserError(f"The checkpoint {path} cannot be read: {error.strerror}.") from error
    except Exception as error:
        with open(path, "rb") as file:
            begins_as_zip = b"PK\x03\x04".startswith(file.read(4))
        if begins_as_zip and not zipfile.is_zipfile(path):
            message = f"The checkpoint {path} is cut short or damaged. Copy it again."
            raise UserError(message) from error
        raise not_ours from error
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get(KEY), dict):
        raise not_ours
    if (version := checkpoint[KEY].get("format")) != FORMAT_VERSION:
        raise UserError(
            f"{path} has a newer format ({version}) than this lit_rl reads ({FORMAT_VERSION}). "
            "Upgrade lit_rl."
        )
    return checkpoint


class DurableCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through the temp folder, and neither syncs nor is atomic."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        if "://" in str(path):
            return super().save_checkpoint(checkpoint, path, storage_options)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        content = io.BytesIO()  # torch reports a full disk as a puzzling RuntimeError
        torch.save(checkpoint, content)
        with atomic_write(Path(path)) as file:
            file.write(content.getbuffer())

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(path)


def pack(state: Any) -> Any:
    """Replace NumPy's types, which a weights-only load refuses."""
    if isinstance(state, np.ndarray):
        return {_ARRAY: torch.from_numpy(state.copy())}
    if isinstance(state, np.generic):
        return state.item()
    if not isinstance(state, dict | list | tuple | torch.Tensor) and type(state) not in _PLAIN:
        raise UserError(
            f"A state_dict holds a {type(state).__name__}, which a checkpoint could not load "
            "again. Return numbers, strings, arrays, lists and dicts."
        )
    return _map_items(pack, state)


def unpack(state: Any) -> Any:
    if isinstance(state, dict) and _ARRAY in state:
        return state[_ARRAY].numpy()
    return _map_items(unpack, state)


def _map_items(function: Any, state: Any) -> Any:
    if isinstance(state, dict):
        return {key: function(item) for key, item in state.items()}
    if isinstance(state, list | tuple):
        items = [function(item) for item in state]
        return items if isinstance(state, list) else tuple(items)
    return state
