"""Estimates from a handful of seeds (Agarwal et al. 2021), with percentile bootstrap intervals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 10_000
PERCENTILES = (2.5, 97.5)
MOST_CURVE_POINTS = 100


class Estimate(NamedTuple):
    """A value and its 95% interval, which is NaN where one seed gives none."""

    value: float
    low: float = np.nan
    high: float = np.nan


class Curve(NamedTuple):
    x: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def interquartile_mean(scores: ArrayLike) -> Estimate:
    """The mean without the lowest and the highest ``n // 4`` scores."""
    ordered = np.sort(np.asarray(scores, float))  # so that the runs' order changes no interval
    count, cut = len(ordered), len(ordered) // 4
    value = float(ordered[cut : count - cut].mean())
    if count < 2:
        return Estimate(value)
    resampled = np.sort(np.random.default_rng(0).choice(ordered, (RESAMPLES, count)))
    return _with_interval(value, resampled[:, cut : count - cut].mean(1))


def probability_of_improvement(first: ArrayLike, second: ArrayLike) -> Estimate:
    """P(X > Y) + P(X = Y) / 2 for a run of each, with the two sides resampled independently."""
    x, y = sorted(np.asarray(first, float)), sorted(np.asarray(second, float))
    if x > y:  # one set of draws for both orders, so that they never give two verdicts
        value, low, high = probability_of_improvement(y, x)
        return Estimate(1 - value, 1 - high, 1 - low)
    wins = (np.sign(np.subtract.outer(x, y)) + 1) / 2
    if min(wins.shape) < 2:
        return Estimate(float(wins.mean()))
    generator = np.random.default_rng(0)
    drawn_x, drawn_y = (generator.multinomial(n, [1 / n] * n, RESAMPLES) for n in wins.shape)
    return _with_interval(float(wins.mean()), ((drawn_x @ wins) * drawn_y).sum(1) / wins.size)


def _with_interval(value: float, resampled: np.ndarray) -> Estimate:
    low, high = np.percentile(resampled, PERCENTILES)
    return Estimate(value, float(low), float(high))


def learning_curve(runs: list[tuple[np.ndarray, np.ndarray]]) -> Curve:
    """The interquartile mean of some runs' (x, score), which need not share their x.

    Every point covers every run, lest the curve jump as runs come and go. So it starts once
    all have a score, is linear between a run's points, and keeps a run's last score.
    """
    x = np.unique(np.concatenate([own for own, _ in runs]))
    x = x[x >= max(own[0] for own, _ in runs)]
    if len(x) > MOST_CURVE_POINTS:
        x = np.linspace(x[0], x[-1], MOST_CURVE_POINTS)
    scores = np.array([np.interp(x, own, values) for own, values in runs])
    return Curve(x, *np.array([interquartile_mean(column) for column in scores.T]).T)
