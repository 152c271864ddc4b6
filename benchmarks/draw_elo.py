"""Draws the Elo rating of a self-play run, from its metrics.

python benchmarks/draw_elo.py RUN/metrics.csv docs/images/elo.png
"""

import sys

import pandas


def main(metrics: str, picture: str) -> None:
    ratings = pandas.read_csv(metrics).set_index("step")["eval/elo"].dropna()
    labels = {"xlabel": "steps", "ylabel": "Elo, with random play at 0"}
    axes = ratings.plot(marker="o", figsize=(6, 3), grid=True, **labels)
    axes.figure.savefig(picture, dpi=100, bbox_inches="tight")


if __name__ == "__main__":
    main(*sys.argv[1:])
