"""A comparison's pictures. Importing this needs matplotlib."""

import io
import math
import textwrap
import warnings
from itertools import permutations
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, MaxNLocator
from PIL import Image  # comes with matplotlib

from lit_rl.experiments.report.variants import Comparison, SeedGroup
from lit_rl.experiments.significance import BETTER, TOO_FEW, WORSE
from lit_rl.experiments.statistics import Curve

STYLE = {
    "text.parse_math": False,  # a $ in a name is a dollar
    "figure.constrained_layout.use": True,
    "figure.titlesize": 12,
    "figure.labelsize": 10,
    "savefig.dpi": 110,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
}
WIDTH = 9.5
# Okabe and Ito's palette for colour-blind readers, with a brown for its yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c6d31", "#333333")
DASHES = ("-", "--", "-.", ":")
MOST_BANDS_IN_A_PLOT = 4
VERDICT_COLOURS = {BETTER: "#b5d9f0", WORSE: "#f6cdb0"}
TIME_UNITS = (("hours", 3600), ("minutes", 60), ("seconds", 1))


def pictures(comparison: Comparison) -> dict[str, bytes]:
    """PNGs by their kind."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page has the text in full
        figures = {
            "scores": _scores(comparison),
            "steps": _curves(comparison, "steps"),
            "time": _curves(comparison, "seconds"),
        }
        if comparison.is_crowded:
            figures["ranking"] = _ranking(comparison)
        if len(comparison.variants) > 1:
            figures["comparisons"] = _chances(comparison)
        return {kind: _png(figure) for kind, figure in figures.items()}


class NotebookFigure(Figure):
    """Shows in a notebook, whether or not pyplot has been set up there."""

    def _repr_png_(self) -> bytes:
        return _png(self)


def learning_curves(comparison: Comparison) -> Figure:
    with matplotlib.style.context(["default", STYLE]):
        return _curves(comparison, "steps")


def _png(figure: Figure) -> bytes:
    """With a palette, which makes it a third of the size."""
    drawn, content = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png")
    image = Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    image.save(content, "png", optimize=True)
    return content.getvalue()


def _figure(comparison: Comparison, height: float, subject: str) -> Figure:
    figure = NotebookFigure((WIDTH, height))
    figure.suptitle(f"{_wrapped(comparison.env, 90, 2)}\n{subject}")
    return figure


def _wrapped(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(text, width, max_lines=lines, placeholder=" …")


def _colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _with_seeds(variant: SeedGroup) -> str:
    return f"{variant.title} (n={len(variant.runs)})"


def _ranking(comparison: Comparison) -> Figure:
    value, low, high = np.array([variant.score for variant in comparison.ranked]).T
    subject = f"Final score of all {len(value)} variants: interquartile mean and 95% interval"
    figure = _figure(comparison, 4, subject)
    axes, ranks, shown = figure.subplots(), np.arange(len(value)) + 1, len(comparison.shown)
    axes.axvspan(0.5, shown + 0.5, color="#fff4d6", zorder=0, label=f"the {shown} shown below")
    axes.vlines(ranks, low, high, COLOURS[0], alpha=0.35)
    axes.plot(ranks, value, "o", color=COLOURS[0], markersize=2.5)
    axes.set(xlabel="rank", ylabel=comparison.metric, xlim=(0, len(value) + 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper right", frameon=False)
    axes.grid(axis="y")
    return figure


def _scores(comparison: Comparison) -> Figure:
    variants = comparison.shown
    subject = "Final score: interquartile mean, 95% interval, and a dot for each seed"
    figure = _figure(comparison, 1.3 + 0.5 * len(variants), subject)
    axes = figure.subplots()
    for row, variant in enumerate(variants):
        value, low, high = variant.score
        axes.barh(row, high - low, 0.55, low, color=_colour(row), alpha=0.35)
        axes.vlines(value, row - 0.34, row + 0.34, _colour(row), linewidth=3)
        spread = np.linspace(-0.2, 0.2, len(variant.runs) + 2)[1:-1]
        axes.plot(variant.scores, row + spread, "o", color="#222222", markersize=3)
    axes.set_yticks(range(len(variants)), [_wrapped(_with_seeds(one), 40) for one in variants])
    axes.use_sticky_edges = False
    axes.set_ylim(len(variants) - 0.5, -0.5)
    axes.set_xlabel(comparison.metric)
    axes.grid(axis="x")
    return figure


def _curves(comparison: Comparison, axis: str) -> Figure:
    """Bands hide each other beyond a few, so then each variant gets a panel."""
    variants = comparison.shown
    curves = [variant.curves[axis] for variant in variants]
    label = "environment steps"
    if axis == "seconds":
        longest = max(curve.x[-1] for curve in curves)
        unit, size = next((one for one in TIME_UNITS if longest >= 3 * one[1]), TIME_UNITS[-1])
        curves, label = [one._replace(x=one.x / size) for one in curves], f"wall time ({unit})"
    subject = "Interquartile mean over seeds, with its 95% interval"
    if len(variants) <= MOST_BANDS_IN_A_PLOT:
        figure = _figure(comparison, 5.2, subject)
        panels = [figure.subplots()]
        lines = [_band(panels[0], one, _colour(i), DASHES[i]) for i, one in enumerate(curves)]
        titles = [_wrapped(_with_seeds(variant), 55) for variant in variants]
        figure.legend(lines, titles, loc="outside lower center", ncols=2, frameon=False)
        panels[0].set(xlabel=label, ylabel=comparison.metric)
    else:
        columns = 3 if len(variants) in (5, 6, 9) else 4
        rows = math.ceil(len(variants) / columns)
        figure = _figure(comparison, 1 + 2.4 * rows, f"{subject}; the other variants in grey")
        panels = []
        for index, variant in enumerate(variants):
            shared = dict.fromkeys(("sharex", "sharey"), panels[0] if panels else None)
            panels.append(axes := figure.add_subplot(rows, columns, index + 1, **shared))
            for other in curves:
                axes.plot(other.x, other.value, color="#c4c4c4", linewidth=0.7, zorder=0.9)
            _band(axes, curves[index], _colour(index), "-", alpha=0.35)
            axes.set_title(_wrapped(_with_seeds(variant), 108 // columns), fontsize=9)
            axes.tick_params(labelleft=index % columns == 0, labelsize=8)
            axes.xaxis.set_major_locator(MaxNLocator(4))
        figure.supxlabel(label)
        figure.supylabel(comparison.metric)
    for axes in panels:
        axes.grid()
        axes.set_xlim(left=0)
        for name, value in comparison.references.items():
            axes.axhline(value, color="#666666", linestyle=":", linewidth=1.2)
            place: Any = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "bottom"}
            axes.text(0.99, value, name, color="#666666", fontsize=8, **place)
        if axis == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def _band(axes: Axes, curve: Curve, colour: str, dashes: Any, alpha: float = 0.16) -> Any:
    if len(curve.x) == 1:
        axes.vlines(curve.x, curve.low, curve.high, colour, alpha=0.4, linewidth=4)
        return axes.plot(curve.x, curve.value, "o", color=colour)[0]
    axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=alpha, linewidth=0)
    return axes.plot(curve.x, curve.value, color=colour, linestyle=dashes, linewidth=1.9)[0]


def _chances(comparison: Comparison) -> Figure:
    variants, count = comparison.shown, len(comparison.shown)
    subject = "Probability that a run of the row beats a run of the column, with its interval"
    figure = _figure(comparison, 1.3 + 0.55 * count, subject)
    figure.set_figwidth(max(WIDTH, 3.2 + 0.78 * count))
    axes = figure.subplots()
    for one, other in permutations(variants, 2):
        value, low, high, verdict, _ = comparison.contests[one, other]
        x, y = variants.index(other), variants.index(one)
        colour = VERDICT_COLOURS.get(verdict, "#f1f1f1")
        axes.add_patch(Rectangle((x - 0.48, y - 0.47), 0.96, 0.94, color=colour, linewidth=0))
        axes.text(x, y - 0.13, f"{value:.2f}", ha="center", va="center", fontsize=11)
        interval = "too few" if verdict == TOO_FEW else f"{low:.2f}\N{EN DASH}{high:.2f}"
        axes.text(x, y + 0.24, interval, ha="center", va="center", fontsize=8)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5), frame_on=False)
    axes.set_xticks(range(count), [variant.letter for variant in variants])
    axes.set_yticks(range(count), [_wrapped(_with_seeds(variant), 36) for variant in variants])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set_xlabel("Blue: better. Orange: worse. Grey: these seeds cannot tell.")
    return figure
