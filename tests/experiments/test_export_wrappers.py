"""What an export holds of the wrappers, and what it is given again."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import wrappers

import lit_rl
from lit_rl.cli import main
from lit_rl.experiments.export import module
from tests.experiments.test_export import refusal, saved
from tests.support import fit, last_checkpoint
from tests.tiny_envs import Drift
from tests.tiny_runs import tiny

OFFSET = 500


class Far(gym.ObservationWrapper):
    def observation(self, observation):
        return observation + OFFSET


class Clipping(wrappers.NormalizeObservation):
    def observation(self, observation):
        return super().observation(observation).clip(-1, 1)


def from_a_factory():
    env = wrappers.NormalizeObservation(Far(wrappers.TimeLimit(Drift(), 7)), epsilon=0.5)
    return wrappers.NormalizeReward(env)


def as_a_vector():
    envs = gym.vector.SyncVectorEnv([lambda: Far(wrappers.TimeLimit(Drift(), 7))] * 2)
    return wrappers.vector.NormalizeObservation(envs, epsilon=0.5)


LISTED = [Far, {"class_path": wrappers.NormalizeObservation, "init_args": {"epsilon": 0.5}}]


@pytest.mark.parametrize(
    "task",
    [
        pytest.param({"env": from_a_factory}, id="factory"),
        pytest.param(
            {"env_wrappers": LISTED, "eval_episodes": 0}, id="not recorded", marks=pytest.mark.slow
        ),
        pytest.param({"env_wrappers": LISTED}, id="listed", marks=pytest.mark.slow),
        pytest.param({"env": as_a_vector}, id="vector", marks=pytest.mark.slow),
    ],
)
def test_the_file_takes_observations_as_they_enter_the_normaliser(task, capsys):
    model = fit(tiny(**task))
    main(["export", "--ckpt_path", str(last_checkpoint(model)), "--out", "policy.onnx"])
    assert "holds NormalizeObservation's statistics" in capsys.readouterr().out
    raw = np.float32(OFFSET + np.random.default_rng(0).normal(size=(8, 2)))
    (seen,) = model.environments.statistics()
    expected, _ = model.predict(np.float32((raw - seen["mean"]) / np.sqrt(seen["var"] + 0.5)))
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": raw})
    np.testing.assert_allclose(actions, expected, atol=1e-5)
    assert np.abs(model.predict(raw)[0] - expected).max() > 0.1


def test_the_check_fails_if_the_file_does_not_normalise(monkeypatch, capsys):
    monkeypatch.setattr(module, "_normalized", lambda _, value: value)
    path = last_checkpoint(fit(tiny(env_wrappers=LISTED)))
    assert "disagrees with predict" in refusal(capsys, path)


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ({"env_wrappers": [wrappers.NormalizeObservation, Far]}, "Far lies outside"),
        ({"env_wrappers": [Clipping]}, "Clipping has its own formula"),
        ({"env_wrappers": [wrappers.NormalizeObservation] * 2}, "2 such wrappers"),
        ({"env": from_a_factory, "eval_episodes": 0}, "does not say where"),
    ],
)
def test_statistics_that_the_file_could_not_repeat_are_refused(task, reason, capsys):
    assert reason in refusal(capsys, last_checkpoint(fit(tiny(**task))))
    assert not Path("policy.onnx").exists()


@pytest.mark.parametrize("name", ["policy.pt", "policy"])
def test_a_name_of_another_kind_gets_no_onnx(name, capsys):
    assert "Name it policy.onnx" in refusal(capsys, saved(lit_rl.DDPG), name)
    assert not Path(name).exists()


class Mine(lit_rl.SAC):
    def __init__(self, flavour: str = "plain", **kwargs):
        super().__init__(**kwargs)


class Front(torch.nn.Linear):
    def __init__(self, width):
        super().__init__(2, width)


def test_a_notebooks_classes_are_given_again_and_wrappers_are_said_to_be_left_out(capsys):
    encoder = {"class_path": Front, "init_args": {"width": 3}}
    checkpoint = torch.load(last_checkpoint(fit(tiny(Mine, encoder=encoder, env_wrappers=[Far]))))
    checkpoint["lit_rl"]["class_path"] = "__main__.Mine"
    checkpoint["hyper_parameters"]["encoder"]["class_path"] = "__main__.Front"
    torch.save(checkpoint, "notebook.ckpt")
    words = ["export", "--ckpt_path", "notebook.ckpt", "--out", "policy.onnx"]
    for flag, name in (("--model", "Mine"), ("--model.encoder.class_path", "Front")):
        with pytest.raises(SystemExit, match="1"):
            main(words)
        assert f"{flag} module.{name}" in capsys.readouterr().err
        words += [flag, f"{__name__}.{name}"]
    main(["validate", *words[1:3], *words[5:]])
    main(words)
    assert f"observations after env_wrappers ({__name__}.Far)" in capsys.readouterr().out
