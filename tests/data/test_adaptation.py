import pytest

from lit_rl.data.adaptation import Adapt, AdaptivePace
from lit_rl.messages import UserError


def window(pace, *returns):
    """Ten iterations, with all the episodes ending in the first."""
    before = (pace.batch_size, pace.max_kl)
    pace.record(returns)
    for _ in range(9):
        assert (pace.batch_size, pace.max_kl) == before
        pace.record([])
    return pace.batch_size, pace.max_kl


@pytest.mark.parametrize(
    ("method", "before", "returns", "after"),
    [
        ("adaptive", (2000, 0.005), (10, 9), (2300, 0.0045)),
        ("adaptive", (2000, 0.005), (10, 10.1), (1700, 0.0055)),
        ("adaptive", (2000, 0.005), (10, 10), (1700, 0.0055)),
        ("adaptive", (19_999, 0.0011), (10, 9), (20_299, 0.0006)),
        ("adaptive", (20_000, 0.001), (10, 9), (20_000, 0.001)),
        ("adaptive", (1201, 0.0099), (10, 11), (901, 0.0104)),
        ("adaptive", (1200, 0.01), (10, 11), (1200, 0.01)),
        ("margin", (2000, 0.005), (10, 10.4), (2300, 0.0045)),
        ("margin", (2000, 0.005), (10, 10.6), (1700, 0.0055)),
        ("margin", (2000, 0.005), (-10, -9.6), (2300, 0.0045)),
        ("margin", (2000, 0.005), (-10, -9.4), (1700, 0.0055)),
        ("margin", (9_999, 0.005), (10, 9), (10_299, 0.0045)),
        ("margin", (10_000, 0.005), (10, 9), (10_000, 0.0045)),
    ],
)
def test_adapt_follows_its_table(method, before, returns, after):
    pace = AdaptivePace(Adapt(method=method), *before)
    window(pace, returns[0])
    pace.batch_size, pace.max_kl = before
    assert window(pace, returns[1]) == after


def test_the_first_window_improves_and_one_without_episodes_is_skipped():
    pace = AdaptivePace(Adapt(batch_step=100, kl_step=0.001), 2000, 0.005)
    assert window(pace) == (2000, 0.005)
    assert window(pace, -1e9) == (1900, 0.006)
    assert window(pace) == (1900, 0.006)
    assert window(pace, -2e9) == (2000, 0.005)


def test_the_mean_is_over_episodes_not_iterations():
    pace = AdaptivePace(Adapt(), 2000, 0.005)
    window(pace, 4)
    for returns in [[0, 0, 0], [12], *[[]] * 8]:
        pace.record(returns)
    assert pace.batch_size == 2000


def test_a_change_to_zero_or_below_is_skipped():
    pace = AdaptivePace(Adapt(batch_step=2000, kl_step=0.02), 2000, 0.02)
    assert window(pace, 1) == (2000, 0.02)
    assert window(pace, 0) == (4000, 0.02)


def test_max_kl_comes_to_rest_exactly_on_its_limits():
    pace = AdaptivePace(Adapt(), 2000, 0.001)
    assert [window(pace, n) for n in range(30)][-1][1] == 0.01
    assert [window(pace, -n) for n in range(30)][-1][1] == 0.001


def test_a_resume_keeps_what_was_adapted_unless_it_is_overridden():
    saved, resumed = AdaptivePace(Adapt(), 2000, 0.005), AdaptivePace(Adapt(), 2000, 0.002)
    window(saved, 1)
    saved.record([-5])
    resumed.load_state_dict(saved.state_dict())
    assert (resumed.batch_size, resumed.max_kl) == (1700, 0.002)
    for _ in range(9):
        resumed.record([2] * (resumed.iterations_until_change() == 1))
    assert resumed.batch_size == 2000


@pytest.mark.parametrize("bad", [{"method": "margn"}, {"batch_step": -1}, {"kl_step": -0.1}])
def test_bad_settings_are_refused_by_name(bad):
    with pytest.raises(UserError, match=f"adapt.{next(iter(bad))}"):
        Adapt(**bad)
