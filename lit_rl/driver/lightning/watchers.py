"""Whether something would notice if one of Lightning's batches held many rounds."""

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Timer
from lightning.pytorch.profilers import PassThroughProfiler

from lit_rl.integration.trainer import callbacks_of, is_dry_run
from lit_rl.optim.hooked import overrides, who_watches

BATCH_HOOKS = ("on_train_batch_start", "on_train_batch_end")


def watches_rounds(trainer: Trainer) -> bool:
    """A callback that can do with fewer calls sets ``needs_every_round`` to False."""
    listeners = [
        one
        for one in callbacks_of(trainer)
        if getattr(one, "needs_every_round", type(one) is not Timer)
    ]
    return (
        any(overrides(one, Callback, hook) for one in listeners for hook in BATCH_HOOKS)
        or any(overrides(trainer.lightning_module, LightningModule, hook) for hook in BATCH_HOOKS)
        or who_watches(trainer) is not None
        or trainer.precision != "32-true"  # collecting must stay outside autocast
        or not isinstance(trainer.profiler, PassThroughProfiler)  # type: ignore[attr-defined]
        or is_dry_run(trainer)
        or trainer.limit_train_batches != 1.0
        or isinstance(trainer.limit_train_batches, int)
    )
