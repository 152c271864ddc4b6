"""The run folder of a model that learns by epochs from stored data, and has no environment."""

import math
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import Checkpoint, ProgressBar

from lit_rl.callbacks.saving import RunKeeper
from lit_rl.messages import UserError, say
from lit_rl.runs.folder import RunFolder, writing_to
from lit_rl.runs.launch import command_for
from lit_rl.runs.loggers import open_loggers
from lit_rl.training.trainer_setup import prepare_trainer

LINES_IN_A_RUN = 10


def prepare_for_pretraining(trainer: Any) -> None:
    prepare_trainer(trainer)
    saves = any(
        isinstance(callback, RunKeeper) and callback.saves for callback in trainer.callbacks
    )
    speaks = trainer.progress_bar_callback is not None
    ours = RunKeeper | ProgressBar | Pretraining
    theirs = [callback for callback in trainer.callbacks if not isinstance(callback, ours)]
    trainer.callbacks = [*theirs, Pretraining(saves, speaks)]


class Pretraining(Checkpoint):
    """Logs and saves after each epoch, which is short, so an interrupt needs no save."""

    def __init__(self, saves: bool, speaks: bool) -> None:
        self.saves, self.speaks = saves, speaks
        self.folder: RunFolder | None = None
        self._cleanup = ExitStack()

    def on_fit_start(self, trainer: Any, model: Any) -> None:
        if model.epochs_done >= model.epochs:
            say(f"This model is finished, after {model.epochs_done} epochs. Raise epochs to go on.")
            trainer.should_stop = True
            return
        self._cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if trainer.fast_dev_run:
            return
        self.folder = folder = self._find_folder(trainer, model)
        folder.lock()
        self._cleanup.callback(folder.unlock)
        model.run_dir = folder.path
        with writing_to(folder):
            folder.write_config(model.config())
            open_loggers(trainer.loggers, folder, model.epochs_done)
        self._began = time.monotonic()

    def _find_folder(self, trainer: Any, model: Any) -> RunFolder:
        if trainer.ckpt_path:
            checkpoint = Path(trainer.ckpt_path)
            if (folder := RunFolder.holding(checkpoint)) and checkpoint.name == folder.last.name:
                return folder
        model.best_loss = math.inf
        root = model.launch.root_for(trainer.default_root_dir)
        return RunFolder.create(root, model.env_name, model.launch.name or type(model).__name__)

    def on_train_epoch_end(self, trainer: Any, model: Any) -> None:
        metrics = model.finish_epoch()
        epoch, finished = model.epochs_done, model.epochs_done >= model.epochs
        if not all(map(math.isfinite, metrics.values())):
            raise UserError(f"The loss is NaN or infinite in epoch {epoch}. Lower lr.")
        trainer.should_stop |= finished
        if self.speaks and (finished or epoch % max(1, model.epochs // LINES_IN_A_RUN) == 0):
            values = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            say(f"{epoch}/{model.epochs} epochs, {values}")
        with writing_to(self.folder):
            self._record(trainer, model, metrics, finished)

    def _record(self, trainer: Any, model: Any, metrics: dict[str, float], finished: bool) -> None:
        for logger in trainer.loggers:
            logger.log_metrics(metrics, step=model.epochs_done)
            logger.save()
        if self.folder is None:
            return
        if self.saves:
            if metrics["cea/held_out_loss"] < model.best_loss:
                model.best_loss = metrics["cea/held_out_loss"]
                trainer.save_checkpoint(self.folder.best, weights_only=False)
            trainer.save_checkpoint(self.folder.last, weights_only=False)
        self.folder.write_summary({"epochs": model.epochs_done, **metrics, "finished": finished})

    def on_train_end(self, trainer: Any, model: Any) -> None:
        if self.folder is not None:
            say(
                f"Trained in {time.monotonic() - self._began:.0f} s. Run folder: {self.folder.path}"
            )
            if self.saves:
                say(f"Use it as DDPG's cea.model_path: {self.folder.best}")

    def on_exception(self, trainer: Any, model: Any, exception: BaseException) -> None:
        if self.folder is not None and self.folder.last.exists():
            say(f"Resume with: {command_for('fit', self.folder.last)}")
        self._cleanup.close()

    def teardown(self, trainer: Any, model: Any, stage: str) -> None:
        self._cleanup.close()
