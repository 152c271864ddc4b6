"""A user's ``ModelCheckpoint``, which keeps its files while we tell it when to save.

By itself it waits for exact multiples that a round jumps over, ignores ``train_time_interval``
under manual optimization, and would write a last.ckpt that lacks the replay.
"""

import itertools
import math
import time
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from lit_rl.storage.folder import RunFolder
from lit_rl.storage.progress import crossed
from lit_rl.support.messages import UserError

FOLLOWS_RUN = "follows_lit_rl_run"


class UsersCheckpoint:
    def __init__(self, callback: ModelCheckpoint) -> None:
        """Before the callback's ``setup``, which fills in a missing ``dirpath``."""
        self.callback, self.is_owed = callback, False
        self.follows_run: bool = vars(callback).setdefault(FOLLOWS_RUN, callback.dirpath is None)

    def accept_state(self, states: dict[str, Any]) -> None:
        """Before it loads its state, which it would drop over another ``dirpath``."""
        if not (state := states.get(self.callback.state_key)):
            return
        # It deletes what these name, folders too, and the checkpoint may be a stranger's.
        paths = [
            *state.get("best_k_models", ()),
            *(v for k, v in state.items() if k.endswith("path") and k != "dirpath"),
        ]
        for path in filter(None, paths):
            if ".." in Path(path).parts or not path.endswith(self.callback.FILE_EXTENSION):
                raise UserError(f"The checkpoint lists {path!r} as a ModelCheckpoint's file.")
        if self.follows_run:
            self.callback.dirpath = state["dirpath"]

    def take_over(self, folder: RunFolder, is_new: bool, steps: int) -> None:
        callback, ours = self.callback, folder.checkpoints.resolve()
        self._steps, self._saved_at = steps, time.monotonic()
        callback._last_global_step_saved = steps
        vars(callback).update(_should_skip_saving_checkpoint=_always, _save_last_checkpoint=_always)
        if self.follows_run:
            callback.dirpath = str(ours)
            self._forget() if is_new else self._move_to(ours)
        if callback.dirpath == str(ours):
            callback.last_model_path = str(ours / folder.last.name) if callback.save_last else ""
            # Its file then becomes best-v1.ckpt, beside ours.
            callback._enable_version_counter |= callback.filename in ("best", "last")
            vars(callback)["file_exists"] = lambda path, trainer: (
                Path(path).name in (folder.best.name, folder.last.name)
                or type(callback).file_exists(callback, path, trainer)
            )

    def give_back(self) -> None:
        for name in ("_should_skip_saving_checkpoint", "_save_last_checkpoint", "file_exists"):
            vars(self.callback).pop(name, None)

    def _forget(self) -> None:
        callback = self.callback
        callback.best_k_models, callback.best_model_score = {}, None
        callback.best_model_path = callback.kth_best_model_path = ""
        callback.kth_value = torch.tensor(math.inf if callback.mode == "min" else -math.inf)

    def _move_to(self, folder: Path) -> None:
        """The run may have been moved since it was saved."""

        def moved(path: str) -> str:
            return path and str(folder / Path(path).name)

        callback = self.callback
        callback.best_k_models = {moved(p): score for p, score in callback.best_k_models.items()}
        callback.best_model_path = moved(callback.best_model_path)
        callback.kth_best_model_path = moved(callback.kth_best_model_path)

    def note_round(self, trainer: Trainer, steps: int) -> None:
        self.is_owed |= crossed(self._steps, steps, self.callback._every_n_train_steps)
        if (interval := self.callback._train_time_interval) is not None:
            waited = time.monotonic() - self._saved_at >= interval.total_seconds()
            self.is_owed |= trainer.strategy.broadcast(waited)
        self._steps = steps

    def note_epoch(self, epoch: int) -> None:
        self.is_owed |= crossed(epoch, epoch + 1, self.callback._every_n_epochs)

    def save(self, trainer: Trainer) -> None:
        """Its top-k files, by its own rules."""
        self.is_owed, self._saved_at = False, time.monotonic()
        self.callback._save_topk_checkpoint(trainer, self.callback._monitor_candidates(trainer))

    def claim_last(self, trainer: Trainer) -> Path | None:
        """Where its last.ckpt should be written whole. A remote or weights-only one it writes."""
        callback = self.callback
        if not callback.save_last or (self.follows_run and callback.last_model_path):
            return None
        if callback.save_weights_only or "://" in str(callback.dirpath):
            candidates = callback._monitor_candidates(trainer)
            type(callback)._save_last_checkpoint(callback, trainer, candidates)
            return None
        for version in itertools.chain([None], itertools.count(callback.STARTING_VERSION)):
            path = callback.format_checkpoint_name({}, callback.CHECKPOINT_NAME_LAST, version)
            is_own = path == callback.last_model_path or not callback._enable_version_counter
            if is_own or not callback.file_exists(path, trainer):
                break
        callback.last_model_path = path
        return Path(path)


def _always(*args: Any) -> bool:
    return True
