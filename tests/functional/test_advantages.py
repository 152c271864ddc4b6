import pytest
import torch

from lit_rl.functional.advantages import (
    discounted_sums,
    generalized_advantages,
    running_returns,
    standardize,
)


def column(*values):
    return torch.tensor(values)[:, None]


@pytest.mark.parametrize("length", [1, 2, 7, 64, 65])
def test_discounted_sums_follow_their_recurrence(length):
    values, discounts = torch.randn(length, 3).double(), torch.rand(length, 3).double() ** 0.02
    expected, later = torch.empty_like(values), 0
    for t in reversed(range(length)):
        expected[t] = later = values[t] + discounts[t] * later
    torch.testing.assert_close(discounted_sums(values, discounts), expected)


def test_gae_bootstraps_at_truncation_and_the_rollouts_end_but_not_at_termination():
    advantage = generalized_advantages(
        reward=column(1.0, 2.0, 3.0, 4.0, 5.0),
        value=column(1.0, 2.0, 1.0, 4.0, 2.0),
        next_value=column(2.0, 100.0, 4.0, 8.0, 6.0),
        terminated=column(False, True, False, False, False),
        done=column(False, True, False, True, False),
        gamma=0.5,
        gae_lambda=0.5,
    )
    # The TD errors are 1, 0, 4, 4 and 6, and each passes a quarter back within its episode.
    assert advantage.flatten().tolist() == [1, 0, 5, 4, 6]


def test_running_returns_carry_into_a_rollout_and_restart_with_each_episode():
    reward, done = column(1.0, 2.0, 4.0, 8.0), column(False, True, False, True)
    returns = running_returns(reward, done, carried=torch.tensor([6.0]), gamma=0.5)
    assert returns.flatten().tolist() == [4, 4, 4, 10]


def test_standardize():
    assert standardize(torch.tensor([1.0, 3.0, 5.0])).tolist() == [-1, 0, 1]
    assert standardize(torch.tensor([2.0, 2.0])).tolist() == [0, 0]
    assert standardize(torch.tensor([2.0])).tolist() == [2]


def test_a_lost_life_keeps_later_rewards_out_of_the_advantage():
    zeros = column(0.0, 0.0, 0.0)
    advantage = generalized_advantages(
        reward=column(0.0, 0.0, 1.0),
        value=zeros,
        next_value=zeros,
        terminated=column(False, True, False),
        done=zeros.bool(),
        gamma=0.9,
        gae_lambda=0.9,
    )
    assert advantage.flatten().tolist() == [0, 0, 1]
