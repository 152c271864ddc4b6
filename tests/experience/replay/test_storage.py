import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lit_rl.experience.replay import segments
from lit_rl.experience.replay.n_step import gather
from tests.experience.replay import naive


def assert_holds(replay, everything, first, n=1):
    positions = np.arange(first, len(everything))
    assert (replay.first, replay.count) == (first, len(everything))
    batch = gather(replay, positions, np.ones(len(positions), np.float32), 0.5, n)
    for row, position in enumerate(positions):
        reward, discount, next_obs = naive.n_step(everything, position, replay.num_envs, 0.5, n)
        assert np.array_equal(batch.obs[row], everything[position].obs)
        assert batch.action[row] == everything[position].action
        assert (batch.reward[row], batch.discount[row]) == (reward, discount)
        if discount or n == 1:
            assert np.array_equal(batch.next_obs[row], next_obs)


@given(naive.histories(), st.integers(1, 5), st.sampled_from([1, 2, 4]))
def test_n_step_sums_and_frame_stacks_match_plain_lists(history, n, depth):
    steps, capacity = history
    replay, everything = naive.filled(steps, capacity, depth)
    assert_holds(replay, everything, max(0, len(everything) - capacity), n)


@given(naive.histories())
def test_final_observations_leave_with_their_transitions(history):
    replay, _ = naive.filled(*history)
    assert all(position >= replay.first for position in replay.obs.finals)


@given(naive.histories(), st.sampled_from([1, 4]), st.integers(1, 9), st.sampled_from([-2, 0, 5]))
def test_segments_saved_along_the_way_restore_into_any_capacity(history, depth, every, change):
    steps, capacity = history
    envs = len(steps[0])
    replay, everything, manifest = naive.empty_replay(capacity, envs, depth), [], None
    with tempfile.TemporaryDirectory() as name:
        for time, records in enumerate(naive.play(steps, depth), 1):
            naive.add(replay, records)
            everything += records
            if time % every == 0 or time == len(steps):
                manifest = segments.save_replay(replay, Path(name), manifest)
                segments.delete_unnamed(Path(name), manifest)
        assert len(list(Path(name).iterdir())) == len(manifest["segments"])
        restored = naive.empty_replay(max(envs, capacity + change * envs), envs, depth)
        segments.load_replay(restored, Path(name), manifest)
    assert_holds(restored, everything, max(replay.first, replay.count - restored.capacity), n=2)


def test_a_save_writes_only_what_is_new(tmp_path):
    replay, _ = naive.filled([["on"]] * 50, capacity=100)
    first = segments.save_replay(replay, tmp_path, None)
    for records in naive.play([["on"]] * 5):
        naive.add(replay, records)
    assert segments.save_replay(replay, tmp_path, first)["segments"] == [[0, 50], [49, 55]]


def test_a_damaged_segment_is_refused_by_name(tmp_path):
    replay, _ = naive.filled([["on"]] * 50, capacity=100)
    manifest = segments.save_replay(replay, tmp_path, None)
    (path,) = tmp_path.glob("*.npz")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match=f"{path.name} is missing or damaged"):
        segments.load_replay(naive.empty_replay(100, 1), tmp_path, manifest)
