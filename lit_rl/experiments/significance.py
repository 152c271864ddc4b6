"""Which variants differ: Mann and Whitney's rank test, with Holm's correction for many pairs."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, count
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

BETTER, WORSE, UNCLEAR, TOO_FEW = "better", "worse", "unclear", "too few seeds"
ERROR_RATE = 0.05
"""The most that the chance of any false verdict among a group of variants may be."""
FEWEST_SEEDS = 5
LARGE_DIFFERENCE, POWER = 0.9, 0.8
MOST_ADDITIONS = 10**8
"""Counting every outcome costs this much at about 60 seeds a side."""


class Contest(NamedTuple):
    """One variant against another."""

    probability: float
    """That a run of the first beats a run of the second. A tie counts half."""
    low: float
    high: float
    """This interval leaves out 0.5 exactly when the verdict is better or worse."""
    verdict: str
    p: float
    """Two-sided, before the correction."""

    def reversed(self) -> "Contest":
        verdict = {BETTER: WORSE, WORSE: BETTER}.get(self.verdict, self.verdict)
        return Contest(1 - self.probability, 1 - self.high, 1 - self.low, verdict, self.p)


class RankTest:
    """Tests whether two sets of scores could have come from one distribution.

    Its statistic is the first set's points: two for each pair of runs won, and one for a tie.
    """

    def __init__(self, first: Sequence[float], second: Sequence[float]) -> None:
        self.sizes = len(first), len(second)
        self._even = len(first) * len(second)
        _, places, ties = np.unique([*first, *second], return_inverse=True, return_counts=True)
        ranks = _doubled_ranks(ties)[places[: len(first)]]
        self._points = int(ranks.sum()) - len(first) * (len(first) + 1)
        self._p_values = _p_values(tuple(ties.tolist()), len(first))
        self.p = float(self._p_values[self._points])

    def contest(self, level: float) -> Contest:
        """The result where a p-value up to ``level`` gives a verdict."""
        probability = self._points / (2 * self._even)
        if min(self.sizes) < FEWEST_SEEDS or (self.p > level and smallest_p(*self.sizes) > level):
            return Contest(probability, 0.0, 1.0, TOO_FEW, self.p)
        # The interval is as wide, to each side, as the results that get no verdict.
        possible = np.flatnonzero(~np.isnan(self._p_values))
        unclear = possible[self._p_values[possible] > level]
        low = 0.0 if unclear[-1] == possible[-1] else self._shifted(unclear[-1])
        high = 1.0 if unclear[0] == possible[0] else self._shifted(unclear[0])
        verdict = UNCLEAR if self.p > level else BETTER if probability > 0.5 else WORSE
        return Contest(probability, low, high, verdict, self.p)

    def _shifted(self, points: int) -> float:
        return min(1.0, max(0.0, 0.5 + (self._points - int(points)) / (2 * self._even)))


def contests(variants: Sequence[Sequence[float]]) -> dict[tuple[int, int], Contest]:
    """Every ordered pair of the variants' scores, by their positions."""
    tests = {
        (one, other): RankTest(variants[one], variants[other])
        for one, other in combinations(range(len(variants)), 2)
    }
    level = holm_level([test.p for test in tests.values() if min(test.sizes) >= FEWEST_SEEDS])
    results = {pair: test.contest(level) for pair, test in tests.items()}
    results |= {(other, one): result.reversed() for (one, other), result in results.items()}
    return dict(sorted(results.items()))


def holm_level(p_values: Sequence[float]) -> float:
    """The level at which Holm's (1979) procedure stops. It rejects the p-values up to that."""
    for rejected, p in enumerate(sorted(p_values)):
        if p > (level := ERROR_RATE / (len(p_values) - rejected)):
            return level
    return ERROR_RATE


def smallest_p(first: int, second: int) -> float:
    """The p-value where every run of one side beats every run of the other."""
    return 2 / math.comb(first + second, first)


def seeds_for_any_verdict(variants: int) -> int:
    """The fewest seeds with which two of this many variants can be told apart."""
    level = ERROR_RATE / math.comb(variants, 2)
    return next(seeds for seeds in count(FEWEST_SEEDS) if smallest_p(seeds, seeds) <= level)


def seeds_for_a_large_difference(variants: int) -> int:
    """Enough to find, four times in five, a variant that beats another nine times in ten.

    This is Noether's (1987) formula, which asks for a few more than are needed.
    """
    quantile = NormalDist().inv_cdf
    deviations = quantile(1 - ERROR_RATE / math.comb(variants, 2) / 2) + quantile(POWER)
    return math.ceil(deviations**2 / (6 * (LARGE_DIFFERENCE - 0.5) ** 2))


def _doubled_ranks(ties: np.ndarray) -> np.ndarray:
    """Twice the mean rank of each group of equal scores, which is a whole number."""
    return np.asarray(2 * ties.cumsum() - ties + 1)


@lru_cache(1024)
def _p_values(ties: tuple[int, ...], size: int) -> np.ndarray:
    """For each number of points: twice the chance of a result that far out on its own side.

    ``ties`` counts the runs with each score, and ``size`` of the runs are the first side's.
    A number of points that cannot occur has NaN.
    """
    runs = sum(ties)
    even, fewer = size * (runs - size), min(size, runs - size)
    if 2 * (runs * fewer) ** 2 > MOST_ADDITIONS:
        return _normal_p_values(ties, even)
    ways = _ways_to_score(ties, fewer)[:: 1 if size == fewer else -1]
    tails = np.where(np.arange(len(ways)) < even, ways.cumsum(), ways[::-1].cumsum()[::-1])
    return np.where(ways > 0, np.minimum(1, 2 * tails / math.comb(runs, size)), np.nan)


def _ways_to_score(ties: tuple[int, ...], size: int) -> np.ndarray:
    """How many choices of ``size`` runs score each number of points against the rest."""
    least, runs = size * (size + 1), sum(ties)
    ways = np.zeros((size + 1, least + 2 * size * (runs - size) + 1))  # [runs chosen, rank sum]
    ways[0, 0] = 1
    for rank in np.repeat(_doubled_ranks(np.array(ties)), ties):
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    return ways[size, least:]


def _normal_p_values(ties: tuple[int, ...], even: int) -> np.ndarray:
    """The normal approximation, corrected for ties and for the size of the statistic's steps."""
    runs = sum(ties)
    variance = even / 3 * (runs + 1 - sum(tied**3 - tied for tied in ties) / (runs * (runs - 1)))
    half_step = max(1, np.gcd.reduce(np.diff(_doubled_ranks(np.array(ties)))) / 2)
    distances = np.maximum(0, np.abs(np.arange(2 * even + 1) - even) - half_step)
    return np.asarray(np.vectorize(math.erfc)(distances / math.sqrt(2 * variance or 1)))
