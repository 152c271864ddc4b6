"""Elo ratings that best explain some games (Bradley and Terry 1952)."""

import numpy as np

POINTS_FOR_TENFOLD_ODDS = 400
ITERATIONS = 2_000


def elo_ratings(points: np.ndarray) -> np.ndarray:
    """``points[i, j]`` is what i scored against j, a draw being a half. The first is rated 0.

    Each pair that met gets one more draw, so that a clean sweep has a finite rating.
    """
    points = points + 0.5 * (points + points.T > 0)
    games, strength = points + points.T, np.ones(len(points))
    for _ in range(ITERATIONS):  # Zermelo's iteration
        strength = points.sum(1) / (games / (strength[:, None] + strength)).sum(1)
        strength /= strength[0]
    ratings: np.ndarray = POINTS_FOR_TENFOLD_ODDS * np.log10(strength)
    return ratings
