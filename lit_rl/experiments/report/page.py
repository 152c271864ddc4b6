"""A report's page, which needs no other file. Importing this needs Jinja."""

import base64
from collections.abc import Iterator, Sequence

import jinja2

from lit_rl.experiments.report.findings import cautions, conclusions, number, score_rows
from lit_rl.experiments.report.runs import SCORED, FoundRun
from lit_rl.experiments.report.settings import as_text
from lit_rl.experiments.report.variants import MOST_SHOWN, Comparison, differing_keys
from lit_rl.experiments.significance import ERROR_RATE, FEWEST_SEEDS
from lit_rl.experiments.statistics import RESAMPLES


def page(sections: dict[Comparison, dict[str, bytes]], runs: list[FoundRun]) -> str:
    """``sections`` has each comparison's pictures."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("lit_rl.experiments.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return templates.get_template("page.html").render(
        sections=sections,
        found=len(runs),
        left_out=[(run.shown_path, run.status, run.reason) for run in runs if run.status != SCORED],
        early=[(run.shown_path, run.reason) for run in runs if run.is_scored_early],
        cautions=cautions,
        conclusions=conclusions,
        score_rows=score_rows,
        settings_table=_settings_table,
        run_rows=_run_rows,
        base64=base64.b64encode,
        resamples=RESAMPLES,
        fewest_seeds=FEWEST_SEEDS,
        error_rate=ERROR_RATE,
        most_shown=MOST_SHOWN,
    )


def _settings_table(comparison: Comparison) -> Sequence[Sequence[str]]:
    """With its header first. A column for each variant, or a row where there are many."""
    if not (keys := differing_keys(comparison.variants)):
        return []
    rows = [["variant" if comparison.is_crowded else "setting", *map(".".join, keys)]]
    for variant in comparison.variants:
        rows.append([variant.letter, *(as_text(variant.settings.get(key, "")) for key in keys)])
    return rows if comparison.is_crowded else list(zip(*rows, strict=True))


def _run_rows(comparison: Comparison) -> Iterator[list[object]]:
    for variant in comparison.variants:
        for run in variant.runs:
            yield [variant.letter, run.seed, number(run.score), run.name, run.shown_path]
