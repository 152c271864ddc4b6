"""Advantages for agents that wait, leave and come back, and ratings; against sums by hand."""

import numpy as np
import pytest
import torch

from lit_rl.algorithms.mappo.credit import team_advantages
from lit_rl.functional.elo import elo_ratings


def one_agent(status, reward, value, terminated=(), done=(), takes_turns=True):
    """``status`` and ``value`` have one more entry than the steps. gamma is 0.5 and lambda 0.8."""
    status, reward, value = (
        torch.tensor(one).float()[:, None, None] for one in (status, reward, value)
    )
    flags = [
        torch.tensor([t in times for t in range(len(reward))])[:, None]
        for times in (terminated, done)
    ]
    advantage, is_used = team_advantages(
        **{"reward": reward, "value": value[:-1], "next_value": value[1:]},
        **{"status": status[:-1], "next_status": status[1:]},
        **{"terminated": flags[0][..., None], "done": flags[1]},
        **{"gamma": 0.5, "gae_lambda": 0.8, "takes_turns": takes_turns},
    )
    return {int(t): pytest.approx(float(advantage[t])) for t in is_used.flatten().nonzero()}


def test_a_move_gets_all_that_is_paid_until_the_next_and_gamma_counts_own_moves():
    # It moves at 0 and 3, and loses at the other side's move 4. Values while it waits are noise.
    found = one_agent(
        [1, 0, 0, 1, 0, 0, 0], [1, 2, 4, 0, -9, 0], [3, 99, 99, 2, 99, 99, 99], [4], [4]
    )
    assert found == {3: -9 - 2, 0: (1 + 2 + 4 + 0.5 * 2 - 3) + 0.5 * 0.8 * -11}


def test_a_move_that_the_rollout_leaves_open_only_lends_its_value():
    assert one_agent([1, 0, 1, 0, 0], [1, 0, 5, 5], [3, 9, 2, 9, 9]) == {0: 1 + 0.5 * 2 - 3}


def test_a_games_last_move_is_left_out_even_if_it_wins():
    assert one_agent([1, 0, 1, 0], [0, 0, 1], [3, 9, 2, 9], [2], [2]) == {0: 0.5 * 2 - 3}


def test_an_agent_that_is_cut_short_bootstraps_and_its_next_life_is_its_own():
    found = one_agent([1, 0.5, 0, 1, 1], [1, 0, 0, 7], [3, 4, 9, 2, 6], [1], takes_turns=False)
    assert found == {0: 1 + 0.5 * 4 - 3, 3: 7 + 0.5 * 6 - 2}


def test_ratings_follow_the_odds_along_a_chain():
    # With the draw that is added, each pair's score is 10 to 1.
    points = np.array([[0, 0.5, 0], [9.5, 0, 0.5], [0, 9.5, 0]])
    assert elo_ratings(points) == pytest.approx([0, 400, 800], abs=0.1)
