"""Instances that are not independent give right results, or are refused with the cause."""

import multiprocessing
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pybullet
import pytest

from lit_rl import PPO, SAC
from lit_rl.envs.diagnose.independence import Verdict, try_together
from lit_rl.envs.task import Task
from lit_rl.support.messages import UserError
from tests.families import REPRESENTATIVE, name_of
from tests.own_envs import Counter, OnGlobalSimulator, OnServer, Rig, arguments_for, model_on
from tests.support import assert_resumes_exactly, fit, logged, same_weights, trainer
from tests.tiny_runs import summary


def returns_of(model):
    return {*logged(model, "train/return").values(), *logged(model, "eval/return").values()}


@pytest.mark.slow
@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize("algorithm", REPRESENTATIVE, ids=name_of)
def test_each_user_of_a_global_simulator_gets_a_process(algorithm, num_workers, capsys):
    settings = {"num_envs": 2, "num_workers": num_workers, "eval_every": 12}
    shared = fit(model_on(algorithm, OnGlobalSimulator, **settings))
    assert capsys.readouterr().out.count("each gets its own process") == 1
    assert returns_of(shared) == {5} and not multiprocessing.active_children()
    assert same_weights(shared, fit(model_on(algorithm, **settings)))
    assert "own process" not in capsys.readouterr().out


def test_evaluation_does_not_disturb_a_lone_user_of_a_global_simulator():
    arguments = arguments_for(SAC, OnGlobalSimulator, num_envs=1, eval_every=7)
    assert returns_of(assert_resumes_exactly(SAC, 24, **arguments)) == {5}


def test_env_instances_overrides_the_trial(capsys):
    def run(env, said, **settings):
        model = fit(model_on(SAC, env, env_instances=said, eval_every=7, **settings))
        return returns_of(model), capsys.readouterr().out

    assert "own process" in run(Counter, "processes", num_envs=2)[1]
    assert "replays its unfinished episode" in run(Counter, "same", num_envs=1)[1]
    returns, printed = run(OnGlobalSimulator, "independent", num_envs=2)
    assert returns != {5} and "own process" not in printed


class Noisy(OnGlobalSimulator):
    observation_space = gym.spaces.Box(0, 100, (2,))

    def reset(self, *, seed=None, options=None):
        return np.append(super().reset()[0], os.urandom(1)[0] / 255), {}

    def step(self, action):
        obs, *rest = super().step(action)
        return np.append(obs, int.from_bytes(os.urandom(4)) / 2**32), *rest


def test_sharing_shows_through_noise_that_no_seed_controls():
    assert returns_of(fit(model_on(SAC, Noisy))) == {5}


class LoadsOnce(Counter):
    """Loads its body in the constructor, on PyBullet's default client, and never disconnects."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        pybullet.connect(pybullet.DIRECT)
        self.body = pybullet.createMultiBody(1)

    def read(self):
        assert self.body == 0 or pybullet.getNumBodies() > 1
        return pybullet.getBasePositionAndOrientation(0)[0][0] + self.body

    def write(self, time):
        pybullet.resetBasePositionAndOrientation(0, (time, 0, 0), (0, 0, 0, 1))


def test_trials_leave_no_body_in_pybullets_default_world():
    try:
        assert returns_of(fit(model_on(SAC, LoadsOnce, eval_every=7))) == {5}
    finally:
        pybullet.disconnect()
    assert not pybullet.isConnected(1)


class Closable(Counter):
    def close(self):
        self.world = None


@pytest.mark.parametrize("algorithm", [SAC, PPO], ids=name_of)
def test_one_object_serves_where_one_is_enough_and_is_left_open(algorithm):
    env, settings = Closable(), {"num_envs": 1, "eval_every": 7}
    lent = fit(model_on(algorithm, lambda **_: gym.Wrapper(env), **settings))
    assert returns_of(lent) == {5} and env.world is not None
    assert same_weights(lent, fit(model_on(algorithm, **settings)))


def test_one_object_for_several_environments_is_refused_unless_each_has_a_copy():
    env = Counter()
    with pytest.raises(UserError, match=r"same environment each time.*num_envs to 1"):
        fit(model_on(SAC, lambda **_: gym.Wrapper(env), num_envs=2))
    assert not Path("logs").exists()
    assert returns_of(fit(model_on(SAC, lambda **_: env, num_envs=2, num_workers=2))) == {5}


@pytest.mark.parametrize("num_workers", [0, 1])
def test_a_simulator_outside_the_process_serves_one_environment(num_workers):
    alone = model_on(SAC, OnServer, num_envs=1, num_workers=num_workers, eval_every=7)
    assert returns_of(fit(alone)) == {5}
    with pytest.raises(UserError, match="even from separate processes"):
        fit(model_on(SAC, OnServer, num_envs=2, num_workers=2 * num_workers))


@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize("algorithm", REPRESENTATIVE, ids=name_of)
def test_a_rig_trains_without_evaluation_and_is_told_so(algorithm, num_workers):
    settings = {"num_envs": 1, "num_workers": num_workers}
    with pytest.raises(UserError, match=r"(?s)FileExistsError.*eval_episodes to 0"):
        fit(model_on(algorithm, Rig, **settings))
    assert not Path("logs").exists()
    model = fit(model_on(algorithm, Rig, **settings, eval_episodes=0))
    assert returns_of(model) == {5} and summary(model.run_dir)["eval_return"] is None
    assert (model.run_dir / "checkpoints" / "best.ckpt").exists()
    assert (model.progress.monitor, model.progress.best_value) == ("train/return_avg100", 5)


def test_without_evaluation_its_settings_and_validate_are_refused():
    with pytest.raises(UserError, match="eval_episodes is 0"):
        trainer().validate(model_on(SAC, eval_episodes=0))
    with pytest.raises(UserError, match="render is for evaluation"):
        model_on(SAC, eval_episodes=0, render="gif")
    with pytest.raises(UserError, match="monitor must be one of train/"):
        model_on(SAC, eval_episodes=0, monitor="eval/length")


class OneInEachProcess(Counter):
    open = 0

    def __init__(self, **kwargs):
        assert not OneInEachProcess.open
        OneInEachProcess.open = 1
        super().__init__(**kwargs)

    def close(self):
        OneInEachProcess.open = 0


def test_a_simulator_that_allows_one_instance_in_a_process_gets_processes():
    assert returns_of(fit(model_on(SAC, OneInEachProcess))) == {5}


def test_an_instance_that_fails_by_itself_is_not_taken_for_a_shared_one():
    class Unlucky(Counter):
        def reset(self, *, seed=None, options=None):
            if seed == 8:  # where the second instance begins
                raise ZeroDivisionError
            return super().reset(seed=seed)

    task = Task(Unlucky, {}, [], None)
    assert try_together(task, task, in_processes=False) is Verdict.UNKNOWN
