"""What a fit or an evaluation says of itself as it starts and ends."""

import os
from collections.abc import Mapping
from pathlib import Path

from lightning import Trainer
from tqdm import tqdm

from lit_rl.driver.learner import Learner
from lit_rl.settings.common import HELD_OUT
from lit_rl.storage.folder import RunFolder
from lit_rl.storage.launch import command_for
from lit_rl.support.machine import emulates_bfloat16
from lit_rl.support.messages import say

RANDOM, BASELINE = "eval/random_return", "eval/baseline_return"
MORE = "Try more {}, or look for better settings with tune."
NEVER_REWARDED = (
    "It scores just what random play does, so it may never have reached a goal. Give rewards on "
    "the way there, or demonstrations, or try more {}."
)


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
    if progress.best_eval_return is not None and not learner.keeps_latest:
        lines[-1] += f", {progress.best_eval_return:.5g} at the best (step {progress.best_at:,})"
    if score is None and (held_out := progress.evaluation.get(HELD_OUT)) is not None:
        lines.append(
            f"With no environment there is no return. On held-out episodes, the log's actions have "
            f"a mean log-likelihood of {held_out:.4g}."
        )
    elif score is None and (value := progress.best_value) is not None:
        lines.append(f"Best {learner.monitor}: {value:.5g} (step {progress.best_at:,})")
    lines += _against_references(learner) + _games_won(progress.evaluation)
    lines += [f"Run folder: {folder.path}"] if folder else []
    is_untrained = progress.best_at == 0 and progress.steps > 0 and learner.step_unit == "steps"
    lines += [learner.how_to_use(best)] if best and not is_untrained else []
    say("\n".join(lines))
    if not learner.reached_limit():
        say_how_to_resume(folder)


def say_evaluation(scores: Mapping[str, float]) -> None:
    """What ``validate`` found, in words."""
    if references := _references(scores):
        rival = _unbeaten(score := scores["eval/return"], scores)
        verdict = [f"The policy does not beat {rival}."] if rival else []
        say("\n".join([f"Evaluation return: {score:.5g}", *references, *verdict]))


def _references(scores: Mapping[str, float]) -> list[str]:
    if (random := scores.get(RANDOM)) is None:
        return []
    rule = f", and your baseline {scores[BASELINE]:.5g}" if BASELINE in scores else ""
    return [f"On the same episodes, random play scores {random:.5g}{rule}"]


def _unbeaten(score: float, scores: Mapping[str, float]) -> str | None:
    rivals = {RANDOM: "random play", BASELINE: "your baseline"}
    return next((rivals[key] for key in rivals if key in scores and score <= scores[key]), None)


def _against_references(learner: Learner) -> list[str]:
    progress = learner.progress
    if not (lines := _references(scores := progress.evaluation)):
        return []
    best = progress.best_eval_return if learner.monitor == "eval/return" else None
    advice = (NEVER_REWARDED if best == scores[RANDOM] else MORE).format(
        f"total_{learner.step_unit}"
    )
    if progress.steps > 0 and not progress.updates:
        warm_up = getattr(learner, "learning_starts", 0)
        past = f" well past learning_starts, {warm_up:,}" * (warm_up >= progress.steps)
        lines.append(f"It ended before its first update. Raise total_steps{past}.")
    elif progress.best_at == 0 and progress.steps > 0:
        lines.append(f"Training never beat the untrained policy in best.ckpt. {advice}")
    elif best is not None and (rival := _unbeaten(best, scores)):
        lines.append(f"This run did not beat {rival}. {advice}")
    return lines


def _games_won(scores: dict[str, float]) -> list[str]:
    if "eval/win_rate" not in scores:
        return []
    rival = "your baseline" if BASELINE in scores else "random play"
    return [
        f"In the last evaluation it won {scores['eval/win_rate']:.0%} of games against {rival}, "
        f"and drew {scores['eval/draw_rate']:.0%}."
    ]


def say_how_to_resume(folder: RunFolder | None) -> None:
    if folder is not None and os.path.exists(folder.last):
        say(f"Resume with: {command_for('fit', folder.last)}")
