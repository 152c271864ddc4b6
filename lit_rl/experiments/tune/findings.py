"""What a search found, in words and as a config."""

from collections.abc import Iterator
from contextlib import suppress
from statistics import fmean
from typing import Any

import optuna

from lit_rl.experiments.sweep.plan import Variant
from lit_rl.experiments.tune.search import Finalist, winner_of
from lit_rl.settings.yaml_text import as_document, as_line

HEADING = "# Written by lit_rl's tune."
FEWEST_FOR_IMPORTANCE = 8
MOST_NAMED = 4


def describe(finalists: list[Finalist], study: optuna.Study) -> Iterator[str]:
    start, winner = finalists[0], winner_of(finalists)
    yield "On the fresh seeds:"
    for one in finalists:
        name = "the start" if one is start else f"trial {one.number}"
        each = ", ".join(
            f"{score:.5g}" if score > -float("inf") else "failed" for score in one.scores
        )
        yield f"  {name:<12}{fmean(one.scores):>10.5g}  ({each})"
    if winner is start:
        yield "No trial beat the starting point, so its settings are kept."
        if (tried := len(study.trials)) < FEWEST_FOR_IMPORTANCE:
            yield f"But {tried} trials show little. Ask for more, and the search goes on."
        return
    if min(winner.scores) > max(start.scores):
        yield f"Trial {winner.number} beats the starting point on every seed."
    else:
        yield (
            f"Trial {winner.number} is ahead on average, but its seeds overlap the starting "
            "point's, so that may be chance."
        )
    yield "It has " + ", ".join(f"{k} {as_line(v)}" for k, v in winner.values.items()) + "."
    if len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE])) >= FEWEST_FOR_IMPORTANCE:
        with suppress(ValueError, RuntimeError):  # such as when all scored alike
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
            shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
            most = list(shares.items())[:MOST_NAMED]
            yield "What mattered most, roughly: " + ", ".join(f"{k} {v:.0%}" for k, v in most) + "."


def best_config(start: Variant, winner: Finalist) -> str:
    """With the arguments that differ from their defaults."""
    model: dict[str, Any] = start.config["model"]
    arguments = model["init_args"] | winner.values
    changed = {
        k: v for k, v in arguments.items() if k not in start.defaults or start.defaults[k] != v
    }
    return f"{HEADING}\n{as_document(start.config | {'model': model | {'init_args': changed}})}"
