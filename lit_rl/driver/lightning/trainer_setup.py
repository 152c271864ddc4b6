"""Making any Trainer, a bare one too, fit for RL, and giving its settings back afterwards."""

import logging
import warnings
from collections.abc import Iterable
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import (
    Checkpoint,
    ModelCheckpoint,
    RichProgressBar,
    TQDMProgressBar,
)
from lightning.pytorch.loggers import Logger, TensorBoardLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.profilers import PassThroughProfiler

from lit_rl.driver.learner import Learner
from lit_rl.driver.lightning.progress_bar import StepProgress
from lit_rl.driver.lightning.refusals import is_parallel
from lit_rl.integration.clock import NEVER
from lit_rl.integration.run_checkpoint import RunCheckpoint
from lit_rl.integration.trainer import (
    callbacks_of,
    default_checkpoint,
    is_dry_run,
    leave_gradients_to_us,
    lend,
    set_callbacks,
    slurm_plugin,
)
from lit_rl.storage.checkpoints import DurableCheckpointIO
from lit_rl.storage.loggers import EventsLogger, MetricsLogger
from lit_rl.storage.slurm import SlurmJob

NOT_FOR_US = (
    ".*does not have many workers",
    "Your `IterableDataset` has `__len__` defined",
    "The number of training batches .* is smaller than the logging interval",
    r"Found \d+ module\(s\) in eval mode",  # an encoder always is
    r".*isinstance\(treespec, LeafSpec\)",
    ".*configured with multiple `ModelCheckpoint` callbacks",  # see in_order
)

# Advertisements, which a Trainer prints before any model can reach it.
logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(
    lambda record: "Tip: For seamless" not in record.getMessage()
)


def adapt(trainer: Trainer, cleanup: ExitStack) -> None:
    """Swap Lightning's default bar, checkpoint and logger for ours. The user's own stay."""
    for message in NOT_FOR_US:
        warnings.filterwarnings("ignore", message=message)
    if trainer.fit_loop.max_epochs is None:
        trainer.fit_loop.max_epochs = -1
    # So EarlyStopping looks after each evaluation, and not after each epoch.
    waits = trainer.limit_val_batches and not is_dry_run(trainer)
    lend(cleanup, trainer, check_val_every_n_epoch=NEVER if waits else 1)
    lend(cleanup, trainer, num_sanity_val_steps=0, reload_dataloaders_every_n_epochs=1)
    leave_gradients_to_us(trainer, cleanup)
    if type(vars(trainer)["profiler"]) is PassThroughProfiler:
        lend(cleanup, trainer, profiler=_Unprofiled())
    if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
        trainer.strategy.checkpoint_io = DurableCheckpointIO()

    default, bars = default_checkpoint(trainer), (TQDMProgressBar, RichProgressBar)
    kept = [one for one in callbacks_of(trainer) if one is not default]
    if trainer.checkpoint_callbacks and not run_checkpoint_of(trainer):
        kept.append(RunCheckpoint())
    set_callbacks(trainer, in_order(StepProgress() if type(one) in bars else one for one in kept))
    if trainer.loggers and not is_dry_run(trainer):
        theirs = [logger for logger in trainer.loggers if not _is_replaceable(logger, trainer)]
        trainer.loggers = [*theirs, MetricsLogger()]


class _Unprofiled(PassThroughProfiler):
    """Lightning enters a profiler about twenty times a round, each time through a generator."""

    _nothing = nullcontext()

    def profile(self, action_name: str) -> Any:
        return self._nothing


def in_order(callbacks: Iterable[Callback]) -> list[Callback]:
    """The first ``Checkpoint`` names "best": a user's that keeps such a file, or else ours."""

    def place(one: Callback) -> int:
        if isinstance(one, ModelCheckpoint) and one.save_top_k:
            return 1 + isinstance(one, RunCheckpoint)
        return 3 * isinstance(one, Checkpoint)

    return sorted(callbacks, key=place)


def slurm_job_of(trainer: Trainer, learner: Learner) -> SlurmJob | None:
    """None for a sweep's run: the sweep finds its runs again, and requeues itself."""
    if (job := SlurmJob.current()) is None or learner.launch.folder or is_dry_run(trainer):
        return None
    if plugin := slurm_plugin(trainer):
        job = replace(job, requeue_signal=plugin.requeue_signal if plugin.auto_requeue else None)
    return replace(job, task="0") if is_parallel(trainer) else job


def run_checkpoint_of(trainer: Trainer) -> RunCheckpoint | None:
    """None where checkpointing is off."""
    return next((one for one in callbacks_of(trainer) if isinstance(one, RunCheckpoint)), None)


def _is_replaceable(logger: Logger, trainer: Trainer) -> bool:
    """Lightning's default logger, or ours from an earlier run of this Trainer."""
    default = ("lightning_logs", trainer.default_root_dir)
    if type(logger) is TensorBoardLogger:
        return (logger.name, logger.save_dir) == default
    return isinstance(logger, EventsLogger | MetricsLogger)
