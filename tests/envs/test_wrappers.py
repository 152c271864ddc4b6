"""Wrappers with state: across episodes, evaluations and resumes, and in the score."""

from collections import Counter as Tally
from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TransformReward
from lightning.pytorch.callbacks import LambdaCallback

import lit_rl
from lit_rl import MADDPG, PPO, SAC
from lit_rl.envs.state.layers import pooled
from lit_rl.envs.task import Task
from lit_rl.support.messages import UserError
from tests.families import FAMILIES, REPRESENTATIVE, name_of
from tests.own_envs import Counter, arguments_for, model_on
from tests.support import (
    assert_resumes_exactly,
    fit,
    last_checkpoint,
    logged,
    same_weights,
    trainer,
)
from tests.tiny_runs import tiny

SINGLE = [algorithm for algorithm in REPRESENTATIVE if algorithm is not MADDPG]


def as_cleanrl_does(**kwargs):
    normalised = NormalizeReward(NormalizeObservation(Counter(**kwargs)))
    return TransformReward(normalised, lambda reward: np.clip(reward, -10, 10))


@pytest.mark.slow
@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("algorithm", SINGLE, ids=name_of)
def test_statistics_resume_exactly_and_scores_are_raw(algorithm, num_workers, capsys):
    arguments = arguments_for(algorithm, as_cleanrl_does, num_envs=2, num_workers=num_workers)
    model = assert_resumes_exactly(algorithm, 24, **arguments)
    assert {*logged(model, "train/return").values(), *logged(model, "eval/return").values()} == {5}
    said = capsys.readouterr().out
    assert said.count("normalize_obs is") == said.count("normalize_reward does") == 3


def test_evaluation_and_validate_see_observations_as_training_does():
    seen = []

    def noting(model):
        policy = model.evaluation_policy
        model.evaluation_policy = lambda obs, memory: seen.append(obs.item()) or policy(obs, memory)
        return model

    settings = {"env_wrappers": [NormalizeObservation], "num_envs": 1, "total_steps": 50}
    model = fit(noting(model_on(SAC, **settings)))
    shown = [0, 1, 2, 3, 4, 5] * 10 + [0]
    expected = (np.arange(5) - np.mean(shown)) / np.std(shown)
    assert seen == pytest.approx(expected, abs=1e-3)
    seen.clear()
    best = lit_rl.load(model.run_dir / "checkpoints" / "best.ckpt", env=Counter)
    trainer().validate(noting(best), verbose=False)
    assert seen == pytest.approx(expected, abs=1e-3)


def test_pooled_statistics_are_those_of_all_the_values():
    parts = [np.array([0.0, 2.0]), np.array([5.0, 6.0, 10.0])]
    (joined,) = pooled([[{"mean": p.mean(), "var": p.var(), "count": len(p)}] for p in parts])
    assert (joined["mean"], joined["var"]) == pytest.approx((4.6, 11.84))


class NoveltyBonus(gym.Wrapper):
    """State of several kinds, and no state_dict."""

    def __init__(self, env):
        super().__init__(env)
        self.visits, self.recent = Tally(), deque(maxlen=3)
        self.generator = np.random.default_rng(0)

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        self.visits[tuple(obs.tolist())] += 1
        self.recent.append(np.float32(self.generator.random()))
        return obs, reward + sum(self.recent) / self.visits[tuple(obs.tolist())], *rest


@pytest.mark.slow
@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("algorithm", SINGLE, ids=name_of)
def test_shaping_is_learned_from_but_not_scored_and_resumes_exactly(algorithm, num_workers):
    plain = arguments_for(algorithm, num_envs=2, num_workers=num_workers)
    model = assert_resumes_exactly(algorithm, 24, **plain, train_wrappers=[NoveltyBonus])
    assert {*logged(model, "train/return").values(), *logged(model, "eval/return").values()} == {5}
    assert not same_weights(model, fit(model_on(algorithm, num_envs=2)))


def test_a_teams_shaping_is_not_scored():
    from pettingzoo.utils.wrappers import BaseParallelWrapper

    class Generous(BaseParallelWrapper):
        def step(self, actions):
            obs, rewards, *rest = self.env.step(actions)
            for agent in rewards:
                rewards[agent] += 100
            return obs, rewards, *rest

    plain, shaped = (
        fit(lit_rl.MADDPG(**{**FAMILIES[MADDPG], "log_every": 14}, train_wrappers=wrappers))
        for wrappers in ([], [Generous])
    )
    assert max(logged(shaped, "train/return").values()) < 0
    assert min(logged(shaped, "loss/critic").values()) > 10 * max(
        logged(plain, "loss/critic").values()
    )


def test_wrappers_given_as_classes_are_stored_by_name():
    wrapper = {"class_path": gym.wrappers.ClipReward, "init_args": {"min_reward": -0.001}}
    model = fit(tiny(env_wrappers=[wrapper]))
    (scores,) = trainer().validate(lit_rl.load(last_checkpoint(model)), verbose=False)
    assert -0.0071 < scores["eval/return"] < -0.005


def test_a_list_serves_where_a_wrapper_insists_on_a_tuple():
    wrapper = {"class_path": gym.wrappers.ReshapeObservation, "init_args": {"shape": [1, 3]}}
    task = SAC(env="Pendulum-v1", env_wrappers=[wrapper]).task
    assert task.wrap(gym.make("Pendulum-v1")).observation_space.shape == (1, 3)


def test_normalising_for_training_alone_is_refused():
    with pytest.raises(UserError, match="Move it to env_wrappers"):
        fit(tiny(train_wrappers=[NormalizeObservation]))


def test_the_walker_keeps_its_wrappers_and_plays_as_a_new_one_does():
    used = Task("BipedalWalker-v3", {}, [NormalizeReward], None).open()
    generator = np.random.default_rng(0)
    for seed in range(6):
        fresh = gym.make("BipedalWalker-v3")
        assert np.array_equal(used.reset(seed), fresh.reset(seed=seed)[0])
        for action in generator.uniform(-1, 1, (50, 4)).astype(np.float32):
            assert np.array_equal(used.step(action).obs, fresh.step(action)[0])
    assert used.env.return_rms.count == pytest.approx(300, abs=0.01)


def test_init_from_brings_the_wrappers_statistics():
    first, counts = fit(model_on(PPO, as_cleanrl_does)), []
    look = LambdaCallback(
        on_train_start=lambda _, model: counts.append(model.train_envs.get_attr("obs_rms")[0].count)
    )
    fit(model_on(PPO, as_cleanrl_does, init_from=last_checkpoint(first)), callbacks=[look])
    assert counts == [pytest.approx(48 + 10 + 1, abs=0.01)]


class OwnCentring(gym.ObservationWrapper):
    total = count = 0

    def observation(self, obs):
        self.total, self.count = self.total + obs, self.count + 1
        return obs - self.total / self.count


@pytest.mark.parametrize(
    ("wrapper", "said"), [(OwnCentring, 1), (NoveltyBonus, 1), (gym.Wrapper, 0)]
)
def test_a_wrapper_whose_state_evaluation_lacks_is_mentioned(wrapper, said, capsys):
    fit(model_on(SAC, env_wrappers=[type("Own", (wrapper,), {})]))
    assert capsys.readouterr().out.count("evaluation has its own") == said


def test_a_wrapper_need_not_subclass_anything():
    class Duck:
        def __init__(self, env):
            self.step, self.reset = env.step, env.reset
            self.observation_space, self.action_space = env.observation_space, env.action_space

    assert fit(model_on(SAC, env_wrappers=[Duck])).is_finished
