"""What fit, validate and test share. Each call gets a driver, which hears Lightning's hooks.

It is a callback, so a subclass of an algorithm may override any hook without calling super.
"""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.utilities import rank_zero_only

from lit_rl.driver.learner import Learner
from lit_rl.driver.lightning import refusals
from lit_rl.driver.lightning.trainer_setup import adapt, in_order, run_checkpoint_of
from lit_rl.evaluation.scoring import EvaluationRequest
from lit_rl.integration.trainer import (
    callbacks_of,
    has_other_data,
    lend,
    reading_first,
    set_callbacks,
)
from lit_rl.networks.normalizer import RunningNormalizer
from lit_rl.settings.arguments import arguments_of, defaults_of
from lit_rl.settings.declaration import Role, names_in_role
from lit_rl.storage.checkpoints import brought_up_to_date
from lit_rl.storage.folder import RunFolder, versions_folder
from lit_rl.storage.identity import runs_like
from lit_rl.support import machine
from lit_rl.support.messages import UserError
from lit_rl.support.ranks import Ranks


class Driver(Checkpoint, ABC):
    """A ``Checkpoint``, since Lightning calls those last at the end of an epoch."""

    best_model_path = ""
    may_differ: tuple[Role, ...] = ()
    """The roles of the settings in which an earlier run may differ, if none is quite alike."""

    def __init__(self, trainer: Trainer, learner: Learner, module: LightningModule) -> None:
        """Before Lightning looks at its settings or resolves ``ckpt_path``."""
        refusals.refuse_settings(trainer, learner.obstacle_to_ranks())
        refusals.refuse_callbacks(trainer)
        if has_other_data(trainer, module):
            raise UserError(
                "lit_rl takes no dataloaders and no datamodule: a model collects its own "
                "experience. Pass the model alone."
            )
        refusals.mention_what_has_no_effect(trainer)
        self.trainer, self.learner, self.module = trainer, learner, module
        self.ranks, self.cleanup, self._may_open = Ranks(), ExitStack(), False
        self.root = learner.launch.root_for(trainer.default_root_dir)
        adapt(trainer, self.cleanup)
        if not refusals.is_parallel(trainer):  # else srun's later tasks would keep no records
            lend(self.cleanup, rank_zero_only, rank=0)
        set_callbacks(trainer, [*callbacks_of(trainer), self])
        self.cleanup.callback(self._detach)
        self.cleanup.enter_context(
            reading_first(trainer, self.own_checkpoint, self.read_checkpoint)
        )
        self.run_checkpoint = run_checkpoint_of(trainer)
        if self.run_checkpoint is not None:
            self.run_checkpoint.search = self._find_earlier_run
            self.cleanup.callback(setattr, self.run_checkpoint, "search", None)
            if learner.run_dir is not None:
                self.run_checkpoint.point_at(RunFolder(learner.run_dir))

    def _find_earlier_run(self) -> RunFolder | None:
        names = names_in_role(arguments_of(type(self.learner)), *self.may_differ)
        alike = (runs_like(*self.likeness(), but) for but in ((), names))
        return next(itertools.chain.from_iterable(alike), None)

    def likeness(self) -> tuple[Path, dict[str, Any], dict[str, Any], bool]:
        """What finds runs with the same settings, and the same seed if the user chose it."""
        learner = self.learner
        is_seeded = os.environ.get("PL_GLOBAL_SEED") == str(learner.seed)
        chose_seed = is_seeded and not learner.launch.drew_seed
        parent = versions_folder(self.root, *learner.folder_names())
        return parent, learner.config(), defaults_of(arguments_of(type(learner))), not chose_seed

    def own_checkpoint(self) -> Path | None:
        """One that comes before whatever ``ckpt_path`` says."""
        return None

    def _detach(self) -> None:
        set_callbacks(self.trainer, [one for one in callbacks_of(self.trainer) if one is not self])

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        refusals.refuse_callbacks(trainer)  # now with those of configure_callbacks
        self._detach()
        set_callbacks(trainer, [*in_order(callbacks_of(trainer)), self])
        self.cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(self.learner.thread_count())
        machine.keep_freed_memory()
        lend(self.cleanup, trainer.fit_loop, run=machine.shortage_explained()(trainer.fit_loop.run))
        device = trainer.strategy.root_device
        self.ranks = Ranks(trainer.global_rank, trainer.world_size, trainer.num_devices, device)
        self._may_open = True

    def open(self) -> None:
        """Once. A callback that comes before us may need the environments already."""
        if self._may_open:
            self._may_open = False
            self.join_ranks()
            self._open()

    @abstractmethod
    def _open(self) -> None: ...

    def read_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        path = Path(self.trainer.ckpt_path or "").expanduser()
        self.learner.read_header(brought_up_to_date(checkpoint, path), path)
        checkpoint.pop("loops", None)  # our own counters say where the run stands

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self.learner.write_header(checkpoint)

    def join_ranks(self) -> None:
        """Start from the first rank's seed and weights, and pool what normalisers see."""
        if self.ranks.size == 1:
            return
        for part in self.module.modules():
            if isinstance(part, RunningNormalizer):
                part.pool = self.ranks.concatenate
                self.cleanup.callback(setattr, part, "pool", None)
        weights = {name: value.cpu() for name, value in self.module.state_dict().items()}
        self.learner.seed, weights = self.trainer.strategy.broadcast((self.learner.seed, weights))
        self.module.load_state_dict(weights)

    def open_scorer(self) -> None:
        scorer = self.learner.open_scorer(may_render=self.ranks.index == 0)
        self.scorer = self.cleanup.enter_context(closing(scorer))

    def score(self, stage: str, interrupted: Callable[[], bool] = bool) -> dict[str, float] | None:
        videos = RunFolder(self.learner.run_dir or self.root).videos
        request = EvaluationRequest(stage, self.learner.progress.steps, videos, interrupted)
        with torch.autocast(self.module.device.type, enabled=False):  # as predict acts
            return self.scorer.score(request)

    @abstractmethod
    def evaluation_step(self) -> dict[str, float]: ...

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self.cleanup.close()
        self.ranks.leave()

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.cleanup.close()


class Scoring(Driver):
    """``validate`` and ``test``: one evaluation, which leaves the run's records alone."""

    may_differ = (Role.WATCHING, Role.SCORING)

    def _open(self) -> None:
        self.open_scorer()

    def evaluation_step(self) -> dict[str, float]:
        self.open()
        metrics = self.score("test" if self.trainer.testing else "validation") or {}
        self.module.log_dict(metrics, batch_size=1, sync_dist=True)
        return metrics
