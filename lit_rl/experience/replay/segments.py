"""The replay on disk: immutable files, each holding a range of absolute positions.

A save writes only what is new, a piece at a time, so it takes little time and memory. Files are
deleted only after the checkpoint that named them has been replaced.
"""

from pathlib import Path
from typing import Any

import numpy as np

from lit_rl.experience.replay.storage import Replay
from lit_rl.support.files import atomic_write, is_whole_archive
from lit_rl.support.messages import UserError

SEGMENT_BYTES = 8 * 2**20

Manifest = dict[str, Any]
"""``first`` and ``count`` of the replay, and its ``segments`` as [start, stop] pairs."""


def folder_of(checkpoint: Path, manifest: Manifest | None, rank: int = 0) -> Path:
    """Beside the checkpoint. Outside a run, each has its own, which its manifest names."""
    name = Path(manifest["folder"] if manifest else "replay").name
    return checkpoint.resolve().parent / (f"{name}-rank{rank}" if rank else name)


def _path(folder: Path, start: int, stop: int) -> Path:
    return folder / f"{start:012d}-{stop:012d}.npz"


def save_replay(replay: Replay, folder: Path, previous: Manifest | None) -> Manifest:
    """Write what the ``previous`` save to this folder lacks."""
    folder.mkdir(parents=True, exist_ok=True)
    needed = max(0, replay.first - replay.history)
    segments = [pair for pair in previous["segments"] if pair[1] > needed] if previous else []
    if not all(_path(folder, *pair).exists() for pair in segments):  # someone deleted them
        segments = []
    saved = segments[-1][1] if segments else 0
    if replay.count > saved:
        rows = SEGMENT_BYTES // (replay.layout.bytes_per_transition * replay.num_envs)
        length = max(rows, 2) * replay.num_envs
        # One time step again, as a resume may have closed its episodes since.
        for start in range(max(needed, saved - replay.num_envs), replay.count, length):
            stop = min(start + length, replay.count)
            arrays: Any = replay.export(start, stop)
            with atomic_write(_path(folder, start, stop)) as file:
                np.savez(file, **arrays)
            segments.append([start, stop])
    return {"first": replay.first, "count": replay.count, "segments": segments}


def delete_unnamed(folder: Path, manifest: Manifest) -> None:
    named = {_path(folder, *pair) for pair in manifest["segments"]}
    for path in set(folder.glob("[0-9]*-[0-9]*.npz*")) - named:
        path.unlink()


def is_present(folder: Path, manifest: Manifest) -> bool:
    """Whether the replay is there at all. Damage to it is found when it is loaded."""
    paths = [_path(folder, *pair) for pair in manifest["segments"]]
    return not paths or any(path.exists() for path in paths)


def load_replay(replay: Replay, folder: Path, manifest: Manifest) -> None:
    for start, stop in manifest["segments"]:
        path = _path(folder, start, stop)
        try:
            with open(path, "rb") as file:
                if not is_whole_archive(file):
                    raise ValueError("a checksum differs")
                with np.load(file, allow_pickle=False) as archive:
                    replay.restore(start, dict(archive))
        except (OSError, KeyError, ValueError) as error:
            raise UserError(
                f"The replay file {path} is missing or damaged. Restore it, or copy last.ckpt "
                "to another folder and fit from there to go on with a refilled replay."
            ) from error
    replay.restore_extent(manifest["first"], manifest["count"])
