"""Having a Trainer count environment steps: ``global_step``, ``max_steps`` and ``self.log``."""

import math
import time
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Timer

from lit_rl.integration.trainer import callbacks_of
from lit_rl.storage.progress import crossed

NEVER = 2**62


class TrainerClock:
    def __init__(self, trainer: Trainer, steps: int) -> None:
        self.trainer: Any = trainer  # Lightning leaves these fields out of its annotations
        self.loop = trainer.fit_loop.epoch_loop
        self.log_every: int = vars(trainer)["log_every_n_steps"]
        self.steps, self._minimum = steps, (trainer.min_epochs, trainer.min_steps)
        self.advance_to(steps)

    def number_epochs_from(self, epoch: int) -> None:
        """Only ``current_epoch``: ``max_epochs`` goes by another count, of this Trainer's own."""
        self.trainer.fit_loop.epoch_progress.current.completed = epoch
        self.trainer.fit_loop._last_train_dl_reload_epoch = -math.inf  # it may be a later one

    def advance_to(self, steps: int) -> None:
        if self.log_every:  # Lightning waits for an exact multiple, which a round may jump over
            logs_now = crossed(self.steps, steps, self.log_every)
            self.trainer.log_every_n_steps = 1 if logs_now else NEVER
        self.steps = steps
        self.undo_lightnings_counting()

    def undo_lightnings_counting(self) -> None:
        """Undo what Lightning has counted by itself, for batches and optimizer steps."""
        self.loop.manual_optimization.optim_step_progress.total.completed = self.steps
        self.loop._batches_that_stepped = self.steps

    def validate_after_this_round(self, due: bool) -> None:
        self.trainer.check_val_every_n_epoch = 1 if due else NEVER

    def stop(self) -> None:
        """The budget is spent, whatever minimum the Trainer was given."""
        self.trainer.should_stop = True
        self.trainer.fit_loop.min_epochs, self.loop.min_steps = 0, None

    def is_stopping(self) -> bool:
        asked = self.trainer.should_stop and self.trainer.fit_loop._can_stop_early
        return bool(asked or 0 <= self.trainer.max_steps <= self.steps)

    def deadline(self) -> float:
        """When ``max_time`` passes, by ``time.monotonic``."""
        left = [
            one.time_remaining() for one in callbacks_of(self.trainer) if isinstance(one, Timer)
        ]
        return time.monotonic() + min((one for one in left if one is not None), default=math.inf)

    def release(self) -> None:
        self.trainer.log_every_n_steps = self.log_every
        self.trainer.fit_loop.min_epochs, self.loop.min_steps = self._minimum
