"""No value is silently cast or misread, no mean flatters, and a refusal gives the true cause."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

import lit_rl
from lit_rl import MADDPG, PPO, SAC, TD3, BootstrappedDQN
from lit_rl.envs.spaces.actions import actions_for
from lit_rl.envs.spaces.observations import Observations
from lit_rl.support.messages import UserError
from tests.families import REPRESENTATIVE, name_of
from tests.own_envs import Counter, Team, model_on
from tests.support import fit, last_checkpoint, logged
from tests.tiny_envs import AnySpaces

IMAGE = spaces.Box(0, 255, (1, 8, 8), np.uint8)


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (IMAGE, np.full(IMAGE.shape, 0.8, np.float32), "0.8 as float32.* uint8"),
        (IMAGE, np.full(IMAGE.shape, 300), "300 as int64.* uint8"),
        (IMAGE, np.full(IMAGE.shape, np.nan), "nan as float64.* uint8"),
        (spaces.Box(0, 1, (1, 8, 8), bool), np.full(IMAGE.shape, 2), "2 as int64.* bool"),
        (spaces.Discrete(3), 1.7, "1.7 as float64.* int64"),
        (spaces.Dict(a=spaces.MultiDiscrete([2, 2])), {"a": [0, 0.5]}, "0.5 as float64"),
        (spaces.Box(0, 1, (1,)), [1j], "complex128.* float32"),
    ],
)
def test_a_value_that_the_declared_type_cannot_hold_is_an_error(space, value, message):
    with pytest.raises(UserError, match=message):
        Observations(space).encode(value)


def test_values_that_lose_nothing_are_taken_whatever_their_type():
    assert (Observations(IMAGE).encode(np.full(IMAGE.shape, 7.0)) == 7).all()
    assert Observations(spaces.Box(0, 9, (1,), np.int64)).encode([0.5]) == 0.5
    assert Observations(spaces.Discrete(3, start=-1)).encode(1.0).tolist() == [0, 0, 1]


def on_spaces(algorithm, **given):
    return model_on(algorithm, lambda **_: AnySpaces(**given), max_episode_steps=5)


@pytest.mark.parametrize(
    ("largest", "dtype"),
    [(np.finfo(np.float32).max, np.float32), (1e20, np.float64), (2**31 - 1, np.int32)],
)
def test_bounds_that_are_finite_only_in_name_are_none(largest, dtype):
    space = spaces.Box(-largest, largest, (1,), dtype)
    assert actions_for(space).decode(np.float32([3])) == 3
    with pytest.raises(UserError, match="without finite bounds"):
        on_spaces(SAC, actions=space)


@pytest.mark.parametrize("algorithm", [PPO, BootstrappedDQN], ids=name_of)
def test_a_loaded_model_acts_in_the_spaces_own_type(algorithm):
    space = spaces.Discrete(3, start=-1, dtype=np.int8)
    loaded = lit_rl.load(last_checkpoint(fit(on_spaces(algorithm, actions=space))))
    assert loaded.predict(np.zeros(2))[0].dtype == np.int8


class Masked(Counter):
    def action_masks(self):
        return np.array([True, False])


GOALS = spaces.Dict(dict.fromkeys(["achieved_goal", "desired_goal"], spaces.Box(0, 1, (1,))))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: model_on(BootstrappedDQN, Masked), "action_masks is off"),
        (lambda: on_spaces(TD3, observations=GOALS), "her (hindsight"),
        (lambda: on_spaces(TD3, actions=spaces.Box(-1e10, 1e10, (1,))), "only mean 'any'"),
        (lambda: on_spaces(PPO, observations=spaces.Box(1e9, 2e9, (1,), np.float64)), "float32"),
    ],
)
def test_what_a_run_does_not_use_or_may_misread_is_said_once(build, words, capsys):
    fit(build())
    assert capsys.readouterr().out.count(words) == 1


class SucceedsSometimes(Counter):
    episodes = 0

    def step(self, action):
        *result, _ = super().step(action)
        self.episodes += result[2]
        return *result, {"is_success": True} if self.episodes % 4 == 0 else {}


@pytest.mark.slow
@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize("algorithm", REPRESENTATIVE, ids=name_of)
def test_an_episode_without_the_key_counts_as_zero(algorithm, num_workers, capsys):
    settings = {"num_envs": 1, "total_steps": 60, "log_every": 60, "eval_episodes": 4}
    settings |= {"log_info_keys": ["is_success"], "num_workers": num_workers}
    model = fit(model_on(algorithm, SucceedsSometimes, **settings))
    assert logged(model, "train/is_success") == logged(model, "eval/is_success") == {60: 0.25}
    assert "count as 0" in capsys.readouterr().out


class OnlyOneReports(Team):
    def step(self, actions):
        return *super().step(actions)[:4], {"a": {"won": 1}, "b": {}}


def test_an_agent_without_the_key_counts_as_zero():
    model = fit(model_on(MADDPG, env=OnlyOneReports, log_info_keys=["won"]))
    assert logged(model, "eval/won") == {48: 0.5}


class WithMappings(Team, ParallelEnv):
    observation_space, action_space = ParallelEnv.observation_space, ParallelEnv.action_space
    observation_spaces = dict.fromkeys("ab", Counter.observation_space)
    action_spaces = dict.fromkeys("ab", spaces.Discrete(2))


def test_a_team_needs_no_optional_attribute():
    assert logged(fit(model_on(MADDPG, env=WithMappings)), "eval/return") == {48: 5}


class WithoutSpaces(WithMappings):
    action_spaces = None


class NoSubclass:
    step = reset = Counter.step


class NoActions(gym.Env):
    observation_space = Counter.observation_space


def turn_based(**_):
    from mpe2 import simple_spread_v4

    return simple_spread_v4.env()


def of_the_peer(**_):
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([Counter])


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (WithoutSpaces, r"action_space\(agent\)"),
        (turn_based, "agents that take turns"),
        (of_the_peer, "Stable-Baselines3's DummyVecEnv"),
        (lambda **_: NoSubclass(), "must subclass gymnasium.Env"),
        (lambda **_: NoActions(), "has no action_space"),
        (lambda **_: None, "gave None"),
        (lambda: None, "does not take these env_kwargs"),
    ],
)
def test_a_refusal_gives_the_true_cause(env, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        model_on(MADDPG, env=env)
    assert "old Gym" not in str(refusal.value)


@pytest.mark.parametrize("method", ["reset", "step"])
def test_a_bug_inside_the_environment_is_shown_as_it_is(method):
    def buggy(self, *args, seed=None, options=None):
        _, _, _, _, _ = (1, 2, 3, 4) if args else Counter.read(self, typo=1)

    env = type("Buggy", (Counter,), {method: buggy})
    with pytest.raises((TypeError, ValueError), match=r"typo|expected 5, got 4") as error:
        model_on(SAC, env, max_episode_steps=3)
    assert not isinstance(error.value, UserError)


@pytest.mark.parametrize(
    ("algorithm", "theirs", "ours"),
    [
        (SAC, "learning_rate", "actor_lr or critic_lr"),
        (SAC, "ent_coef", "alpha"),
        (SAC, "n_steps", "n_step"),
        (SAC, "seed", "seed_everything"),
        (PPO, "learning_rate", "Use lr"),
        (PPO, "ent_coef", "entropy_coef"),
        (PPO, "n_steps", "batch_size"),
        (PPO, "target_kl", "no such setting"),
    ],
)
def test_the_peers_names_get_ours(algorithm, theirs, ours):
    with pytest.raises(UserError, match=f"Stable-Baselines3's name.*{ours}"):
        algorithm(env=Counter, **{theirs: 1})
