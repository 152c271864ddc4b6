"""Trying a variant as far as its first step, so that ``fit``'s refusals come before any run."""

from contextlib import suppress
from typing import cast

from lightning import Callback, LightningModule, Trainer

from lit_rl.algorithms.base import Algorithm
from lit_rl.driver.lightning.fit import Fit
from lit_rl.driver.lightning.refusals import is_parallel, refuse_callbacks
from lit_rl.integration.trainer import is_dry_run, set_callbacks
from lit_rl.support.messages import UserError


class _Accepted(Exception):
    pass


class _StopAtTheStart(Callback):
    replay_bytes = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if (replay := cast(Fit, pl_module.run_driver).run.experience.replay) is not None:
            self.replay_bytes = replay.capacity * replay.layout.bytes_per_transition
        raise _Accepted


def rehearse(model: LightningModule, trainer: Trainer) -> int:
    """Writes nothing, and spoils both arguments. Returns the size of the replay in bytes."""
    if not isinstance(model, Algorithm):
        raise UserError(f"A sweep trains algorithms. Use fit for a {type(model).__name__}.")
    if is_dry_run(trainer):
        raise UserError("trainer.fast_dev_run keeps no run. Use it with fit, not in a sweep.")
    if is_parallel(trainer):
        raise UserError(
            "A sweep gives each run one device. Set trainer.devices and num_nodes to 1, and "
            "train several runs at once with --jobs."
        )
    refuse_callbacks(trainer)
    stop = _StopAtTheStart()
    # A fast_dev_run makes no folder; the user's loggers and callbacks might.
    trainer.fast_dev_run, trainer.loggers = True, []  # type: ignore[attr-defined]
    set_callbacks(trainer, [stop])
    with suppress(_Accepted):
        trainer.fit(model)
    return stop.replay_bytes
