"""Estimates from a handful of seeds (Agarwal et al. 2021), with percentile bootstrap intervals."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lit_rl.experiments.significance import contests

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
    return Estimate(*map(float, _interquartile_means(np.asarray(scores, float)[None])[:, 0]))


def probability_of_improvement(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The chance that a run of the first beats a run of the second, as a report of two has it."""
    return Estimate(*contests([first, second])[0, 1][:3])


def _interquartile_means(scores: np.ndarray) -> np.ndarray:
    """From [point, seed] to the value, low and high of each point: [3, point]."""
    ordered = np.sort(scores)  # so that the runs' order changes no interval
    count = ordered.shape[1]
    cut = count // 4
    value = ordered[:, cut : count - cut].mean(1)
    if count < 2:
        return np.array([value, value * np.nan, value * np.nan])
    return np.array([value, *_interval(ordered @ _times_kept(count).T) / (count - 2 * cut)])


def _interval(resampled: np.ndarray) -> np.ndarray:
    """``np.percentile`` over the last axis, in a third of its time."""
    ordered, places = np.sort(resampled).T, np.multiply(PERCENTILES, (RESAMPLES - 1) / 100)
    below = places.astype(int)
    steps = (ordered[below + 1] - ordered[below]).T * (places - below)
    return np.asarray(ordered[below] + steps.T)


@lru_cache(16)
def _times_kept(count: int) -> np.ndarray:
    """How often each rank lies in the middle half of each resample: [resample, rank]."""
    ranks = np.sort(np.random.default_rng(0).choice(count, (RESAMPLES, count)))
    times = np.zeros((RESAMPLES, count))
    np.add.at(times, (np.arange(RESAMPLES)[:, None], ranks[:, count // 4 : count - count // 4]), 1)
    return times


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
    return Curve(x, *_interquartile_means(scores.T))
