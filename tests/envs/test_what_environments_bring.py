"""Each kind of environment either trains or is refused, with the fix, before a folder is made."""

import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import lit_rl
from lit_rl.envs.spaces.actions import actions_for
from lit_rl.envs.spaces.observations import Observations
from lit_rl.support.messages import UserError
from tests.support import fit, last_checkpoint, logged, same_weights
from tests.tiny_envs import (
    ENDLESS,
    FAULTY,
    AnySpaces,
    Drift,
    NumpyEverywhere,
    OldReset,
    OldStep,
    ReusesItsArray,
)
from tests.tiny_runs import final_model, run_folders, tiny

ACTION_SPACES = {
    "per-dimension": spaces.Box(np.float32([0.1, -7, 3]), np.float32([0.7, -2, 3.5])),
    "float64": spaces.Box(0.1, 0.3, (2,), np.float64),
    "matrix": spaces.Box(-2, 5, (2, 3)),
    "scalar": spaces.Box(0, 1, ()),
    "integer": spaces.Box(-3, 4, (2,), np.int32),
}
OBSERVATION_SPACES = {
    "float64": (spaces.Box(-1, 1, (3,), np.float64), 3),
    "integer": (spaces.Box(0, 9, (2,), np.int64), 2),
    "scalar": (spaces.Box(-1, 1, ()), 1),
    "matrix": (spaces.Box(-1, 1, (2, 3)), 6),
    "Discrete": (spaces.Discrete(4, start=-1), 4),
    "MultiDiscrete": (spaces.MultiDiscrete([2, 3], start=[1, 5]), 5),
    "MultiBinary": (spaces.MultiBinary(3), 3),
    "Tuple": (spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (2,))]), 4),
    "Dict": (spaces.Dict(a=spaces.Box(-1, 1, (2,)), b=spaces.Tuple([spaces.Discrete(3)])), 5),
}


def on_spaces(**given):
    return tiny(env=partial(AnySpaces, **given), max_episode_steps=5, total_steps=10)


@pytest.mark.parametrize("kind", ACTION_SPACES)
def test_every_action_lies_in_its_space_and_both_bounds_can_be_reached(kind):
    space = ACTION_SPACES[kind]
    model = lit_rl.load(last_checkpoint(fit(on_spaces(actions=space))))
    assert space.contains(model.predict(np.zeros(2), deterministic=False)[0])
    for output, bound in ((-1, space.low), (1, space.high)):
        action = model.spaces.actions.decode(np.full(model.action_size, output, np.float32))
        assert space.contains(action)
        np.testing.assert_allclose(action, bound)


def test_discrete_actions_keep_their_offset():
    assert actions_for(spaces.Discrete(3, start=-1)).decode(np.arange(3)).tolist() == [-1, 0, 1]


@pytest.mark.parametrize("kind", OBSERVATION_SPACES)
def test_observations_are_flattened_and_predict_takes_them_as_they_come(kind):
    space, size = OBSERVATION_SPACES[kind]
    model = lit_rl.load(last_checkpoint(fit(on_spaces(observations=space))))
    assert model.obs_size == size
    batch = gym.vector.utils.batch_space(space, 3)
    batch.seed(0)
    together = batch.sample()
    singly = list(gym.vector.utils.iterate(batch, together))
    actions, _ = model.predict(together)
    assert actions.shape == (3, 1)
    np.testing.assert_allclose(actions, [model.predict(one)[0] for one in singly], atol=1e-6)
    for one in singly:
        np.testing.assert_allclose(Observations(space).encode(one), spaces.flatten(space, one))


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        ({"actions": spaces.Box(-np.inf, np.inf, (1,))}, "RescaleAction"),
        ({"actions": spaces.Box(np.float32([0, 0]), np.float32([1, np.inf]))}, "finite bounds"),
        ({"actions": spaces.Discrete(2)}, "SAC cannot learn .* Discrete actions"),
        ({"actions": spaces.MultiBinary(2)}, "Algorithms that can: PPO, TRPO"),
        ({"actions": spaces.Text(2)}, "env_wrappers"),
        ({"observations": spaces.Text(5)}, "no fixed size"),
    ],
)
def test_spaces_that_sac_cannot_serve_are_refused(given, fix):
    with pytest.raises(UserError, match=fix):
        on_spaces(**given)


@pytest.mark.parametrize("env", [ReusesItsArray, NumpyEverywhere])
def test_reused_arrays_and_numpy_rewards_and_flags_train_as_plain_ones_do(env):
    plain, odd = (fit(tiny(env=make, max_episode_steps=5)) for make in (Drift, env))
    assert same_weights(plain, odd)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("observation", "At step 15: .* NaN or infinite observation"),
        ("reward", "At step 15: .* NaN or infinite reward"),
        ("huge reward", r"diverged: loss/critic is NaN or infinite at step (1[5-9]|20)\b"),
        ("shape", r"At step 15: .* shape \(5,\), .* \(2,\)"),
    ],
)
def test_a_bad_number_stops_the_run_and_the_last_checkpoint_stays_finite(fault, message):
    faulty = {"env": FAULTY, "env_kwargs": {"fault": fault, "at": 15}}
    with pytest.raises(UserError, match=message):
        fit(tiny(**faulty, batch_size=64, checkpoint_every=12, log_every=5))
    saved = final_model(run_folders()[0])
    assert saved.progress.steps == (12 if fault == "huge reward" else 14)
    assert all(tensor.isfinite().all() for tensor in saved.state_dict().values())


def test_endless_episodes_train_and_evaluation_stops_at_a_stated_cap(capsys, monkeypatch):
    monkeypatch.setattr("lit_rl.evaluation.episodes.LOWEST_CAP", 30)
    assert logged(fit(tiny(env=ENDLESS)), "eval/length") == {24: 30}
    assert "cap of 30 steps. Set eval_max_steps" in capsys.readouterr().out
    assert logged(fit(tiny(env=ENDLESS, eval_max_steps=50)), "eval/length") == {24: 50}


@pytest.mark.parametrize("env", [OldStep, OldReset])
@pytest.mark.parametrize("limit", [None, 5])
def test_the_old_gym_api_is_refused_naming_shimmy(env, limit):
    with pytest.raises(UserError, match="shimmy"):
        tiny(env=env, max_episode_steps=limit)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "Pendulm-v1"}, "Did you mean Pendulum-v1"),
        ({"env": "LunarLander-v2"}, "Did you mean LunarLander-v3"),
        ({"env": "HalfCheetahBullet-v0"}, "Did you mean HalfCheetahBulletEnv-v0"),
        ({"env": "no_such_module:Drift-v0"}, "module 'no_such_module'"),
        ({"env": None}, "Name an environment"),
        ({"env": Drift()}, "env=lambda"),
        ({"env_kwargs": {"gravity": 1}}, "does not take these env_kwargs.*gravity"),
        ({"env_wrappers": ["gymnasium.wrappers.ClipActoin"]}, "Did you mean ClipAction"),
        ({"env_wrappers": ["gymnasium.wrappers.TimeLimit"]}, "max_episode_steps"),
    ],
)
def test_an_environment_that_cannot_be_made_is_refused_with_the_fix(arguments, message):
    with pytest.raises(UserError, match=message):
        tiny(**arguments)
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("Box2D", {"env": "BipedalWalker-v3"}, "box2d"),
        ("ale_py", {"env": "ALE/Unheard-v5"}, "atari"),
        ("imageio_ffmpeg", {"render": "gif"}, "video"),
        ("pygame", {"render": "human"}, "video"),
    ],
)
def test_a_missing_extra_is_named(module, arguments, extra, monkeypatch):
    for name in [name for name in sys.modules if name.startswith((module, "gymnasium.envs.box2d"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=rf"pip install '.\[{extra}\]'"):
        fit(tiny(**arguments))
    assert not Path("logs").exists()
