"""Vector environments, in each autoreset mode."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import vector as vector_wrappers
from lightning.pytorch.callbacks import LambdaCallback

from lit_rl import PPO, SAC, BootstrappedDQN
from lit_rl.envs.state.wrapper_state import WrapperState
from lit_rl.support.messages import UserError
from tests.families import FAMILIES, name_of
from tests.own_envs import Counter, arguments_for, model_on
from tests.support import assert_resumes_exactly, fit, last_checkpoint, logged, same_weights, seeded


class Lasting(Counter):
    """Observations are [time, length], and only a long episode succeeds."""

    observation_space = gym.spaces.Box(0, 100, (2,))

    def __init__(self, length, **kwargs):
        super().__init__(**kwargs)
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0, self.length]), {}

    def step(self, action):
        self.time += 1
        info = {"is_success": True} if self.time == 4 else {}
        return np.float32([self.time, self.length]), self.pay, self.time == self.length, False, info


def vector_of(mode, lengths=(1, 4), stepped_as_one=True):
    def make(discrete):
        makers = [lambda n=n: Lasting(n, discrete=discrete) for n in lengths]
        env = SyncVectorEnv(makers, autoreset_mode=mode)
        return VectorWrapper(env) if stepped_as_one else env

    return make


def checking(model):
    """Every transition that is learned from is a real one."""
    learn, model.checked = model.learn, 0

    def checked(batch):
        next_obs, is_rollout = batch.next_obs, hasattr(batch, "ends")
        assert (next_obs[..., 0] == batch.obs[..., 0] + 1).all() and (batch.reward == 1).all()
        goes_on = ~batch.terminated if is_rollout else batch.discount > 0
        assert (goes_on == (next_obs[..., 0] < next_obs[..., 1])).all()
        model.checked += 1
        return learn(batch)

    model.learn = checked
    return model


@pytest.mark.parametrize("stepped_as_one", [True, False])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("algorithm", [SAC, PPO], ids=name_of)
def test_a_reset_step_is_never_stored(algorithm, mode, stepped_as_one):
    settings = {"num_envs": 1, "eval_episodes": 2, "log_info_keys": ["is_success"]}
    settings |= {"n_step": 1, "total_steps": 200} if algorithm is SAC else {}
    env = vector_of(mode, stepped_as_one=stepped_as_one)
    model = fit(checking(model_on(algorithm, env, **settings)))
    assert model.checked and model.num_envs == 2
    assert logged(model, "train/return") == logged(model, "train/length")
    scores = model.progress.evaluation
    if stepped_as_one:
        assert (scores["eval/return"], scores["eval/is_success"]) == (2.5, 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("algorithm", [SAC, PPO], ids=name_of)
def test_a_vector_environment_written_in_python_resumes_exactly(algorithm, mode):
    assert_resumes_exactly(algorithm, 24, **arguments_for(algorithm, vector_of(mode, (2, 5))))


def test_n_steps_do_not_cross_a_transition_that_had_no_room():
    model = model_on(SAC, vector_of(AutoresetMode.NEXT_STEP, (1, 99)), total_steps=180)
    learn, spans = model.learn, set()

    def noting(batch):
        spans.update((batch.next_obs[:, 0] - batch.obs[:, 0]).tolist())
        return learn(batch)

    model.learn = noting
    fit(model)
    assert spans == {1, 2}


def test_native_cartpole_steps_as_one_learns_and_resumes_exactly(monkeypatch):
    monkeypatch.setattr("lit_rl.envs.batch.group.EnvGroup.step", None)
    settings = {"env": lambda: gym.make_vec("CartPole-v1", 256), "lr": 3e-3, "eval_episodes": 10}
    settings |= {"batch_size": 4096, "minibatch_size": 1024, "total_steps": 8 * 4096}
    model = assert_resumes_exactly(PPO, 3 * 4096, **settings)
    assert model.progress.evaluation["eval/return"] > 100  # an untrained policy gets under 50


def test_vector_normalisers_resume_and_leave_the_score_raw():
    wrappers = [vector_wrappers.NormalizeObservation, vector_wrappers.NormalizeReward]
    env = vector_of(AutoresetMode.NEXT_STEP, (3, 3), stepped_as_one=False)
    model = assert_resumes_exactly(SAC, 24, **arguments_for(SAC, env, env_wrappers=wrappers))
    assert {*logged(model, "train/return").values(), *logged(model, "eval/return").values()} == {3}


def test_commands_reach_a_vector_environment():
    def change(_, model):
        model.train_envs.set_attr(name, [2.0, 3.0])
        assert model.train_envs.get_attr(name) == (2, 3)

    for name, env in {  # noqa: B007 - change reads it
        "pay": vector_of(AutoresetMode.SAME_STEP),
        "force_mag": lambda discrete: gym.make_vec("CartPole-v1", 2),
    }.items():
        assert fit(model_on(PPO, env), callbacks=LambdaCallback(on_train_start=change)).is_finished


@pytest.mark.slow
def test_the_emulators_vector_environment_trains_and_a_resume_says_what_it_cannot_do(capsys):
    from ale_py.vector_env import AtariVectorEnv

    def build():
        settings = {**FAMILIES[BootstrappedDQN], "max_episode_steps": None, "normalize_obs": False}
        settings["env"] = lambda: AtariVectorEnv("pong", 2, num_threads=1)
        return seeded(BootstrappedDQN, **settings, eval_max_steps=5)

    straight, stopped = fit(build()), fit(build(), max_steps=24)
    resumed = fit(build(), last_checkpoint(stopped))
    assert "nothing stored is lost" in capsys.readouterr().out
    assert resumed.run_dir == stopped.run_dir and not same_weights(resumed, straight)
    assert resumed.progress.updates == straight.progress.updates == 18


@pytest.mark.parametrize(
    "setting",
    [
        {"num_envs": 3},
        {"num_workers": 1},
        {"max_episode_steps": 3},
        {"env_wrappers": [gym.wrappers.ClipAction]},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_what_cannot_apply_to_a_vector_environment_is_refused(setting):
    with pytest.raises(UserError, match=next(iter(setting))):
        model_on(SAC, vector_of(AutoresetMode.NEXT_STEP), **setting)


class Tiring(gym.Wrapper):
    """Its fatigue is a class's default until the fifth step, and so is its helper's."""

    fatigue = 0

    def __init__(self, env):
        super().__init__(env)
        self.steps, self.helper = 0, Helper()

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        reward -= self.fatigue + self.helper.fatigue
        self.steps += 1
        if self.steps > 4:
            self.fatigue = self.helper.fatigue = 3
        return obs, reward, *rest


class Helper:
    fatigue = 0


def test_going_back_removes_what_a_wrappers_helper_has_gained():
    wrapper = Tiring(gym.make("Pendulum-v1"))
    state = WrapperState(wrapper, [wrapper, wrapper.env])
    wrapper.helper.fatigue = 3
    state.restore({})
    assert wrapper.helper.fatigue == 0


def test_what_a_trial_adds_to_an_environment_is_gone_when_the_run_goes_on():
    def make_env():
        return VectorWrapper(SyncVectorEnv([lambda: Tiring(gym.make("Pendulum-v1"))]))

    sizes = {"hidden_sizes": [4], "batch_size": 4, "learning_starts": 2, "total_steps": 12}
    assert_resumes_exactly(SAC, 4, env=make_env, eval_episodes=0, **sizes)


def test_a_stack_that_starts_as_one_dict_several_times_comes_back_as_different_ones():
    wrapper = Tiring(gym.make("Pendulum-v1"))
    shared = {"x": 0}
    wrapper.frames, wrapper.also = [shared, shared], shared
    state = WrapperState(wrapper, [wrapper, wrapper.env])
    wrapper.frames[:] = {"x": 1}, {"x": 2}
    changes = state.changes().attributes
    wrapper.frames[:] = [{"x": 0}] * 2
    state.restore(changes)
    assert wrapper.frames == [{"x": 1}, {"x": 2}] and wrapper.also == {"x": 0}
