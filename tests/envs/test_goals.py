"""Hindsight replay relies on compute_reward only as far as it gives back what happened."""

import gymnasium as gym
import numpy as np
import pytest
from lightning.pytorch.callbacks import LambdaCallback

from lit_rl import SAC
from lit_rl.support.messages import UserError
from tests.feature_envs import Line
from tests.support import fit, seeded
from tests.tiny_runs import run_folders

SHORT = {"hidden_sizes": [4], "total_steps": 120, "learning_starts": 60, "updates_per_step": 0.1}


def model_on(env, her=True, **more):
    return seeded(SAC, env=env, her=her, max_episode_steps=50, **SHORT, **more)


def batch_of(model):
    batches = []
    look = LambdaCallback(on_train_end=lambda _, m: batches.extend(m.batch_source.batches(1)))
    fit(model, callbacks=[look])
    return batches[0]


class Restless(Line):
    """Draws another goal whenever it is told that one was reached."""

    def compute_terminated(self, achieved, desired, info):
        if np.any(super().compute_terminated(achieved, desired, info)):
            self.target[:] = self.np_random.uniform(5, 6, 2)
        return np.zeros(np.shape(achieved)[:-1], bool)


def test_relabelling_leaves_the_live_environment_as_it_was():
    def look(_, model, *__):
        assert np.abs(model.train_envs.get_attr("target")).max() <= 1

    model = model_on(lambda: Restless(tolerance=1e-9))
    assert fit(model, callbacks=[LambdaCallback(on_train_batch_end=look)]).progress.updates


class Deep(Line):
    def __init__(self):
        super().__init__()
        self.notes = {"calls": [0]}

    def compute_reward(self, achieved, desired, info):
        self.notes["calls"][0] += 1
        return super().compute_reward(achieved, desired, info)


class Halved(gym.ObservationWrapper):
    def observation(self, obs):
        return {key: value / 2 for key, value in obs.items()}


class NeverEnds(gym.Wrapper):
    def step(self, action):
        obs, reward, _, truncated, info = self.env.step(action)
        return obs, reward, False, truncated, info


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (Deep, r"compute_reward changes Deep\.notes"),
        (lambda: Halved(Line()), r"wrapper \(.*Halved\) changes the goals"),
        (
            lambda: gym.wrappers.TransformReward(Line(), lambda reward: 2 * reward),
            r"gives -1 for a step that paid -2.*TransformReward",
        ),
        (lambda: NeverEnds(Line(tolerance=9)), "ends an episode that went on.*NeverEnds"),
    ],
)
def test_what_could_not_be_relabelled_is_refused_before_training(env, words):
    with pytest.raises(UserError, match=words):
        fit(model_on(env))
    assert not run_folders()


class LateCrash(Line):
    """Only a crash, which no short trial meets, makes the reward read its force."""

    def reset(self, **kwargs):
        self.time = 0
        return super().reset(**kwargs)

    def step(self, action):
        self.time += 1
        obs, *_ = super().step(action)
        info = {"crash": True, "force": 7.0} if self.time == 45 else {}
        return obs, self.compute_reward(*obs.values(), info), False, False, info

    def compute_reward(self, achieved, desired, info):
        return -info.get("force", 0) if info.get("crash") else -float(achieved[0] != desired[0])


def test_a_key_that_the_trial_missed_stops_the_run_and_can_be_named():
    with pytest.raises(UserError, match=r"her\.info_keys: \['crash', 'force'\]"):
        fit(model_on(LateCrash))
    batch = batch_of(model_on(LateCrash, {"info_keys": ["crash", "force"], "share": 1}))
    assert set(batch.reward.tolist()) == {0, -1, -7}


class OnTheEdge(Line):
    """In float64 it is just out of reach, and in float32 just within."""

    def __init__(self):
        super().__init__(tolerance=0.1, axes=1)
        goal = gym.spaces.Box(-2, 2, (1,), np.float64)
        self.observation_space = gym.spaces.Dict(achieved_goal=goal, desired_goal=goal)

    def show(self):
        return {"achieved_goal": np.array([1.1]), "desired_goal": np.array([1.2 + 1e-12])}

    def step(self, action):
        obs = self.show()
        return obs, self.compute_reward(*obs.values(), {}), False, False, {}

    def compute_terminated(self, achieved, desired, info):
        return np.zeros(achieved.shape[:-1], bool)

    def compute_reward(self, achieved, desired, info):
        return -1.0 * (np.abs(achieved - desired)[..., 0] > 0.10000001)


def test_rounding_at_the_edge_of_a_goal_is_no_mismatch():
    stored = np.float32([1.1, 1.2]).astype(float)
    assert OnTheEdge().step(0)[1] != OnTheEdge().compute_reward(stored[:1], stored[1:], {})
    assert fit(model_on(OnTheEdge)).is_finished


class ForOneGoal(Line):
    def compute_reward(self, achieved, desired, info):
        """Given a batch, this adds the distances of all its rows to each."""
        return -np.linalg.norm(achieved - desired) - 0 * achieved[..., 0]


def test_a_function_that_would_mix_a_batchs_rows_is_called_row_by_row():
    batch = batch_of(model_on(lambda: ForOneGoal(tolerance=0)))
    achieved, goal = batch.next_obs.chunk(2, -1)
    np.testing.assert_allclose(batch.reward, -(achieved - goal).norm(dim=-1), atol=1e-6)


class Bumpy(gym.Wrapper):
    """A bump costs only at the goal, and the true goal is never reached."""

    def __init__(self, read):
        super().__init__(Line(tolerance=1e-9))
        self.read = read

    def step(self, action):
        obs, *_ = self.env.step(action)
        info = {"bump": 1.0} if obs["achieved_goal"][0] > 0 else {}
        return obs, float(self.compute_reward(*obs.values(), info)), False, False, info

    def compute_reward(self, achieved, desired, info):
        return np.where((achieved == desired).all(-1), -5.0 * self.read(info), -1.0)


@pytest.mark.parametrize(
    ("read", "keys"),
    [
        (lambda info: "bump" in info, None),
        (lambda info: info.get("bump", 0) if isinstance(info, dict) else 0, None),
        (lambda info: sum(info.values()), ["bump"]),
    ],
)
def test_an_entry_that_counts_only_at_the_goal_is_paid_for(read, keys):
    batch = batch_of(model_on(lambda: Bumpy(read), {"info_keys": keys}))
    achieved, goal = batch.next_obs["vector"].chunk(2, -1)
    expected = np.where((achieved == goal).all(-1), -5 * (achieved[:, 0] > 0), -1)
    assert batch.reward.tolist() == expected.tolist()
    assert -5 in expected


@pytest.mark.parametrize("read", [lambda i: sum(i.values()), lambda i: dict(i).get("bump", 0)])
def test_a_function_that_takes_the_whole_info_needs_its_keys_named(read):
    with pytest.raises(UserError, match=r"whole info.*her\.info_keys"):
        fit(model_on(lambda: Bumpy(read)))
