"""A report's CSV files. Users' scripts rely on their columns."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

from lit_rl.experiments.report.runs import SCORED, FoundRun
from lit_rl.experiments.report.variants import Comparison

FORMULA_STARTS = ("=", "+", "-", "@")


def tables(comparisons: list[Comparison], runs: list[FoundRun]) -> dict[str, str]:
    """The text of each file, by its name."""
    scores: list[Any] = []
    curves: list[Any] = []
    pairs: list[Any] = []
    places = {}
    for comparison in comparisons:
        for variant in comparison.variants:
            place = (comparison.env, comparison.metric, variant.label)
            places.update(dict.fromkeys([*variant.runs, *variant.left_out], place))
            scores.append((*place, len(variant.runs), *variant.score))
            for axis, curve in variant.curves.items():
                curves += [(*place, axis, *point) for point in zip(*curve, strict=True)]
        for (one, other), contest in comparison.contests.items():
            names = (comparison.env, comparison.metric, one.label, other.label)
            pairs.append((*names, *contest))
    each_run = [
        (
            *places.get(run, (run.env, run.metric, "")),
            *(run.shown_path, run.name, run.seed),
            *(run.evaluations[-1] if run.status == SCORED else [None] * 3),
            *(run.status, run.reason),
        )
        for run in runs
    ]
    return {
        "scores.csv": _csv("seeds iqm low high", scores),
        "comparisons.csv": _csv("other probability low high verdict p", pairs),
        "curves.csv": _csv("axis x iqm low high", curves),
        "runs.csv": _csv("path name seed steps seconds score status reason", each_run),
    }


def _csv(columns: str, rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)  # with its CRLF line ends it quotes a lone CR in a name, too
    writer.writerow(["env", "metric", "variant", *columns.split()])
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.12g}"
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return f"'{value}"  # a spreadsheet would run it
    return value
