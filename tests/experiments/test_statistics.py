"""Against values worked out by hand, and bootstraps worked out by listing every resample."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest

from lit_rl.experiments.statistics import (
    interquartile_mean,
    learning_curve,
    probability_of_improvement,
)


def every_resample(scores):
    """Each distinct one, sorted, with its probability."""
    for drawn in itertools.combinations_with_replacement(sorted(scores), len(scores)):
        orders = math.factorial(len(scores)) / math.prod(
            map(math.factorial, Counter(drawn).values())
        )
        yield drawn, orders / len(scores) ** len(scores)


def assert_exact_interval(estimate, outcomes):
    """Within what 10,000 draws leave open: half a percent of probability at each end."""
    values, chances = np.array(sorted(outcomes)).T
    for end, level in ((estimate.low, 0.025), (estimate.high, 0.975)):
        least, most = values[np.searchsorted(chances.cumsum(), [level - 0.005, level + 0.005])]
        assert least - 1e-9 <= end <= most + 1e-9


@pytest.mark.parametrize(
    "scores, expected",
    [
        ([1, 2, 9], 4),
        ([100, 1, 2, 4], 3),
        ([9, -500, 1, 2, 3, 5, 800], 4),
        ([1, 2, 3, 4, 8, 9, 50, 99], 6),
    ],
)
def test_the_interquartile_mean_drops_a_quarter_at_each_end(scores, expected):
    assert interquartile_mean(scores).value == expected


def test_the_interquartile_means_interval_is_the_exact_bootstraps():
    scores = [-310.0, -152.0, -171.0, -204.0, -139.0, -980.0, -166.0]
    outcomes = [(sum(drawn[1:6]) / 5, chance) for drawn, chance in every_resample(scores)]
    assert_exact_interval(interquartile_mean(scores), outcomes)


def test_an_interval_depends_on_neither_chance_nor_the_order_of_the_runs():
    scores = np.random.default_rng(1).normal(size=15)
    assert interquartile_mean(scores) == interquartile_mean(scores[::-1])


def test_one_seed_gives_no_interval():
    np.testing.assert_equal(interquartile_mean([3]), (3, np.nan, np.nan))


def test_a_curve_covers_runs_that_were_evaluated_at_different_steps():
    early, late = np.array([[10, 30], [0, 20]]), np.array([[20, 40], [100, 200]])
    curve = learning_curve([tuple(early), tuple(late)])
    # The first run is 10 at step 20, and keeps its 20; the second is 150 at step 30.
    np.testing.assert_equal(curve, ([20, 30, 40], [55, 85, 110], [10, 20, 20], [100, 150, 200]))


def test_a_long_curve_is_thinned_but_keeps_its_end():
    steps = np.arange(1.0, 5001)
    curve = learning_curve([(steps, 2 * steps)])
    assert len(curve.x) == 100 and curve.value[-1] == 10_000


def test_the_probability_of_improvement_counts_wins_and_half_of_ties():
    value, low, high = probability_of_improvement([1, 2, 3, 4, 5], [0, 0, 0, 3, 9])
    assert value == (3 + 3 + 3.5 + 4 + 4) / 25
    assert low <= 0.5 <= high
