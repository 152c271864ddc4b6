import numpy as np
import torch
from hypothesis import given

from lit_rl.algorithms.bootstrapped_dqn.backward_sampler import BackwardSampler, EpisodeIndex
from tests.experience.replay import naive


@given(naive.histories())
def test_only_whole_episodes_are_drawn_and_every_one_of_them(history):
    steps, capacity = history
    envs = len(steps[0])
    replay, everything = naive.empty_replay(max(capacity, 2 * envs), envs), []
    index = EpisodeIndex(replay, max_length=4)
    for records in naive.play(steps):
        naive.add(replay, records)
        everything += records
        index.refresh()
    expected = set()
    for env in range(envs):
        episode = []
        for position in range(env, len(everything) - envs, envs):
            episode.append(position)
            record = everything[position]
            if record.done or record.terminated or len(episode) == index.max_length:
                if episode[0] >= replay.first:
                    expected.add(tuple(episode))
                episode = []
    generator = np.random.default_rng(0)
    assert bool(index.episodes) == bool(expected)
    assert {tuple(index.draw(generator)) for _ in range(20 * len(expected))} == expected


def test_targets_are_used_from_the_end_backward_and_a_short_batch_is_filled_from_the_next():
    replay, everything = naive.filled([["on"]] * 4 + [["end"], ["on"]], capacity=20)
    sampler = BackwardSampler(
        replay,
        np.random.default_rng(0),
        batch_size=3,
        max_length=100,
        targets_for=lambda _, episodes: torch.tensor(np.outer([1, -1], np.concatenate(episodes))),
    )
    assert sampler.release(3, 1, False) == 3
    for batch, positions in zip(sampler.batches(3), [[4, 3, 2], [1, 0, 4], [3, 2, 1]], strict=True):
        assert batch.target.tolist() == [positions, [-position for position in positions]]
        assert batch.action.tolist() == [everything[position].action for position in positions]
        assert np.array_equal(batch.obs, [everything[position].obs for position in positions])


def test_updates_wait_for_the_first_whole_episode():
    replay, _ = naive.filled([["on"]] * 4, capacity=20)
    settings = {"batch_size": 3, "max_length": 100, "targets_for": None}
    assert BackwardSampler(replay, np.random.default_rng(0), **settings).release(3, 1, False) == 0
