"""When a run is saved, and what is said when it ends."""

from typing import Any

from lightning.pytorch.callbacks import Checkpoint
from tqdm import tqdm

from lit_rl.callbacks.progress_bar import StepProgress
from lit_rl.messages import say
from lit_rl.runs.launch import command_for
from lit_rl.runs.progress import crossed


class RunKeeper(Checkpoint):
    """Saves between epochs and on an interrupt, which is always between rounds.

    ``ModelCheckpoint`` will not do: it skips ``last.ckpt`` unless the monitored metric improved.
    """

    def __init__(self, saves: bool) -> None:
        self.saves = saves

    def on_train_start(self, trainer: Any, model: Any) -> None:
        self._steps = model.progress.steps
        self._saved: tuple[int, int] | None = None
        model.training_run.interrupts.listen()

    def on_train_epoch_start(self, trainer: Any, model: Any) -> None:
        self._save(model)
        self.exit_if_interrupted(model)

    def on_train_batch_end(self, trainer: Any, model: Any, *args: Any) -> None:
        self.exit_if_interrupted(model)

    def on_train_epoch_end(self, trainer: Any, model: Any) -> None:
        self._save(model)
        self.exit_if_interrupted(model)

    def on_train_end(self, trainer: Any, model: Any) -> None:
        self._save(model)
        self.exit_if_interrupted(model)
        run, progress = model.training_run, model.progress
        lines = [f"Trained {progress.steps:,} steps in {tqdm.format_interval(progress.seconds)}."]
        if progress.evaluation:
            lines.append(f"Evaluation return: {progress.evaluation['eval/return']:.5g} at the end")
        if progress.best_eval_return is not None:
            lines[-1] += (
                f", {progress.best_eval_return:.5g} at the best (step {progress.best_at:,})"
            )
        if run.folder is not None:
            lines.append(f"Run folder: {run.folder.path}")
            if run.folder.best.exists():
                lines.append(f"Evaluate with: {command_for('validate', run.folder.best)}")
        say("\n".join(lines))
        if not model.is_finished:
            self._say_how_to_resume(run)

    def on_exception(self, trainer: Any, model: Any, exception: BaseException) -> None:
        if model.training_run is not None and not isinstance(exception, SystemExit):
            self._say_how_to_resume(model.training_run)
        model.release()
        model.ranks.leave()

    def _save(self, model: Any) -> None:
        run, progress = model.training_run, model.progress
        if self._saved == (progress.steps, progress.evaluated_at):
            return
        snapshot = crossed(self._steps, progress.steps, model.snapshot_every)
        run.check_finite()
        if self.saves:
            run.save(best=progress.best_at == progress.steps, snapshot=snapshot)
        run.write_summary()
        self._steps, self._saved = progress.steps, (progress.steps, progress.evaluated_at)

    def exit_if_interrupted(self, model: Any) -> None:
        if model.training_run.is_interrupted():
            self._save(model)
            if isinstance(bar := model.trainer.progress_bar_callback, StepProgress):
                bar.on_train_end(model.trainer, model)  # else it is redrawn below the command
            say(f"Stopped at step {model.progress.steps:,}.")
            self._say_how_to_resume(model.training_run)
            raise SystemExit(model.training_run.exit_status())

    def _say_how_to_resume(self, run: Any) -> None:
        if run.folder is not None and run.folder.last.exists():
            say(f"Resume with: {command_for('fit', run.folder.last)}")


def exit_if_interrupted(model: Any) -> None:
    for callback in model.trainer.callbacks:
        if isinstance(callback, RunKeeper):
            callback.exit_if_interrupted(model)
