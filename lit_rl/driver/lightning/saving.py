"""One save, from top to bottom. It always falls between two rounds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import proxy

import torch
from lightning import Trainer
from lightning.pytorch.plugins.io import AsyncCheckpointIO

from lit_rl.driver.learner import Learner, Origin
from lit_rl.driver.lightning.records import Records
from lit_rl.driver.lightning.trainer_setup import run_checkpoint_of
from lit_rl.driver.opening import OpenRun
from lit_rl.experience.replay import segments
from lit_rl.experience.statistics import diverged
from lit_rl.integration.trainer import dump_checkpoint
from lit_rl.integration.users_checkpoint import UsersCheckpoint
from lit_rl.storage.checkpoints import KEY, DurableCheckpointIO
from lit_rl.storage.folder import RunFolder, writing_to
from lit_rl.storage.plain_state import pack
from lit_rl.storage.progress import crossed
from lit_rl.support.messages import say
from lit_rl.support.ranks import Ranks
from lit_rl.support.seeding import global_states

ONLY_FOR_TRAINING = ("callbacks", "optimizer_states", "lr_schedulers", "current_model_state")


class Saver:
    def __init__(
        self,
        trainer: Trainer,
        learner: Learner,
        run: OpenRun,
        records: Records,
        ranks: Ranks,
        users_checkpoints: Sequence[UsersCheckpoint],
    ) -> None:
        self.trainer, self.learner, self.progress = trainer, learner, learner.progress
        self.run, self.records, self.ranks = run, records, ranks
        self.run_checkpoint, self.users_checkpoints = (
            run_checkpoint_of(trainer),
            users_checkpoints if run.folder else (),
        )
        self._steps_at_last_save = self.progress.steps
        self._last_saved_state: tuple[int, int] | None = None
        self._manifests = {run.folder.last: run.manifest} if run.folder else {}

    def save_users_checkpoints(self, at_the_end: bool = False) -> None:
        """Serve the user's ModelCheckpoints whose time has come."""
        for one in self.users_checkpoints:
            if one.is_owed and (at_the_end or self._is_current(one.callback.monitor)):
                self.check_finite()
                with writing_to(self.run.folder):
                    one.save(self.trainer)
                if one.callback.save_last:
                    self.save(again=True)

    def _is_current(self, monitor: str | None) -> bool:
        """An earlier evaluation's score must not be put down to these weights."""
        if monitor is None:
            return True
        is_evaluated = self.progress.evaluated_at == self.progress.steps
        if monitor in self.trainer.callback_metrics:
            return is_evaluated or monitor not in self.progress.evaluation
        # Lightning refuses a missing one, but losses and returns begin late.
        return is_evaluated and self.progress.updates > 0 and not monitor.startswith("train/")

    def save(self, again: bool = False) -> None:
        """Write the logs, checkpoints and summary: once for each step, unless ``again``."""
        progress, folder = self.progress, self.run.folder
        if self._last_saved_state == (progress.steps, progress.evaluated_at) and not again:
            return
        self.check_finite()
        self.records.read_clock()
        if folder is not None and self.run_checkpoint is not None:
            for logger in self.trainer.loggers:
                with self.records.writing_with(logger):
                    logger.save()
            with writing_to(folder):
                self._write_checkpoints(folder)
            self._tell_loggers()
        self.records.write_summary()
        self._steps_at_last_save, self._last_saved_state = (
            progress.steps,
            (progress.steps, progress.evaluated_at),
        )

    def save_after_failure(self, culprit: str) -> None:
        """Save if that can be done. The error that is on its way matters more than one here."""
        try:
            self.save(again=True)
        except Exception as error:
            say(f"{culprit} failed, and the run could not be saved: {error}")
        else:
            say(f"{culprit} failed. The run is saved at step {self.progress.steps:,}.")

    def check_finite(self) -> None:
        self.run.statistics.check_finite(self.progress.steps)
        for name, tensor in self.trainer.lightning_module.state_dict().items():
            if isinstance(tensor, torch.Tensor) and not tensor.isfinite().all():
                raise diverged(name, self.progress.steps)

    def _write_checkpoints(self, folder: RunFolder) -> None:
        progress = self.progress
        users_lasts = [one.claim_last(self.trainer) for one in self.users_checkpoints]
        checkpoint = dump_checkpoint(self.trainer)
        policy = {key: value for key, value in checkpoint.items() if key not in ONLY_FOR_TRAINING}
        if progress.best_at == progress.steps:
            self._write(policy, folder.best)
        if crossed(self._steps_at_last_save, progress.steps, self.learner.snapshot_every):
            self._write(policy, folder.snapshot(progress.steps))
        for path in filter(None, users_lasts):
            if path != folder.last.resolve():
                self._write_resumable(checkpoint, path, f"{path.stem}-replay")
        self._write_resumable(checkpoint, folder.last, "replay")  # last, so that it is the newest

    def _write_resumable(self, checkpoint: dict[str, Any], path: Path, replay_name: str) -> None:
        """New segments, then the file that names them, and only then the old segments go."""
        replay, manifest = self.run.experience.replay, None
        segment_folder = segments.folder_of(path, {"folder": replay_name}, self.ranks.index)
        if replay is not None:
            manifest = segments.save_replay(replay, segment_folder, self._manifests.get(path))
            manifest["folder"] = replay_name
        self._write(self._with_run(checkpoint, manifest), path)
        if manifest is not None:
            segments.delete_unnamed(segment_folder, manifest)
        self._manifests[path] = manifest

    def _with_run(self, checkpoint: dict[str, Any], manifest: Any) -> dict[str, Any]:
        """The checkpoint, with all that a resume needs from every rank."""
        own = {
            "seed": self.learner.seed,
            "replay": manifest,
            "experience": self.run.experience.state_dict(),
            "statistics": self.run.statistics.state_dict(),
            "generators": global_states(),
        }
        first, *others = self.ranks.gather(own)
        return {
            **checkpoint,
            KEY: {**checkpoint[KEY], "run": pack({**first, "other_ranks": others})},
        }

    def _write(self, checkpoint: dict[str, Any], path: Path) -> None:
        writer = self.trainer.strategy.checkpoint_io
        if isinstance(writer, AsyncCheckpointIO):  # the order of these writes makes them safe
            writer = DurableCheckpointIO()
        if self.ranks.index == 0:
            writer.save_checkpoint(checkpoint, path)
        self.trainer.strategy.barrier()

    def _tell_loggers(self) -> None:
        assert self.run_checkpoint is not None
        best, latest = self.progress.best_value, self.trainer.callback_metrics
        self.run_checkpoint.monitor, self.run_checkpoint.mode = (
            self.learner.monitor,
            self.learner.monitor_mode,
        )
        self.run_checkpoint.best_model_score = None if best is None else torch.tensor(best)
        self.run_checkpoint.current_score = latest.get(self.learner.monitor)
        for logger in self.trainer.loggers if self.ranks.index == 0 else ():
            logger.after_save_checkpoint(proxy(self.run_checkpoint))

    def keep_in_memory(self) -> None:
        """With checkpointing off, this is all that a second fit can go on from."""
        if self.run_checkpoint is None and self.run.folder is not None:
            checkpoint = self._with_run(dump_checkpoint(self.trainer), None)
            del checkpoint["state_dict"], checkpoint["callbacks"]
            replay = self.run.experience.replay
            self.learner.left_off = Origin(self.run.folder.last, checkpoint, replay)
