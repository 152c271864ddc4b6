import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_rl.algorithms.sac.recent_window import RecentWindow
from lit_rl.algorithms.sac.settings import ERE
from lit_rl.experience.replay.priorities import Proportional
from lit_rl.experience.replay.sampler import Sampler
from lit_rl.experience.replay.sum_tree import SumTree
from lit_rl.settings.extensions import Prioritized
from tests.experience.replay import naive

DRAWS = 2000


def sampler_over(replay, prioritized, ere=None, done=0.0, batch_size=DRAWS):
    return Sampler(
        replay,
        np.random.default_rng(0),
        batch_size=batch_size,
        gamma=0.9,
        priorities=Proportional(Prioritized(), replay.capacity, lambda: done)
        if prioritized
        else None,
        window=RecentWindow(ere, lambda: done) if ere else None,
    )


@settings(max_examples=20)
@given(naive.histories(), st.booleans(), st.booleans(), st.sampled_from([0.0, 0.5]))
def test_frequencies_and_weights_follow_a_list_of_priorities(history, prioritized, recent, done):
    steps, capacity = history
    replay = naive.empty_replay(capacity, len(steps[0]))
    ere = ERE(eta=0.9, horizon=12, min_window=2) if recent else None
    sampler = sampler_over(replay, prioritized, ere, done)
    generator, priorities, largest = np.random.default_rng(1), [], 1.0
    for time, records in enumerate(naive.play(steps), 1):
        naive.add(replay, records)
        priorities += [largest] * len(records)
        if time % 7 and time < len(steps):
            continue
        stored = min(capacity, len(priorities))
        for k, batch in enumerate(sampler.batches(3), 1):
            eta = 0.9 + 0.1 * done
            window = int(min(stored, max(stored * eta ** (k * 12 / 3), 2))) if recent else stored
            oldest = len(priorities) - window
            chance = np.array(priorities[oldest:]) / sum(priorities[oldest:])
            assert oldest <= sampler.drawn.min() and sampler.drawn.max() < len(priorities)
            seen = np.bincount(sampler.drawn - oldest, minlength=window) / DRAWS
            assert seen == pytest.approx(chance, abs=2 / DRAWS if prioritized else 0.05)
            weight = (window * chance[sampler.drawn - oldest]) ** -(0.4 + 0.6 * done)
            assert batch.weight.numpy() == pytest.approx(weight / weight.max(), rel=1e-4)

            errors = generator.exponential(3, (2, len(priorities))) * [[1], [-1]]
            sampler.report(torch.from_numpy(errors[:, sampler.drawn]))
            for position in set(sampler.drawn) if prioritized else ():
                priorities[position] = (np.abs(errors[:, position]).mean() + 1e-6) ** 0.6
                largest = max(largest, priorities[position])


@given(st.lists(st.integers(0, 9), min_size=1, max_size=600).filter(any))
def test_the_sum_tree_inverts_a_running_sum(values):
    tree = SumTree(len(values))
    tree.set(np.arange(len(values)), np.array(values))
    masses = np.arange(sum(values)) + 0.5
    assert tree.find(masses).tolist() == np.repeat(np.arange(len(values)), values).tolist()
    assert tree.sum_before(len(values) // 2) == sum(values[: len(values) // 2])


def test_a_diverged_error_does_not_break_the_priorities():
    replay, _ = naive.filled([["on"]] * 10, capacity=20)
    sampler = sampler_over(replay, prioritized=True, batch_size=10)
    for _ in sampler.batches(2):
        sampler.report(torch.full((10,), torch.nan))
    assert sampler.drawn.tolist() == list(range(10))


def test_recent_updates_wait_for_an_episodes_end_or_the_longest_wait():
    replay, _ = naive.filled([["on"]], capacity=5)
    sampler = sampler_over(replay, prioritized=False, ere=ERE(max_wait=3))
    ends = [False, True, False, False, False, False]
    assert [sampler.release(7, 1, ended) for ended in ends] == [0, 7, 0, 0, 7, 0]


def test_the_standard_window_has_the_published_sizes():
    window = RecentWindow(ERE(), lambda: 0.0)
    assert window.size(100_000, 1, 1000) == 99_799  # 0.996 ** 0.5
    assert window.size(100_000, 1000, 1000) == 13_479  # 0.996 ** 500
    assert (window.size(10_000, 1000, 1000), window.size(900, 5, 5)) == (2500, 900)
    assert RecentWindow(ERE(), lambda: 1.0).size(100_000, 1000, 1000) == 100_000
