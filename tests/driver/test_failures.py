"""An environment's error loses nothing that was learned, and is no trap."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from lightning.pytorch.callbacks import LambdaCallback

from lit_rl import PPO, SAC
from lit_rl.envs.batch.hosts import WorkerError
from lit_rl.support.messages import UserError
from tests.support import fit, last_checkpoint, logged, same_weights, seeded
from tests.tiny_envs import Drift
from tests.tiny_runs import final_model, summary

BROKEN = Path("broken")
COMMON = {"total_steps": 96, "num_envs": 2, "hidden_sizes": [4], "normalize_obs": True}
COMMON |= {"lr_decay": 0.5, "max_episode_steps": 7, "eval_max_steps": 2}
SETTINGS = {
    SAC: {
        **COMMON,
        "learning_starts": 6,
        "batch_size": 4,
        "train_freq": 3,
        "noise_correlation": 0.5,
    },
    PPO: {**COMMON, "batch_size": 12, "epochs": 1},
}


class Fragile(Drift):
    """While the file is there, it fails in the episodes that start far to the left."""

    def __init__(self, where="step"):
        super().__init__()
        self.where = where

    def reset(self, **kwargs):
        result = super().reset(**kwargs)
        self.is_doomed = self.position < -0.6
        self.fail_if(self.where == "reset")
        return result

    def step(self, action):
        obs, *rest = super().step(action)
        self.fail_if(self.where == "step" and self.time == 5)
        if self.where == "nan" and self.time == 5 and self.is_doomed and BROKEN.exists():
            obs[0] = np.nan
        return obs, *rest

    def fail_if(self, is_due):
        if is_due and self.is_doomed and BROKEN.exists():
            raise ZeroDivisionError("the solver diverged")


def fails(model):
    with pytest.raises((ZeroDivisionError, WorkerError, UserError), match=r"solver diverged|NaN"):
        fit(model, callbacks=LambdaCallback(on_train_start=lambda *_: BROKEN.touch()))
    return model


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("algorithm", [SAC, PPO])
def test_the_run_is_saved_at_the_error_and_resumes_exactly_if_that_passes(algorithm, num_workers):
    def build():
        return seeded(algorithm, env=Fragile, num_workers=num_workers, **SETTINGS[algorithm])

    straight = fit(build())
    failed = fails(build())
    saved = final_model(failed.run_dir)
    assert 0 < saved.progress.updates == failed.progress.updates
    assert same_weights(saved.actor, failed.actor)
    BROKEN.unlink()
    assert same_weights(fit(build(), last_checkpoint(failed)), straight)


def vector(where):
    members = [lambda: gym.wrappers.TimeLimit(Fragile(where), 7)] * 2
    return gym.wrappers.vector.NormalizeObservation(VectorWrapper(SyncVectorEnv(members)))


@pytest.mark.parametrize("where", ["step", "reset", "nan"])
@pytest.mark.parametrize(("algorithm", "env"), [(SAC, Fragile), (PPO, Fragile), (SAC, vector)])
def test_an_error_that_recurs_cuts_its_episode_and_the_run_gets_to_its_end(
    algorithm, env, where, capsys
):
    settings = {**SETTINGS[algorithm], "env_kwargs": {"where": where}, "eval_episodes": 0}
    settings |= {"max_episode_steps": None} if env is vector else {}
    model, attempts = fails(seeded(algorithm, env=env, **settings)), 0
    folder = model.run_dir
    while not summary(folder)["finished"]:
        assert (attempts := attempts + 1) < 8
        try:
            fit(seeded(algorithm, env=env, **settings), last_checkpoint(model))
        except (ZeroDivisionError, UserError) as error:
            assert "solver diverged" in str(error) or "NaN or infinite observation" in str(error)
    said = "closed as truncated" if env is vector else "The episode is cut there"
    assert said in capsys.readouterr().out


def test_an_error_in_evaluation_saves_the_run_and_is_left_out_if_it_recurs(capsys):
    class Breaking(SAC):
        def evaluation_policy(self, obs, memory):
            if self.progress.steps == 48:
                raise ZeroDivisionError("the solver diverged")
            return super().evaluation_policy(obs, memory)

    def build():
        return seeded(Breaking, env=Drift, eval_every=48, **SETTINGS[SAC])

    failed = fails(build())
    assert summary(failed.run_dir)["steps"] == 48
    resumed = fit(build(), last_checkpoint(failed))
    assert "fails again" in capsys.readouterr().out
    assert list(logged(resumed, "eval/return")) == [0, 96]
