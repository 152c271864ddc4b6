import pytest

from lit_rl import TRPO
from lit_rl.algorithms.trpo.adaptation import AdaptiveRolloutSize
from lit_rl.algorithms.trpo.settings import Adapt
from lit_rl.support.messages import UserError


def window(rollout_size, *returns):
    """Ten iterations, with all the episodes ending in the first."""
    before = (rollout_size.batch_size, rollout_size.max_kl)
    rollout_size.record(returns)
    for _ in range(9):
        assert (rollout_size.batch_size, rollout_size.max_kl) == before
        rollout_size.record([])
    return rollout_size.batch_size, rollout_size.max_kl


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
    rollout_size = AdaptiveRolloutSize(Adapt(method=method), *before)
    window(rollout_size, returns[0])
    rollout_size.batch_size, rollout_size.max_kl = before
    assert window(rollout_size, returns[1]) == after


def test_the_first_window_improves_and_one_without_episodes_is_skipped():
    rollout_size = AdaptiveRolloutSize(Adapt(batch_step=100, kl_step=0.001), 2000, 0.005)
    assert window(rollout_size) == (2000, 0.005)
    assert window(rollout_size, -1e9) == (1900, 0.006)
    assert window(rollout_size) == (1900, 0.006)
    assert window(rollout_size, -2e9) == (2000, 0.005)


def test_the_mean_is_over_episodes_not_iterations():
    rollout_size = AdaptiveRolloutSize(Adapt(), 2000, 0.005)
    window(rollout_size, 4)
    for returns in [[0, 0, 0], [12], *[[]] * 8]:
        rollout_size.record(returns)
    assert rollout_size.batch_size == 2000


def test_a_change_to_zero_or_below_is_skipped():
    rollout_size = AdaptiveRolloutSize(Adapt(batch_step=2000, kl_step=0.02), 2000, 0.02)
    assert window(rollout_size, 1) == (2000, 0.02)
    assert window(rollout_size, 0) == (4000, 0.02)


def test_max_kl_comes_to_rest_exactly_on_its_limits():
    rollout_size = AdaptiveRolloutSize(Adapt(), 2000, 0.001)
    assert [window(rollout_size, n) for n in range(30)][-1][1] == 0.01
    assert [window(rollout_size, -n) for n in range(30)][-1][1] == 0.001


def test_a_resume_keeps_what_was_adapted_unless_it_is_overridden():
    saved, resumed = (
        AdaptiveRolloutSize(Adapt(), 2000, 0.005),
        AdaptiveRolloutSize(Adapt(), 2000, 0.002),
    )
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
        TRPO(env="Pendulum-v1", adapt=bad)
