"""A comparison in words and rounded numbers, for the page and the terminal."""

import math
import statistics
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import permutations

from lit_rl.experiments.report.settings import LIMITS
from lit_rl.experiments.report.variants import MOST_SHOWN, Comparison, SeedGroup, differing_keys
from lit_rl.experiments.significance import (
    BETTER,
    FEWEST_SEEDS,
    TOO_FEW,
    UNCLEAR,
    seeds_for_a_large_difference,
    seeds_for_any_verdict,
)
from lit_rl.settings import common

BUDGETS = (*common.BUDGETS, *(f"trainer.{name}" for name in LIMITS))


def score_rows(variants: Iterable[SeedGroup]) -> Iterator[list[str]]:
    for variant in variants:
        value, low, high = variant.score
        steps, seconds, _ = map(
            statistics.median, zip(*(run.evaluations[-1] for run in variant.runs), strict=True)
        )
        yield [
            variant.title,
            str(len(variant.runs)),
            number(value),
            "none" if math.isnan(low) else f"{number(low)} to {number(high)}",
            f"{steps:,.0f}",
            str(timedelta(seconds=round(seconds))),
        ]


def cautions(comparison: Comparison) -> Iterator[str]:
    variants = comparison.variants
    if comparison.is_crowded:
        yield (
            f"Shown are the {MOST_SHOWN} of {len(variants)} variants with the highest IQM; the CSV "
            "files have all. The best of so many owe some of it to luck: confirm them on new seeds."
        )
    yield from _lack_of_seeds(comparison)
    stopped = {one.letter: sum(run.ended_early for run in one.runs) for one in variants}
    if early := [f"{count} in {letter}" for letter, count in stopped.items() if count]:
        yield (
            f"Runs that ended early, as at a target score: {_listed(early)}. Each is scored where "
            "it ended, so compare the steps as well as the scores."
        )
    if short := [f"{one.missing_seeds} in {one.letter}" for one in variants if one.missing_seeds]:
        yield (
            f"Unfinished or unreadable seeds: {_listed(short)}. If those runs stopped "
            "because they were going badly, the scores here are too high."
        )
    differing = differing_keys(variants)
    if any((name,) in differing for name in BUDGETS):
        yield "The budgets differ, so final scores compare unequal amounts of experience."
    if ("env_wrappers",) in differing:
        yield "env_wrappers differ. Scores compare only if the wrappers leave the task as it is."
    if any(run.metric == common.HELD_OUT for variant in variants for run in variant.runs):
        yield (
            "These runs had no environment, so the score is not a return. It is how likely the "
            "policy finds the log's held-out actions, which IQL weights by their advantages. "
            "estimate judges what a policy would earn."
        )
    if any(run.env_is_function for variant in variants for run in variant.runs):
        yield (
            "The environment was a Python function, which is known here only by the name of the "
            "runs' folder. Check that all these runs used the same one."
        )


def _lack_of_seeds(comparison: Comparison) -> Iterator[str]:
    """How many seeds would do, where those that there are leave something open."""
    variants, count = comparison.variants, len(comparison.variants)
    if count == 1:
        if len(variants[0].runs) < FEWEST_SEEDS:
            yield f"With fewer than {FEWEST_SEEDS} seeds, an interval is far too narrow."
        return
    least, ample = seeds_for_any_verdict(count), seeds_for_a_large_difference(count)
    power = f"{ample} seeds of each would usually find a variant that beats another 9 times in 10."
    pairs = comparison.contests.items()
    untested = {one for (one, _), contest in pairs if contest.verdict == TOO_FEW}
    if few := [one.letter for one in variants if one in untested and len(one.runs) < least]:
        yield (
            f"Too few seeds to tell for {_listed(few)}. Among {count} variants, {least} seeds of "
            f"each give a verdict where the scores do not overlap. {power}"
        )
    elif any(contest.verdict == UNCLEAR and len(one.runs) < ample for (one, _), contest in pairs):
        yield f"Few seeds show only very large differences. {power}"


def conclusions(comparison: Comparison) -> list[str]:
    """The verdicts among the variants that are shown, in sentences."""
    shown, findings = comparison.shown, []
    verdicts = {pair: comparison.contests[pair].verdict for pair in permutations(shown, 2)}
    for one in shown:
        if beaten := [other.letter for other in shown if verdicts.get((one, other)) == BETTER]:
            findings.append(f"{one.title} is better than {', '.join(beaten)}.")
    if {UNCLEAR, TOO_FEW} & set(verdicts.values()):
        which = "any other pair" if findings else "any pair"
        among = f" of these {len(shown)}" * comparison.is_crowded
        findings.append(f"These seeds cannot tell {which}{among} apart.")
    if comparison.is_crowded:
        first, *others = comparison.ranked
        if count := sum(comparison.contests[first, other].verdict == BETTER for other in others):
            findings.append(f"Of all {len(others)} others, {first.letter} is better than {count}.")
    if scores := [f"{name} {number(value)}" for name, value in comparison.references.items()]:
        findings.append(f"On the same episodes, on average: {', '.join(scores)}.")
    return findings


def _listed(names: list[str]) -> str:
    more = len(names) - MOST_SHOWN
    return ", ".join(names[:MOST_SHOWN]) + f" and {more} more" * (more > 0)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.95 else f"{value:#.4g}"
