import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from lit_rl import SAC
from lit_rl.envs.diagnose import facts as probe
from lit_rl.experience.replay import segments
from lit_rl.experience.replay.storage import Layout, Replay
from tests.experience.replay import naive
from tests.experience.replay.test_storage import assert_holds
from tests.support import assert_resumes_exactly, fit, last_checkpoint, same_weights, seeded


def empty(capacity, envs, frames, depth):
    return Replay(Layout((frames, 1), np.float32, (), np.int64, depth=depth), capacity, envs)


def with_surprises(records, time, every):
    """As a wrapper would that paints over an old frame now and then."""
    for record in records:
        record.obs[0] *= -1 if time % every == 0 else 1
        record.next_obs[0] *= -1 if (time + 1) % every == 0 else 1
    return records


@given(
    naive.histories(),
    st.sampled_from([2, 4]),
    st.sampled_from([1, 3, 100]),
    st.integers(1, 9),
    st.sampled_from([-2, 0, 5]),
    st.sampled_from([(True, True), (True, False), (False, True)]),
)
def test_any_stacks_come_back_as_given_also_from_disk_in_either_form(
    history, frames, surprise_every, save_every, change, by_frame
):
    steps, capacity = history
    envs, (depth, later_depth) = len(steps[0]), (frames if one else None for one in by_frame)
    replay, everything, manifest = empty(capacity, envs, frames, depth), [], None
    with tempfile.TemporaryDirectory() as name:
        for time, records in enumerate(naive.play(steps, frames), 1):
            naive.add(replay, with_surprises(records, time, surprise_every))
            everything += records
            if time % save_every == 0 or time == len(steps):
                manifest = segments.save_replay(replay, Path(name), manifest)
        restored = empty(max(envs, capacity + change * envs), envs, frames, later_depth)
        segments.load_replay(restored, Path(name), manifest)
    assert_holds(replay, everything, max(0, len(everything) - capacity), n=2)
    assert_holds(restored, everything, max(replay.first, replay.count - restored.capacity), n=2)


@given(naive.histories())
def test_older_frames_are_kept_only_where_an_episode_starts(history):
    steps, capacity = history
    replay = empty(capacity, len(steps[0]), 4, 4)
    for records in naive.play(steps, 4):
        naive.add(replay, records)
    endings = sum(naive.OUTCOMES[outcome][1] for row in steps[-replay.slots :] for outcome in row)
    assert len(replay.obs.starts) <= endings + replay.num_envs


class Camera(gym.Env):
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, space):
        self.observation_space = space

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), float(action[0]), False, self.steps == 20, {}


COLOUR = spaces.Box(0, 255, (16, 16, 3), np.uint8)
GREY = spaces.Box(0, 255, (32, 32), np.uint8)
BOTH = spaces.Dict(front=COLOUR, top=GREY, speed=spaces.Box(-1, 1, (2,)))


def settings(space, padding="reset", outside=()):
    stack = {
        "class_path": "gymnasium.wrappers.FrameStackObservation",
        "init_args": {"stack_size": 4, "padding_type": padding},
    }
    task = {"env": lambda: Camera(space), "env_wrappers": [stack, *outside], "num_envs": 2}
    sizes = {"hidden_sizes": [4], "batch_size": 4, "buffer_size": 70, "updates_per_step": 0.1}
    return {**task, **sizes, "total_steps": 120, "learning_starts": 20}


def bytes_on_disk(model):
    return sum(path.stat().st_size for path in model.run_dir.rglob("*.npz"))


@pytest.mark.parametrize("space, padding", [(COLOUR, "reset"), (GREY, "zero"), (BOTH, "reset")])
def test_a_users_frame_stack_learns_the_same_from_half_the_bytes(space, padding, monkeypatch):
    by_frame = fit(seeded(SAC, **settings(space, padding)))
    monkeypatch.setattr(probe, "DEEPEST_STACK", 1)
    whole = fit(seeded(SAC, **settings(space, padding)))
    assert by_frame.progress.updates == 10 and same_weights(by_frame, whole)
    assert bytes_on_disk(by_frame) < 0.5 * bytes_on_disk(whole)


def test_a_stacked_run_resumes_exactly_also_from_whole_stacks(monkeypatch):
    resumed = assert_resumes_exactly(SAC, 90, **settings(BOTH))
    with monkeypatch.context() as patch:
        patch.setattr(probe, "DEEPEST_STACK", 1)
        stopped = fit(seeded(SAC, **settings(BOTH)), max_steps=90)
    assert same_weights(fit(seeded(SAC, **settings(BOTH)), last_checkpoint(stopped)), resumed)


def test_a_stacked_run_serves_as_demonstrations():
    shown = fit(seeded(SAC, **settings(COLOUR)))
    pupil = fit(seeded(SAC, **settings(COLOUR), demonstrations=str(shown.run_dir)))
    assert pupil.progress.updates == 10 and not same_weights(pupil, shown)


class Mirrored(gym.ObservationWrapper):
    def observation(self, observation):
        return observation[::-1]


def test_the_memory_estimate_counts_whole_stacks_under_an_observation_wrapper():
    models = (SAC(**settings(COLOUR, outside=outside)) for outside in ([], [Mirrored]))
    layouts = (Layout.of(m.spaces, depth=m.environments.facts.stack_depth) for m in models)
    assert [one.bytes_per_transition // (16 * 16 * 3) for one in layouts] == [1, 4]
