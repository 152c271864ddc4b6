"""One call of ``fit``, in the order in which it happens."""

import math
import signal
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from lit_rl.checkpoints.format import KEY
from lit_rl.data.stream import ExperienceStream, Round
from lit_rl.driver import notices
from lit_rl.driver.base import Driver
from lit_rl.driver.interrupts import Interrupts
from lit_rl.driver.learner import Learner, Origin
from lit_rl.driver.opening import Opener, OpenRun, where_it_left_off
from lit_rl.driver.progress_bar import StepProgress
from lit_rl.driver.records import Records, mend_summary
from lit_rl.driver.refusals import mention_skipped_hooks, refuse_automatic_optimization
from lit_rl.driver.saving import Saver
from lit_rl.driver.trainer_setup import slurm_job_of
from lit_rl.integration.clock import TrainerClock
from lit_rl.integration.trainer import (
    callbacks_of,
    inspect_training_step_once,
    is_dry_run,
    set_callbacks,
    skip_training,
)
from lit_rl.integration.users_checkpoint import UsersCheckpoint
from lit_rl.messages import UserError, say
from lit_rl.optim.adam import UPDATES_BETWEEN_FLUSHES
from lit_rl.optim.hooked import AverageGradients
from lit_rl.optim.optimizers import Optimizers
from lit_rl.runs.folder import RunFolder
from lit_rl.runs.progress import crossed


class Fit(Driver):
    run: OpenRun
    origin: Origin | None
    has_said_goodbye = False

    def __init__(self, trainer: Trainer, learner: Learner, module: LightningModule) -> None:
        refuse_automatic_optimization(module)
        super().__init__(trainer, learner, module)
        self.next_epoch_number = trainer.current_epoch
        self.job, self.origin, self.is_open = slurm_job_of(trainer, learner), None, False
        theirs = [self.job.requeue_signal] if self.job and self.job.requeue_signal else []
        self.interrupts = Interrupts(learner.stuck_for, *theirs)
        self.cleanup.callback(self.interrupts.close)
        self._find_their_checkpoints()

    def _find_their_checkpoints(self) -> None:
        found = [one for one in callbacks_of(self.trainer) if isinstance(one, ModelCheckpoint)]
        self.theirs = [UsersCheckpoint(one) for one in found if one is not self.files]

    # Opening.

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        self._find_their_checkpoints()  # now with those of configure_callbacks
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
        for one in self.theirs:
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
            if self.files is not None:
                self.files.point_at(run.folder)
            for one in self.theirs:
                one.take_over(run.folder, run.is_new, self.progress.steps)
                self.cleanup.callback(one.give_back)
        self.records = Records(trainer, learner, run, self.ranks)
        self.saver = Saver(trainer, learner, run, self.records, self.ranks, self.theirs)
        self.clock = TrainerClock(trainer, self.progress.steps)
        self.cleanup.callback(self.clock.release)
        self.is_open = True
        notices.say_if_rates_reach_zero(learner)
        notices.say_if_precision_is_slow(trainer)
        mention_skipped_hooks(self.module)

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
        self.clock.correct()
        learner, steps, experience = self.learner, self.progress.steps, self.run.experience
        intervals = learner.eval_every, learner.checkpoint_every, learner.snapshot_every
        ends = [(steps // every + 1) * every for every in intervals if every]
        rounds = math.ceil((min([learner.total_steps, *ends]) - steps) / experience.steps_per_round)
        rounds = min(rounds, experience.rounds_until_resize() or rounds)
        return ExperienceStream(self._collect, max(1, rounds))

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.saver.save()
        self._exit_if_interrupted()

    # A round: collect, learn, log, and perhaps evaluate.

    def _collect(self) -> Round:
        done = self.progress.fraction_done()
        try:
            round = self.run.experience.next_round()
        except UserError:
            self.run.statistics.check_finite(self.progress.steps)  # a loss would be the true cause
            raise
        if episodes := self.ranks.join(round.episodes):
            self.progress.episodes += len(episodes)
            self.run.statistics.add_episodes(episodes)
        self.clock.advance_to(self.progress.steps)
        # Before the round's hooks, so that a LearningRateMonitor sees the rate that is used.
        self.optimizers.decay(1 - self.learner.lr_decay * done)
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
        learner, progress, statistics = self.learner, self.progress, self.run.statistics
        steps_before, round.is_learned = progress.steps - round.steps, True
        self.optimizers.begin_round()
        statistics.add(learner.begin_round(steps_before))
        for batch in round.batches:
            statistics.add(learner.learn(batch))
            progress.updates += 1
            if progress.updates == 1:
                self.optimizers.mention_if_unused()
            if progress.updates % UPDATES_BETWEEN_FLUSHES == 0:
                self.optimizers.flush()
        self.clock.correct()
        if crossed(self.records.logged_at, progress.steps, learner.log_every):
            self.records.log_training()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not batch.is_learned:
            raise UserError(
                f"{type(pl_module).__name__}.training_step must call super().training_step. It "
                "gets a round of batches: to change how one is learned from, override update."
            )
        self.next_epoch_number = trainer.current_epoch + trainer.is_last_batch
        ending = self._stop_if_finished()
        due = self._is_evaluation_due(ending)
        if due and self.records.logged_at < self.progress.steps:
            self.records.log_training()
        self.clock.validate_after_this_round(due)
        for one in self.theirs:
            one.note_round(trainer, self.progress.steps)
        if not due:
            self.saver.save_theirs()
        self.bar.update()
        self._exit_if_interrupted()

    def _stop_if_finished(self) -> bool:
        """Also at max_steps, where Lightning would leave without the final evaluation."""
        if ending := bool(self.learner.reached_limit() or self.clock.is_stopping()):
            self.clock.stop()
        return ending

    def _is_evaluation_due(self, ending: bool) -> bool:
        steps, last = self.progress.steps, self.progress.evaluated_at
        ending = ending or self.learner.reached_limit() is not None
        return steps > last and (ending or crossed(last, steps, self.learner.eval_every))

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
        if evaluates and self._is_evaluation_due(ending):
            self._evaluate()

    def _evaluate(self) -> dict[str, float] | None:
        self.saver.check_finite()
        # Every rank plays, so that none waits out a timeout; the first one's score counts.
        scores = self.ranks.together(lambda: self.score("training", self.interrupts.is_pending))
        if (metrics := scores[0]) is None or None in scores:
            return None
        self.records.log(metrics)
        self.progress.record_evaluation(metrics)
        monitor = self.learner.monitor
        if (value := metrics.get(monitor, self.trainer.callback_metrics.get(monitor))) is not None:
            self.progress.offer_best(float(value), self.learner.monitor_mode)
        return metrics

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.clock.correct()
        self._stop_if_finished()  # a hook may have skipped the round's end
        for one in self.theirs:
            one.note_epoch(trainer.current_epoch)
        self.saver.save_theirs()
        self.saver.save()
        self.bar.update(epoch_ended=True)
        self._exit_if_interrupted()

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        super().on_save_checkpoint(trainer, pl_module, checkpoint)
        if self.is_open:
            checkpoint[KEY].update(self.optimizers.header(), next_epoch=self.next_epoch_number)

    # Closing.

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._evaluate_if_due(ending=True)
        self.saver.save_theirs(at_the_end=True)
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
            raise SystemExit(128 + (self.interrupts.received or signal.SIGTERM))

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self.interrupts.stop_listening()
        super().on_exception(trainer, pl_module, exception)
        if self.is_open and not self.has_said_goodbye:
            notices.say_how_to_resume(self.run.folder)
