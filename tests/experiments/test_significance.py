"""Verdicts, against values worked out by listing, SciPy's tests, and simulated equal variants."""

import numpy as np
import pytest
from scipy import stats

from lit_rl.experiments.significance import (
    RankTest,
    contests,
    holm_level,
    seeds_for_a_large_difference,
    seeds_for_any_verdict,
)


def verdicts(*variants):
    return {pair: one.verdict for pair, one in contests(variants).items() if pair[0] < pair[1]}


def test_a_tie_counts_half():
    # 1 wins none, 3 wins one and ties one, 5 wins two: 3.5 of 6.
    both = contests([[1, 3, 5], [2, 3]])
    assert (both[0, 1].probability, both[1, 0].probability) == pytest.approx((3.5 / 6, 2.5 / 6))
    assert contests([[7] * 5, [7] * 6])[0, 1] == (0.5, 0, 1, "unclear", 1)


@pytest.mark.parametrize("sizes", [(5, 5), (4, 9), (12, 7), (30, 30), (70, 70)])
def test_p_values_are_scipys(sizes):
    generator = np.random.default_rng(0)
    for shift in (-1, 0, 0.3, 2):
        first, second = generator.normal(shift, size=sizes[0]), generator.normal(size=sizes[1])
        method = "exact" if sizes[0] < 70 else "asymptotic"
        expected = stats.mannwhitneyu(first, second, method=method).pvalue
        assert RankTest(first, second).p == pytest.approx(expected)


@pytest.mark.parametrize("sizes", [(5, 5), (4, 8), (7, 5)])
def test_with_ties_they_are_those_of_listing_every_split(sizes):
    generator = np.random.default_rng(0)
    for levels in (2, 3, 6):
        first, second = (generator.integers(levels + i, size=n) for i, n in enumerate(sizes))
        ranks = np.split(stats.rankdata([*first, *second]), [len(first)])
        listed = stats.permutation_test(ranks, lambda x, y, axis: x.sum(axis), n_resamples=np.inf)
        assert RankTest(first, second).p == pytest.approx(listed.pvalue)


def test_holms_procedure_loosens_with_each_rejection_and_stops_at_the_first_failure():
    assert holm_level([0.04, 0.01, 0.02]) == 0.05
    assert holm_level([0.03, 0.01, 0.04]) == 0.025
    assert holm_level([0.02, 0.02, 0.02]) == pytest.approx(0.05 / 3)


def test_a_verdict_among_two_is_lost_among_more():
    # 23 wins of 25 come in 8 of the 252 splits.
    high, low, between = [4, 7, 8, 9, 10], [1, 2, 3, 5, 6], [0, 2.5, 5.5, 8.5, 11]
    assert verdicts(high, low) == {(0, 1): "better"}
    assert verdicts(high, low, between)[0, 1] == "unclear"
    assert verdicts(high, low, between[:4])[0, 1] == "better"  # that one is not tested


@pytest.mark.parametrize(("variants", "seeds"), [(2, 5), (8, 7), (4, 12)])
@pytest.mark.parametrize("levels", [3, 10**9], ids=["ties", "no ties"])
def test_equal_variants_seldom_get_any_verdict(variants, seeds, levels):
    reports = np.random.default_rng(0).integers(levels, size=(300, variants, seeds))
    misled = [bool({"better", "worse"} & {*verdicts(*scores).values()}) for scores in reports]
    assert np.mean(misled) <= 0.05


def test_an_interval_leaves_out_a_half_exactly_where_there_is_a_verdict():
    generator, seen = np.random.default_rng(0), set()
    for _ in range(60):
        sizes, shifts = generator.integers(3, 12, 6), generator.integers(0, 8, 6)
        scores = [generator.integers(5, size=n) + s for n, s in zip(sizes, shifts, strict=True)]
        for probability, low, high, verdict, _ in contests(scores).values():
            assert 0 <= low <= probability <= high <= 1
            assert (low > 0.5, high < 0.5) == (verdict == "better", verdict == "worse")
            seen.add(verdict)
    assert len(seen) == 4


@pytest.mark.parametrize(("variants", "seeds"), [(2, 5), (4, 5), (5, 6), (8, 7), (20, 8)])
def test_the_seeds_that_are_asked_for_give_a_verdict_and_one_fewer_does_not(variants, seeds):
    assert seeds_for_any_verdict(variants) == seeds
    for count, expected in ((seeds, "worse"), (seeds - 1, "too few seeds")):
        apart = np.arange(variants * count).reshape(variants, count)
        assert {*verdicts(*apart).values()} == {expected}


@pytest.mark.parametrize("variants", [2, 8])
def test_the_seeds_for_a_large_difference_usually_find_it(variants):
    seeds, shift = seeds_for_a_large_difference(variants), 2**0.5 * stats.norm.ppf(0.9)
    reports = np.random.default_rng(0).normal(size=(100, variants, seeds))
    reports[:, 0] += shift
    assert np.mean([verdicts(*scores)[0, 1] == "better" for scores in reports]) >= 0.8
