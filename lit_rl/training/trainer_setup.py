"""Making any Trainer, a bare one too, fit for RL. All that leans on Lightning's insides is here."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning.pytorch.callbacks import ModelCheckpoint, RichProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy

from lit_rl.callbacks.progress_bar import StepProgress
from lit_rl.callbacks.saving import RunKeeper
from lit_rl.messages import UserError
from lit_rl.ranks import Ranks
from lit_rl.runs.checkpoint import DurableCheckpointIO
from lit_rl.runs.loggers import EventsLogger, MetricsLogger
from lit_rl.runs.progress import crossed

NEVER = 2**62
PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
ADVICE_FOR_DATASETS = (
    ".*does not have many workers",
    "Your `IterableDataset` has `__len__` defined",
    "The number of training batches .* is smaller than the logging interval",
    r"Found \d+ module\(s\) in eval mode",  # an encoder always is
    r".*isinstance\(treespec, LeafSpec\)",
)

# Advertisements, which a Trainer prints before any model can reach it.
logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(
    lambda record: "Tip: For seamless" not in record.getMessage()
)


def lift_epoch_cap(trainer: Any) -> None:
    if trainer.fit_loop.max_epochs is None:
        trainer.fit_loop.max_epochs = -1


def prepare_trainer(trainer: Any) -> None:
    """Swap Lightning's default bar, checkpoints and logger for ours. The user's own stay."""
    trainer.lightning_module.refuse_unsupported(trainer)
    for message in ADVICE_FOR_DATASETS:
        warnings.filterwarnings("ignore", message=message)
    if isinstance(trainer.strategy, DDPStrategy):
        # Descent averages the gradients. torch's wrapper would not see autograd.grad's.
        trainer.strategy.configure_ddp = lambda: None  # type: ignore[method-assign]
        trainer._accelerator_connector.use_distributed_sampler = False
    trainer.num_sanity_val_steps = 0
    trainer.reload_dataloaders_every_n_epochs = 1
    trainer.fit_loop._combined_loader = None  # of an earlier fit
    if not trainer.fast_dev_run:
        trainer.check_val_every_n_epoch = NEVER  # until an evaluation is due
    if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
        trainer.strategy.checkpoint_io = DurableCheckpointIO()
    if not any(isinstance(callback, RunKeeper) for callback in trainer.callbacks):
        keeper = RunKeeper(saves=bool(trainer.checkpoint_callbacks))
        kept = [callback for callback in trainer.callbacks if not _is_default_checkpoint(callback)]
        bars = (TQDMProgressBar, RichProgressBar)
        trainer.callbacks = [StepProgress() if type(c) in bars else c for c in kept] + [keeper]
    if trainer.loggers and not trainer.fast_dev_run:
        theirs = [logger for logger in trainer.loggers if not _is_replaceable(logger, trainer)]
        trainer.loggers = [*theirs, MetricsLogger()]


def is_parallel(trainer: Any) -> bool:
    """Known before the processes are started, unlike ``world_size``."""
    return bool(trainer.num_devices * trainer.num_nodes > 1)


def ranks_of(trainer: Any) -> Ranks:
    return Ranks(
        trainer.global_rank, trainer.world_size, trainer.num_devices, trainer.strategy.root_device
    )


def refuse_unsupported(trainer: Any) -> None:
    if trainer.precision not in PRECISIONS:
        raise UserError(
            f"trainer.precision must be one of {', '.join(PRECISIONS)}, not {trainer.precision}."
        )
    if is_parallel(trainer) and not isinstance(trainer.strategy, DDPStrategy):
        raise UserError(f"trainer.strategy must be ddp, not {type(trainer.strategy).__name__}.")
    if trainer.val_check_interval != 1.0 or trainer.check_val_every_n_epoch not in (1, NEVER):
        raise UserError(
            "Evaluation is timed in environment steps: set eval_every on the model, in place of "
            "trainer.val_check_interval or check_val_every_n_epoch."
        )


def _is_default_checkpoint(callback: Any) -> bool:
    return type(callback) is ModelCheckpoint and (
        (callback.state_key, callback.dirpath, callback.filename, callback.save_top_k)
        == (ModelCheckpoint().state_key, None, None, 1)
    )


def _is_replaceable(logger: Any, trainer: Any) -> bool:
    """Lightning's default logger, or ours from an earlier run of this Trainer."""
    default = ("lightning_logs", trainer.default_root_dir)
    if type(logger) is TensorBoardLogger:
        return (logger.name, logger.save_dir) == default
    return isinstance(logger, EventsLogger | MetricsLogger)


@contextmanager
def training_skipped(trainer: Any) -> Iterator[None]:
    limit, trainer.limit_train_batches = trainer.limit_train_batches, 0
    trainer.fit_loop.max_batches = float("inf")  # at 0 it would report a lack of batches
    try:
        yield
    finally:
        trainer.limit_train_batches = limit


class TrainerClock:
    """Has the Trainer count environment steps: ``max_steps``, ``global_step``, ``self.log``."""

    def __init__(self, trainer: Any, steps: int) -> None:
        self.trainer, self.loop = trainer, trainer.fit_loop.epoch_loop
        self.log_every = trainer.log_every_n_steps
        self.steps = steps
        self.advance_to(steps)

    def advance_to(self, steps: int) -> None:
        self.loop.manual_optimization.optim_step_progress.total.completed = steps
        self.loop._batches_that_stepped = steps
        if self.log_every:  # Lightning waits for an exact multiple, which a round may jump over
            logs_now = crossed(self.steps, steps, self.log_every)
            self.trainer.log_every_n_steps = 1 if logs_now else NEVER
        self.steps = steps

    def validate_after_this_round(self, due: bool) -> None:
        self.trainer.check_val_every_n_epoch = 1 if due else NEVER

    def stop(self) -> None:
        """The budget is spent, whatever minimum the Trainer was given."""
        self.trainer.should_stop = True
        self.trainer.fit_loop.min_epochs, self.loop.min_steps = 0, None

    def is_stopping(self) -> bool:
        asked = self.trainer.should_stop and self.trainer.fit_loop._can_stop_early
        return bool(asked or 0 <= self.trainer.max_steps <= self.steps)

    def release(self) -> None:
        self.trainer.log_every_n_steps = self.log_every
