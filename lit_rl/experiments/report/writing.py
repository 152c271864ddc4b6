"""From folders of runs to a folder with a page, pictures and tables."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lit_rl.experiments.report.findings import cautions, conclusions, score_rows
from lit_rl.experiments.report.runs import FoundRun, find_runs, left_out_lines, scored_early_lines
from lit_rl.experiments.report.tables import tables
from lit_rl.experiments.report.variants import Comparison, compare
from lit_rl.support.files import atomic_write
from lit_rl.support.messages import UserError, import_extra

PAGE = "index.html"
LONGEST_STEM = 60


def write_report(roots: Sequence[Path], out: Path, unfinished: bool = False) -> str:
    """Report on the runs under some folders, and return the findings in a few lines."""
    runs = find_runs(roots, unfinished)
    if not runs:
        raise UserError(
            f"There are no runs under {', '.join(map(str, roots))}. "
            "Name a folder that fit or sweep wrote to, such as logs."
        )
    return report_on(runs, out, unfinished)


def report_on(runs: list[FoundRun], out: Path, unfinished: bool = False) -> str:
    """Write the page, the pictures and the tables, and return the findings in a few lines."""
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report", "report")
    from lit_rl.experiments.report.page import page
    from lit_rl.experiments.report.plots import pictures

    if out.is_file() or out.suffix == ".html":
        raise UserError(f"--out must name a folder, not the file {out}. The page is its {PAGE}.")
    comparisons = compare(runs)
    left_out = left_out_lines(runs)
    if not comparisons:
        advice = "No run can be scored. Let one finish, or resume it with fit --ckpt_path."
        advice += "" if unfinished else " --unfinished scores runs as far as they got."
        raise UserError("\n".join([advice, *left_out]))

    sections = {comparison: pictures(comparison) for comparison in comparisons}
    texts = {**tables(comparisons, runs), PAGE: page(sections, runs)}
    files = {
        f"{stem}-{kind}.png": png
        for stem, drawn in zip(_stems(comparisons), sections.values(), strict=True)
        for kind, png in drawn.items()
    } | {name: text.encode(errors="replace") for name, text in texts.items()}
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            with atomic_write(out / name) as file:
                file.write(content)
    except OSError as error:
        raise UserError(f"{out} cannot be written: {error.strerror}. Change --out.") from error
    findings = [line for comparison in comparisons for line in _findings(comparison)]
    early = scored_early_lines(runs, "Scored")
    return "\n".join([*findings, *early, *left_out, f"Report: {out / PAGE}"])


def _stems(comparisons: list[Comparison]) -> list[str]:
    """File names that stay distinct, also where case is ignored."""
    stems: list[str] = []
    for comparison in comparisons:
        stem = name = re.sub(r"[^a-z0-9]+", "-", comparison.env.lower())[:LONGEST_STEM].strip("-")
        number = 1
        while not stem or stem in stems:
            number += 1
            stem = f"{name or 'env'}-{number}"
        stems.append(stem)
    return stems


def _findings(comparison: Comparison) -> Iterator[str]:
    yield f"{comparison.env}: IQM of the last {comparison.metric}, and its 95% interval"
    width = max(len(variant.title) for variant in comparison.shown)
    for title, seeds, score, interval, *_ in score_rows(comparison.shown):
        yield f"  {title:<{width}}  n={seeds:<3} {score:>8}  ({interval})"
    yield from (f"  {line}" for line in (*conclusions(comparison), *cautions(comparison)))
