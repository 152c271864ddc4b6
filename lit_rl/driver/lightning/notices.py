"""What a fit says of itself as it starts and ends."""

import os
from pathlib import Path

from lightning import Trainer
from tqdm import tqdm

from lit_rl.driver.learner import Learner
from lit_rl.storage.folder import RunFolder
from lit_rl.storage.launch import command_for
from lit_rl.support.machine import emulates_bfloat16
from lit_rl.support.messages import say


def say_finished(learner: Learner, checkpoint: str | Path | None) -> None:
    limit, reached = learner.reached_limit() or ("", 0)
    how = f"give the model a larger {limit}."
    if checkpoint:
        more = f"--model.{limit}", str(2 * reached)
        command = command_for("fit", Path(checkpoint).expanduser(), *more, config=learner.config())
        how = f"raise {limit}:\n{command}"
    length = f"{learner.progress.steps:,} {learner.step_unit}"
    say(f"This run is finished, after {length}. To extend it, {how}")


def say_if_precision_is_slow(trainer: Trainer) -> None:
    on_cpu = trainer.strategy.root_device.type == "cpu"
    if on_cpu and trainer.precision == "bf16-mixed" and emulates_bfloat16():
        say(
            "This processor has no bfloat16 instructions, so bf16-mixed is slower here than "
            "trainer.precision 32-true."
        )


def say_result(learner: Learner, folder: RunFolder | None) -> None:
    progress, best = learner.progress, folder.best if folder and folder.best.exists() else None
    time = tqdm.format_interval(progress.seconds)
    lines = [f"Trained {progress.steps:,} {learner.step_unit} in {time}."]
    if (score := progress.evaluation.get("eval/return")) is not None:
        lines.append(f"Evaluation return: {score:.5g} at the end")
    if progress.best_eval_return is not None:
        lines[-1] += f", {progress.best_eval_return:.5g} at the best (step {progress.best_at:,})"
    lines += [f"Run folder: {folder.path}"] if folder else []
    lines += [learner.how_to_use(best)] if best else []
    say("\n".join(lines))
    if not learner.reached_limit():
        say_how_to_resume(folder)


def say_how_to_resume(folder: RunFolder | None) -> None:
    if folder is not None and os.path.exists(folder.last):
        say(f"Resume with: {command_for('fit', folder.last)}")
