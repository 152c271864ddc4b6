"""Using a trained policy: predict, validate and load."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import lit_rl
from lit_rl import SAC
from lit_rl.support.messages import UserError
from tests.support import fit, last_checkpoint, same_weights, trainer
from tests.tiny_envs import Bullseye, Drift
from tests.tiny_runs import tiny


class WiderSAC(SAC):
    def __init__(self, *, width=3, **kwargs):
        super().__init__(**kwargs)
        self.extra = torch.nn.Linear(width, 1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return fit(tiny(), default_root_dir=tmp_path_factory.mktemp("trained"))


def test_predict_is_deterministic_unless_asked_to_explore(trained):
    obs = np.float32([0.5, 0.1])
    action, state = trained.predict(obs)
    assert (type(action), action.shape, action.dtype, state) == (np.ndarray, (1,), "float32", None)
    assert action == trained.predict(obs.tolist())[0] != trained.predict(obs, None, None, False)[0]


def test_predict_shows_both_shapes_when_an_observation_does_not_fit(trained):
    with pytest.raises(UserError, match=r"\(3,\).*\(2,\)"):
        trained.predict(np.zeros(3))


def test_stable_baselines_scores_a_model_as_validate_does():
    model = tiny(env=Bullseye)
    theirs, _ = evaluate_policy(model, make_vec_env(Bullseye, n_envs=2), n_eval_episodes=4)
    (ours,) = trainer().validate(model, verbose=False)
    expected = {"eval/return": theirs, "eval/return_std": 0, "eval/length": 1, "eval/cut_share": 0}
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert theirs < 0


def test_a_policy_loads_and_acts_without_its_environment(trained, monkeypatch):
    monkeypatch.delitem(gym.registry, "Drift-v0")
    monkeypatch.setitem(sys.modules, "tests.tiny_envs", None)
    alone = Path("policy.ckpt")
    alone.write_bytes((trained.run_dir / "checkpoints" / "best.ckpt").read_bytes())
    obs, generator = np.float32([0.5, 0.1]), torch.get_rng_state()
    for loaded in (lit_rl.load(alone), SAC.load_from_checkpoint(str(alone))):
        assert loaded.predict(obs)[0] == trained.predict(obs)[0]
    assert torch.equal(generator, torch.get_rng_state())


def test_an_environment_given_as_a_function_must_be_given_again_to_evaluate():
    path = last_checkpoint(fit(tiny(env=Drift, max_episode_steps=3)))
    with pytest.raises(UserError, match="pass it again"):
        trainer().validate(lit_rl.load(path))
    with pytest.raises(UserError, match="same spaces"):
        trainer().validate(lit_rl.load(path, env=Bullseye))
    assert trainer().validate(lit_rl.load(path, env=Drift))[0]["eval/length"] == 3


def test_a_users_subclass_loads_with_its_own_arguments():
    model = fit(tiny(WiderSAC, width=5))
    loaded = lit_rl.load(last_checkpoint(model))
    assert type(loaded) is WiderSAC and same_weights(loaded, model)


def test_the_seed_fixes_the_whole_run(trained):
    assert same_weights(fit(tiny(seed=0)), trained)
    assert not same_weights(fit(tiny(seed=1)), trained)


def cut_short(path):
    Path("bad.ckpt").write_bytes(path.read_bytes()[:2000])


def of_a_newer_format(path):
    checkpoint = torch.load(path)
    checkpoint["lit_rl"]["format"] += 1
    torch.save(checkpoint, "bad.ckpt")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda _: None, "does not exist"),
        (lambda _: Path("bad.ckpt").mkdir(), "is a folder"),
        (lambda _: Path("bad.ckpt").touch(), "cut short"),
        (cut_short, "cut short"),
        (lambda _: Path("bad.ckpt").write_text("model: SAC"), "not a lit_rl checkpoint"),
        (lambda _: torch.save({"state_dict": {}}, "bad.ckpt"), "not a lit_rl checkpoint"),
        (lambda _: torch.save(Drift(), "bad.ckpt"), "not a lit_rl checkpoint"),
        (of_a_newer_format, "newer format"),
    ],
)
def test_a_bad_checkpoint_is_refused_saying_what_is_wrong(trained, make, message):
    make(last_checkpoint(trained))
    with pytest.raises(UserError, match=message):
        lit_rl.load("bad.ckpt")
    with pytest.raises(UserError, match=message):
        fit(tiny(), ckpt_path="bad.ckpt")
    assert not Path("logs").exists()
