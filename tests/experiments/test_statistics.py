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


def test_the_probability_of_improvement_counts_ties_as_half():
    # 1 wins none, 3 wins one and ties one, 5 wins two: 3.5 of 6.
    assert probability_of_improvement([1, 3, 5], [2, 3]).value == pytest.approx(3.5 / 6)
    assert probability_of_improvement([2, 3], [1, 3, 5]).value == pytest.approx(2.5 / 6)
    assert probability_of_improvement([7, 7], [7, 7, 7]) == (0.5, 0.5, 0.5)


def test_the_probabilitys_interval_is_the_exact_bootstraps_in_both_orders():
    first, second = [2, 5, 6, 8, 11], [1, 3, 5, 7, 9, 4]
    outcomes = [
        (sum((x > y) + (x == y) / 2 for x in xs for y in ys) / 30, p * q)
        for (xs, p), (ys, q) in itertools.product(every_resample(first), every_resample(second))
    ]
    assert_exact_interval(probability_of_improvement(first, second), outcomes)
    reverse = [(1 - value, chance) for value, chance in outcomes]
    assert_exact_interval(probability_of_improvement(second, first), reverse)


def test_intervals_depend_on_neither_chance_nor_the_order_of_the_runs():
    scores, others = np.random.default_rng(1).normal(size=(2, 15))
    assert interquartile_mean(scores) == interquartile_mean(scores[::-1])
    assert probability_of_improvement(scores, others) == probability_of_improvement(
        scores[::-1], others
    )


def test_one_seed_gives_no_interval():
    np.testing.assert_equal(interquartile_mean([3]), (3, np.nan, np.nan))
    np.testing.assert_equal(probability_of_improvement([3], [1, 4]), (0.5, np.nan, np.nan))


def test_a_curve_covers_runs_that_were_evaluated_at_different_steps():
    early, late = np.array([[10, 30], [0, 20]]), np.array([[20, 40], [100, 200]])
    curve = learning_curve([tuple(early), tuple(late)])
    # The first run is 10 at step 20, and keeps its 20; the second is 150 at step 30.
    np.testing.assert_equal(curve, ([20, 30, 40], [55, 85, 110], [10, 20, 20], [100, 150, 200]))


def test_a_long_curve_is_thinned_but_keeps_its_end():
    steps = np.arange(1.0, 5001)
    curve = learning_curve([(steps, 2 * steps)])
    assert len(curve.x) == 100 and curve.value[-1] == 10_000
