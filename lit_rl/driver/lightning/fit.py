"""One call of ``fit``: Lightning's hooks, in their order, each handed on to the run's parts."""

import json
import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from lit_rl.driver.evaluations import Evaluations
from lit_rl.driver.interrupts import Interrupts
from lit_rl.driver.learner import Learner, Origin
from lit_rl.driver.lightning import notices
from lit_rl.driver.lightning.callback import Driver
from lit_rl.driver.lightning.progress_bar import StepProgress
from lit_rl.driver.lightning.records import Records, mend_summary
from lit_rl.driver.lightning.refusals import refuse_automatic_optimization
from lit_rl.driver.lightning.saving import Saver
from lit_rl.driver.lightning.trainer_setup import slurm_job_of
from lit_rl.driver.lightning.watchers import watches_rounds
from lit_rl.driver.opening import Opener, OpenRun, where_it_left_off
from lit_rl.driver.rounds import Rounds
from lit_rl.experience.stream import ExperienceStream, Round
from lit_rl.integration.clock import TrainerClock
from lit_rl.integration.trainer import (
    callbacks_of,
    inspect_training_step_once,
    is_dry_run,
    lend,
    set_callbacks,
    skip_training,
)
from lit_rl.integration.users_checkpoint import UsersCheckpoint
from lit_rl.optim.hooked import AverageGradients
from lit_rl.optim.optimizers import Optimizers
from lit_rl.storage.checkpoints import KEY
from lit_rl.storage.folder import RunFolder
from lit_rl.storage.progress import crossed
from lit_rl.support.messages import UserError, say
from lit_rl.support.notebooks import in_notebook

STEPS_IN_A_BATCH = 256
"""Of Lightning's, where nothing watches: its loop costs as much as a small round."""


class CellInterrupted(Exception):
    """Leaves Lightning's loop, so that ``fit`` returns. A notebook shows an exit as an error."""


@contextmanager
def _quiet_when_interrupted() -> Iterator[None]:
    with suppress(CellInterrupted):
        yield


class Fit(Driver):
    needs_every_round = False
    run: OpenRun
    origin: Origin | None
    has_said_goodbye = False

    def __init__(self, trainer: Trainer, learner: Learner, module: LightningModule) -> None:
        refuse_automatic_optimization(module)
        super().__init__(trainer, learner, module)
        self.next_epoch_number = trainer.current_epoch
        self.job, self.origin, self.is_open = slurm_job_of(trainer, learner), None, False
        of_slurm = [self.job.requeue_signal] if self.job and self.job.requeue_signal else []
        self.interrupts = Interrupts(learner.stuck_for, *of_slurm)
        self.cleanup.callback(self.interrupts.close)
        self._find_users_checkpoints()

    def _find_users_checkpoints(self) -> None:
        found = [one for one in callbacks_of(self.trainer) if isinstance(one, ModelCheckpoint)]
        self.users_checkpoints = [
            UsersCheckpoint(one) for one in found if one is not self.run_checkpoint
        ]

    # Opening.

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        lend(self.cleanup, trainer.fit_loop, run=_quiet_when_interrupted()(trainer.fit_loop.run))
        self._find_users_checkpoints()  # now with those of configure_callbacks
        if self.ranks.size > 1:
            set_callbacks(
                trainer, [averaging := AverageGradients(self.ranks), *callbacks_of(trainer)]
            )
            self.cleanup.callback(lambda: callbacks_of(trainer).remove(averaging))

    def own_checkpoint(self) -> Path | None:
        if self.job is None or self.learner.left_off is not None:
            return None
        folder = self.job.own_run(*self.likeness())
        return folder.last if folder else None

    def _mark_for_job(self, is_stopped: bool = False) -> None:
        if self.job and self.learner.left_off and self.learner.run_dir and self.ranks.index == 0:
            self.job.mark(RunFolder(self.learner.run_dir), is_stopped)

    def read_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().read_checkpoint(checkpoint)
        self.origin = Origin(Path(self.trainer.ckpt_path or "").expanduser(), dict(checkpoint))
        self.next_epoch_number = checkpoint[KEY].get("next_epoch", 0)
        # Optimizers restores these, so that overrides count and a policy alone will do.
        checkpoint.update(optimizer_states=[], lr_schedulers=[])
        # max_time limits one call of fit: a restored clock would stop the resumed run at once.
        checkpoint.get("callbacks", {}).pop("Timer", None)
        for one in self.users_checkpoints:
            one.accept_state(checkpoint.get("callbacks", {}))

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.open()
        self._mark_for_job()

    def _open(self) -> None:
        trainer, learner, self.progress = self.trainer, self.learner, self.learner.progress
        origin, self.origin = self.origin or where_it_left_off(learner), None
        scored = self.progress.evaluated_at == self.progress.steps or not trainer.enable_validation
        if learner.reached_limit() and scored:
            return self._skip_finished_run(origin)

        self.optimizers = Optimizers(self.module, learner.optimizer_plan, learner.lr_decay)
        if origin is not None and origin.checkpoint is not None:
            self.optimizers.restore(origin.checkpoint[KEY], origin.checkpoint)
        root = None if is_dry_run(trainer) else self.root
        opener = Opener(learner, self.optimizers, self.ranks, self.cleanup, self.open_scorer, root)
        self.run = run = opener.open(origin)
        if run.folder is not None:
            learner.run_dir, learner.left_off = run.folder.path, Origin(run.folder.last)
            if self.run_checkpoint is not None:
                self.run_checkpoint.point_at(run.folder)
            for one in self.users_checkpoints:
                one.take_over(run.folder, run.is_new, self.progress.steps)
                self.cleanup.callback(one.give_back)
        self.records = Records(trainer, learner, run, self.ranks)
        self.saver = Saver(trainer, learner, run, self.records, self.ranks, self.users_checkpoints)
        save = self.saver.save_after_failure
        self.rounds = Rounds(learner, run, self.optimizers, self.ranks, save)
        self.evaluations = Evaluations(learner, self.scorer, self.ranks, save)
        self.clock = TrainerClock(trainer, self.progress.steps)
        self.cleanup.callback(self.clock.release)
        self.is_open = True
        notices.say_if_precision_is_slow(trainer)

    def _skip_finished_run(self, origin: Origin | None) -> None:
        if origin is not None and self.trainer.ckpt_path:
            self.learner.left_off = Origin(origin.path)
            if self.ranks.index == 0:
                mend_summary(self.learner, origin.path)
        notices.say_finished(self.learner, self.trainer.ckpt_path)
        skip_training(self.trainer, self.cleanup)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.interrupts.listen()
        inspect_training_step_once(trainer, self.cleanup)
        self.clock.number_epochs_from(self.next_epoch_number)
        bar = trainer.progress_bar_callback
        self.bar = bar if isinstance(bar, StepProgress) else StepProgress(enabled=False)
        self.bar.open(self.learner, self.run.statistics)
        self.cleanup.callback(self.bar.close)
        # A pass over stored data is scored after it, and has nothing to score before.
        if self.progress.steps or self.learner.step_unit == "steps":
            self._evaluate_if_due(ending=False)
        if self.learner.reached_limit():
            self.clock.stop()

    # An epoch: the rounds up to the next evaluation, save or change of the round's size.

    def next_epoch(self) -> ExperienceStream:
        self.clock.undo_lightnings_counting()
        self._rounds_left, self._rounds_in_a_batch = self.rounds.count_until_pause(), 1
        if not (self.learner.has_users_code() or watches_rounds(self.trainer)):
            self._rounds_in_a_batch = math.ceil(
                STEPS_IN_A_BATCH / self.run.experience.steps_per_round
            )
        return ExperienceStream(
            self._collect, math.ceil(self._rounds_left / self._rounds_in_a_batch)
        )

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.saver.save()
        self._exit_if_interrupted()

    # A round: collect, learn, log, and perhaps evaluate.

    def _collect(self) -> Round:
        round, self._rounds_left = self.rounds.collect(), self._rounds_left - 1
        self.clock.advance_to(self.progress.steps)
        return round

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        if not isinstance(batch, Round):
            raise UserError(
                f"{type(pl_module).__name__}.train_dataloader must call super().train_dataloader. "
                "A model collects its own experience, and its hooks pass each round on."
            )

    def training_step(self, round: Round) -> None:
        self.optimizers.quiet_spell = object() if self._rounds_in_a_batch > 1 else None
        try:
            self._learn(round)
            self._go_on_unwatched(min(self._rounds_in_a_batch - 1, self._rounds_left))
        finally:
            self.optimizers.quiet_spell = None
        self.clock.undo_lightnings_counting()

    def _learn(self, round: Round) -> None:
        self.rounds.learn(round)
        if crossed(self.records.logged_at, self.progress.steps, self.learner.log_every):
            self.clock.undo_lightnings_counting()
            self.records.log_training()

    def _go_on_unwatched(self, rounds: int) -> None:
        """More rounds in the same batch, until Lightning's loop has something to do."""
        if not rounds:
            return
        progress, deadline = self.progress, self.clock.deadline()
        last_step = self.trainer.max_steps if self.trainer.max_steps >= 0 else math.inf
        for _ in range(rounds):
            stops = self.interrupts.is_pending() or self.learner.reached_limit()
            if (
                stops
                or self.trainer.should_stop
                or progress.steps >= last_step
                or time.monotonic() > deadline
            ):
                break
            self._learn(self._collect())
            self.bar.update()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not batch.is_learned:
            raise UserError(
                f"{type(pl_module).__name__}.training_step must call super().training_step. It "
                "gets a round of batches: to change how one is learned from, override update."
            )
        self.next_epoch_number = trainer.current_epoch + (self._rounds_left <= 0)
        ending = self._stop_if_finished()
        due = self.evaluations.is_due(ending)
        if due and self.records.logged_at < self.progress.steps:
            self.records.log_training()
        self.clock.validate_after_this_round(due)
        for one in self.users_checkpoints:
            one.note_round(trainer, self.progress.steps)
        if not due:
            self.saver.save_users_checkpoints()
        self.bar.update()
        self._exit_if_interrupted()

    def _stop_if_finished(self) -> bool:
        """Also at max_steps, where Lightning would leave without the final evaluation."""
        if ending := bool(self.learner.reached_limit() or self.clock.is_stopping()):
            self.clock.stop()
        return ending

    def evaluation_step(self) -> dict[str, float]:
        if (metrics := self._evaluate()) is None:
            self._exit_if_interrupted()  # before anything looks for a score
        self.module.log_dict(metrics or {}, logger=False, batch_size=1, sync_dist=True)
        return metrics or {}

    def on_validation_batch_end(self, *args: Any, **kwargs: Any) -> None:
        if self.progress.evaluated_at < self.progress.steps:  # a validation_step without super
            self.evaluation_step()

    def _evaluate_if_due(self, ending: bool) -> None:
        """Where Lightning's validation loop does not run: before the first round, or after all."""
        evaluates = self.trainer.enable_validation and not is_dry_run(self.trainer)
        if evaluates and self.evaluations.is_due(ending):
            self._evaluate()

    def _evaluate(self) -> dict[str, float] | None:
        self.saver.check_finite()
        scores = self.evaluations.play(lambda: self.score("training", self.interrupts.is_pending))
        if scores is not None:
            self.records.log(scores)
            self.evaluations.record(scores, self.trainer.callback_metrics)
        return scores

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.clock.undo_lightnings_counting()
        self._stop_if_finished()  # a hook may have skipped the round's end
        for one in self.users_checkpoints:
            one.note_epoch(trainer.current_epoch)
        self.saver.save_users_checkpoints()
        self.saver.save()
        self.bar.update(epoch_ended=True)
        self._exit_if_interrupted()

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        super().on_save_checkpoint(trainer, pl_module, checkpoint)
        if self.is_open:
            checkpoint[KEY].update(self.optimizers.header(), next_epoch=self.next_epoch_number)
            # As text: a callback may hold a kind of number that weights-only loading refuses.
            checkpoint[KEY]["callbacks"] = json.dumps(self.records.callbacks)

    # Closing.

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._evaluate_if_due(ending=True)
        self.saver.save_users_checkpoints(at_the_end=True)
        self.saver.save()
        self._exit_if_interrupted()
        self.saver.keep_in_memory()
        self.interrupts.stop_listening()  # before Lightning gives back its own handlers
        self.bar.close(with_last_line=True)
        notices.say_result(self.learner, self.run.folder)

    def _exit_if_interrupted(self) -> None:
        if self.ranks.any(self.interrupts.is_pending()):
            self.saver.save()
            self.saver.keep_in_memory()
            self.bar.close(with_last_line=True)  # else it is redrawn below the command
            self.has_said_goodbye = True
            say(f"Stopped at step {self.progress.steps:,}.")
            notices.say_how_to_resume(self.run.folder)
            self._mark_for_job(is_stopped=self.interrupts.received != signal.SIGINT)
            asked = self.job and self.interrupts.received == self.job.requeue_signal
            if self.ranks.any(bool(asked)) and self.job and self.ranks.index == 0:
                self.job.requeue()
            if self.interrupts.received == signal.SIGINT and in_notebook():
                raise CellInterrupted
            raise SystemExit(128 + (self.interrupts.received or signal.SIGTERM))

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self.interrupts.stop_listening()
        super().on_exception(trainer, pl_module, exception)
        if self.is_open and not self.has_said_goodbye:
            notices.say_how_to_resume(self.run.folder)
