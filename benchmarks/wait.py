"""The wait for a score on two robots, from what curves.py stored: a table and a picture.

python benchmarks/wait.py
"""

import numpy as np
from curves import CASES, DOCS, plot, recorded
from matplotlib.figure import Figure

ROBOTS = ("halfcheetah", "hopper")
GOOD = 2_000


def wait(curve: np.ndarray) -> str:
    _, seconds, score = curve.T
    if score.max() >= GOOD:
        return f"{seconds[np.argmax(score >= GOOD)] / 60:.1f}"
    return f"over {seconds[-1] / 60:.0f} ({score.max():,.0f})"


def main() -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, robot in zip(figure.subplots(1, len(ROBOTS)), ROBOTS, strict=True):
        plot(axes, CASES[robot], curves := recorded(robot))
        axes.axhline(GOOD, color="grey", linestyle=":")
        axes.set(xlim=(0, CASES[robot].minutes), ylim=(0, None))
        for learner, seeds in curves.items():
            print(f"| {robot} | {learner} | {', '.join(map(wait, seeds))} |")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(DOCS / "images" / "wait.png", dpi=100)


if __name__ == "__main__":
    main()
