import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import one_hot

from lit_rl.algorithms.bootstrapped_dqn import ensemble
from lit_rl.algorithms.bootstrapped_dqn.backward_update import (
    backward_targets,
    double_backward_targets,
)
from lit_rl.functional.distributions import masked


def heads(*rows):
    return torch.tensor(rows, dtype=torch.float32)[:, None]


def test_each_row_follows_its_own_head():
    q = heads([1, 0, 0], [0, 0, 1]).expand(-1, 3, -1)
    assert ensemble.by_head(q, torch.tensor([1, 0, 1])).tolist() == [2, 0, 2]


def test_the_majority_beats_the_mean_which_only_breaks_ties():
    assert ensemble.by_vote(heads([1, 0], [1, 0], [0, 99])) == 0
    assert ensemble.by_vote(heads([1, 0, 0.9], [0, 1.2, 1.1])) == 1


def test_the_upper_bound_uses_the_population_deviation():
    # Action 1 has mean 0 and deviation 10, so its bound is 1; the sample deviation would give 1.41.
    assert ensemble.by_upper_bound(heads([0.9, 10], [0.9, -10]), 0.1) == 1
    assert ensemble.by_upper_bound(heads([1.1, 10], [1.1, -10]), 0.1) == 0


def test_information_directed_sampling_trades_regret_for_information():
    # Means 1, 0.9, 0 and deviations 0, 0.5, 20 give an upper bound of 2, so regrets 1, 1.15, 4.
    # The ratios are 1 / 1e-5, 1.3225 / log(1.25) = 5.9 and 16 / log(401) = 2.7.
    assert ensemble.by_information(heads([1, 1.4, 20], [1, 0.4, -20]), 0.1) == 2
    # With a deviation of 1 for action 1: 1.44 / log(2) = 2.1.
    assert ensemble.by_information(heads([1, 1.9, 20], [1, -0.1, -20]), 0.1) == 1


def last_of(*lengths):
    return torch.cat([torch.arange(length) == length - 1 for length in lengths])


def step_by_step(table, action, reward, discount, beta, bonus):
    table, length = table.clone(), len(action)
    greedy, targets = table.argmax(-1), torch.zeros(len(table), length, dtype=table.dtype)
    for head in range(len(table)):
        for t in reversed(range(length)):
            extra = bonus[head, t]
            if t + 1 < length:
                a = action[t + 1]
                table[head, t, a] = beta * targets[head, t + 1] + (1 - beta) * table[head, t, a]
                extra = extra * (greedy[head, t] != a)
            targets[head, t] = reward[t] + discount[t] * (table[head, t].max() + extra)
    return targets


@given(st.integers(1, 40), st.integers(1, 3), st.sampled_from([0, 0.5, 1]), st.booleans())
def test_the_doubling_scan_equals_the_step_by_step_pass(length, actions, beta, terminated):
    torch.manual_seed(length)
    discount = torch.full((length,), 0.99)
    discount[-1] *= not terminated
    table, action = torch.randn(2, length, actions), torch.randint(actions, (length,))
    episode = (table, action, torch.randn(length), discount, beta, torch.rand(2, length))
    found = backward_targets(*episode, last_of(length))
    assert torch.allclose(found, step_by_step(*episode), atol=1e-4)


@given(st.integers(1, 20), st.integers(1, 3), st.sampled_from([0, 0.5, 1]))
def test_with_double_q_another_table_chooses_before_the_outcome(length, actions, beta):
    torch.manual_seed(length)
    valued, choosing = torch.randn(2, 1, length, actions)
    action, reward, bonus = torch.randint(actions, (length,)), *torch.randn(2, length)
    episode = action, reward, torch.full((length,), 0.9), beta, bonus[None], last_of(length)
    found, expected = double_backward_targets(valued, choosing, *episode), [0.0] * length
    for t in reversed(range(length)):
        row, chosen, extra = valued[0, t], choosing[0, t].argmax(), bonus[t]
        if t + 1 < length:
            extra = extra * (chosen != action[t + 1])
            row = beta * expected[t + 1] + (1 - beta) * row
        expected[t] = float(reward[t] + 0.9 * (row[chosen] + extra))
    assert found[0].tolist() == pytest.approx(expected, abs=1e-4)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=4), st.booleans())
def test_episodes_that_share_a_pass_keep_their_own_targets(lengths, double_q):
    def targets(span, is_last):
        played = action[span], reward[span], torch.full_like(reward[span], 0.9), 0.5, bonus[:, span]
        if double_q:
            return double_backward_targets(table[:, span], -table[:, span], *played, is_last)
        return backward_targets(table[:, span], *played, is_last)

    torch.manual_seed(steps := sum(lengths))
    action, reward, bonus = torch.randint(3, (steps,)), torch.randn(steps), torch.rand(2, steps)
    table, spans = torch.randn(2, steps, 3), torch.arange(steps).split(lengths)
    if not double_q:  # the next episode may start with an action that is illegal at this one's end
        is_first_of_next = one_hot(action.roll(-1), 3).bool() & last_of(*lengths)[:, None]
        table = masked(table, ~is_first_of_next)
    alone = torch.cat([targets(span, last_of(len(span))) for span in spans], 1)
    assert torch.allclose(targets(slice(None), last_of(*lengths)), alone, atol=1e-4)


def test_luck_inflates_the_published_targets_and_not_those_of_double_q():
    """Rewards are coin tosses whatever is done, so the table of zeros is already right."""
    torch.manual_seed(0)
    action, reward = torch.randint(2, (20_000,)), torch.randn(20_000).sign()
    table = torch.zeros(1, 20_000, 2)
    episode = action, reward, torch.full((20_000,), 0.99), 0.5, table[..., 0], last_of(20_000)
    assert backward_targets(table, *episode).mean() > 0.3
    assert abs(double_backward_targets(table, table, *episode).mean()) < 0.05


def test_a_long_episode_takes_few_torch_calls_and_carries_its_last_reward_to_the_start():
    class Counter(torch.overrides.TorchFunctionMode):
        calls = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.calls += 1
            return function(*args, **(kwargs or {}))

    reward, action = (torch.arange(4500) == 4499).float(), torch.zeros(4500, dtype=torch.int64)
    table, discount = torch.zeros(10, 4500, 4), torch.full((4500,), 0.999)
    with Counter() as counter:
        targets = backward_targets(
            table, action, reward, discount, 1.0, table[..., 0], last_of(4500)
        )
    assert counter.calls < 450
    assert targets[:, 0].tolist() == pytest.approx([0.999**4499] * 10, rel=1e-3)
