"""One call of ``fit``: opening the run, keeping its records, saving it and closing it."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch

from lit_rl.callbacks.interrupts import Interrupts
from lit_rl.data.statistics import diverged
from lit_rl.envs.group import GroupPlan
from lit_rl.envs.workers import open_envs
from lit_rl.messages import UserError, say
from lit_rl.replay import segments
from lit_rl.runs.checkpoint import pack, unpack
from lit_rl.runs.folder import RunFolder, writing_to
from lit_rl.runs.loggers import open_loggers
from lit_rl.seeding import draw_seed, global_states, restore_global_states, seed_globals, stream
from lit_rl.training.summary import summary_of
from lit_rl.training.trainer_setup import TrainerClock

if TYPE_CHECKING:
    from lit_rl.algorithms.base import Algorithm

Result = TypeVar("Result")


class TrainingRun:
    """Whatever can be refused is tried before a folder is made. ``cleanup`` closes it all."""

    def __init__(
        self, model: Algorithm, cleanup: ExitStack, checkpoint: Path | None, saved: Any
    ) -> None:
        self.model, self.trainer, self.progress = model, model.trainer, model.progress
        self.ranks = model.ranks
        self.folder: RunFolder | None = None
        self.state_being_saved: dict[str, Any] | None = None
        self._manifest: segments.Manifest | None = None
        self._cleanup = cleanup
        self.interrupts = Interrupts()
        cleanup.callback(self.interrupts.stop_listening)

        if checkpoint is not None and saved is not None:
            self._resume(checkpoint, unpack(saved))
        else:
            self._begin()
        if self.folder is None and not self.trainer.fast_dev_run:
            self._take(self._on_first_rank(self._new_folder))
            self.progress.forget_best()
            self.progress.evaluated_at = -1
        if self.progress.monitor != model.monitor:
            self.progress.forget_best()
            self.progress.monitor = model.monitor
        if self.folder is not None:
            model.run_dir = self.folder.path
            self._on_first_rank(self._open_records)
        self.clock = TrainerClock(self.trainer, self.progress.steps)
        cleanup.callback(self.clock.release)
        self._began = time.monotonic() - self.progress.seconds
        self.logged_at = self.progress.steps
        self.restart_speed_clock()

    def _on_first_rank(self, task: Callable[[], Result]) -> Result:
        """The first rank keeps the folder. The others get its result, or its refusal."""

        def attempt() -> Any:
            with writing_to(self.folder):
                return None if self.ranks.index else task()

        result: Result = self.ranks.together(attempt)[0]
        return result

    def _stream(self, purpose: str) -> np.random.Generator:
        return stream(self.ranks.own_seed(self.model.seed), purpose, self.progress.steps)

    def _open_experience(self) -> None:
        model = self.model
        seed = draw_seed(self._stream("experience"))
        plan = GroupPlan(model.task, model.num_envs, seed, model.log_info_keys)
        self.envs = open_envs(plan, model.num_workers)
        self._cleanup.callback(self.envs.close)
        self.experience = model.make_experience(self.envs, seed)

    def _begin(self) -> None:
        self.progress.schedule_steps = self.progress.schedule_steps or self.model.total_steps
        self._open_experience()
        seed_globals(self._stream("training"))
        self.experience.begin()
        if self.progress.steps:
            refill = " It refills the replay with the loaded policy." * bool(
                self.experience.replay is not None
            )
            say(
                f"This model comes without its replay and environments, so the run goes on from "
                f"step {self.progress.steps:,} in a new folder.{refill}"
            )

    def _resume(self, checkpoint: Path, saved: dict[str, Any]) -> None:
        of_ranks = [saved, *saved["other_ranks"]]
        if len(of_ranks) != self.ranks.size:
            raise UserError(
                f"This run has the environments and replay of {len(of_ranks)} rank(s), so it "
                f"cannot resume on {self.ranks.size}. Keep trainer.devices and num_nodes as they "
                "were, or fit from best.ckpt to go on with its weights alone."
            )
        saved, folder = of_ranks[self.ranks.index], RunFolder.holding(checkpoint)
        replay_folder = segments.folder_of(checkpoint.resolve().parent, self.ranks.index)
        manifest = saved["replay"]
        in_place = folder is not None and checkpoint.name == folder.last.name
        if in_place and not self.trainer.fast_dev_run:
            assert folder is not None
            self._take(folder)  # before reading the replay, which its owner may be changing
        if self.ranks.any(bool(manifest) and not segments.is_present(replay_folder, manifest)):
            if self.folder is not None:
                self.folder.unlock()
                self.folder = None
            return self._begin()
        self.model.seed = saved["seed"]
        self._open_experience()
        if (replay := self.experience.replay) is not None:
            self.ranks.together(lambda: segments.load_replay(replay, replay_folder, manifest))
        self.experience.load_state_dict(saved["experience"])
        self.model.statistics.load_state_dict(saved["statistics"])
        restore_global_states(saved["generators"])
        self._manifest = manifest if self.folder is not None else None
        say(f"Resuming from step {self.progress.steps:,}.")

    def _new_folder(self) -> RunFolder:
        launch = self.model.launch
        if launch.folder is not None:
            launch.folder.mkdir(parents=True, exist_ok=True)
            return RunFolder(launch.folder)
        root = launch.root_for(self.trainer.default_root_dir)
        return RunFolder.create(root, self.model.task.name, launch.name or self.model.variant_name)

    def _take(self, folder: RunFolder) -> None:
        self._on_first_rank(folder.lock)
        self._cleanup.callback(folder.unlock)
        self.folder = folder

    def _open_records(self) -> None:
        assert self.folder is not None
        self.folder.write_config(self.model.config())
        open_loggers(self.trainer.loggers, self.folder, self.progress.steps)

    def is_interrupted(self) -> bool:
        """On any rank: they stop together."""
        return self.ranks.any(self.interrupts.is_pending())

    def exit_status(self) -> int:
        """What a shell reports for a process that the signal ended."""
        return 128 + (self.interrupts.received or signal.SIGTERM)

    def restart_speed_clock(self) -> None:
        """So that the logged speed leaves out evaluating and saving."""
        self._timed_from = (self.progress.steps, time.perf_counter())

    def log_training(self) -> None:
        steps, (steps_before, time_before) = self.progress.steps, self._timed_from
        row = self.model.statistics.take_row(steps)
        if steps > steps_before:
            row["time/steps_per_second"] = (steps - steps_before) / (
                time.perf_counter() - time_before
            )
        self.log(row)
        self.logged_at = steps
        self.restart_speed_clock()

    def log(self, row: dict[str, float]) -> None:
        """Straight to the loggers: ``self.log`` costs more than a small network's update."""
        row = {**row, "time/seconds": self._read_clock()}
        self.trainer.callback_metrics.update({k: torch.tensor(v) for k, v in row.items()})
        with writing_to(self.folder):
            for logger in self.trainer.loggers:
                logger.log_metrics(row, step=self.progress.steps)

    def _read_clock(self) -> float:
        self.progress.seconds = time.monotonic() - self._began
        return self.progress.seconds

    def check_finite(self) -> None:
        self.model.statistics.check_finite(self.progress.steps)
        for name, tensor in self.model.state_dict().items():
            if isinstance(tensor, torch.Tensor) and not tensor.isfinite().all():
                raise diverged(name, self.progress.steps)

    def save(self, best: bool, snapshot: bool) -> None:
        if self.folder is None:
            return
        self._read_clock()
        with writing_to(self.folder):
            self.folder.checkpoints.mkdir(exist_ok=True)
            for logger in self.trainer.loggers:
                logger.save()
            if best:
                self.trainer.save_checkpoint(self.folder.best, weights_only=True)
            if snapshot:
                path = self.folder.snapshot(self.progress.steps)
                self.trainer.save_checkpoint(path, weights_only=True)
            self._save_last(self.folder)

    def _save_last(self, folder: RunFolder) -> None:
        replay, manifest = self.experience.replay, None
        replay_folder = segments.folder_of(folder.checkpoints, self.ranks.index)
        if replay is not None:
            manifest = segments.save_replay(replay, replay_folder, self._manifest)
        own = {
            "seed": self.model.seed,
            "replay": manifest,
            "experience": self.experience.state_dict(),
            "statistics": self.model.statistics.state_dict(),
            "generators": global_states(),
        }
        first, *others = self.ranks.gather(own)
        self.state_being_saved = pack({**first, "other_ranks": others})
        try:
            self.trainer.save_checkpoint(folder.last, weights_only=False)
        finally:
            self.state_being_saved = None
        if manifest is not None:
            segments.delete_unnamed(replay_folder, manifest)
        self._manifest = manifest

    def write_summary(self) -> None:
        self._read_clock()
        if (folder := self.folder) is not None:
            self._on_first_rank(lambda: folder.write_summary(summary_of(self.model)))
        self.restart_speed_clock()
