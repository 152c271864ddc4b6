"""The wait for a score on two robots, from the stored curves: a table and the README's picture.

    python benchmarks/wait.py

The peers' curves come from curves.py, and ours from results.py through keep_curves.py.
"""

import numpy as np
from curves import CASES, DOCS, Curves, plot, recorded
from matplotlib.figure import Figure

from lit_rl.experiments.report.runs import find_runs

ROBOTS = ("halfcheetah", "hopper")
GOOD = 2_000


def all_curves(robot: str) -> Curves:
    folders = sorted((DOCS / "curves" / "results").glob(f"*/fast-{robot}-seed*"))
    return {"lit_rl sac/fast": [run.evaluations for run in find_runs(folders)], **recorded(robot)}


def wait(curve: np.ndarray) -> str:
    _, seconds, score = curve.T
    if score.max() >= GOOD:
        return f"{seconds[np.argmax(score >= GOOD)] / 60:.1f}"
    return f"over {seconds[-1] / 60:.0f} ({score.max():,.0f})"


def main() -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, robot in zip(figure.subplots(1, len(ROBOTS)), ROBOTS, strict=True):
        plot(axes, CASES[robot], curves := all_curves(robot))
        axes.axhline(GOOD, color="grey", linestyle=":")
        axes.set(xlim=(0, CASES[robot].minutes), ylim=(0, None))
        for learner, seeds in curves.items():
            print(f"| {robot} | {learner} | {', '.join(map(wait, seeds))} |")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(DOCS / "images" / "wait.png", dpi=100)


if __name__ == "__main__":
    main()
