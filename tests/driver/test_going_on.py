"""What a resume or init_from makes of a task, a score or a setting that has changed."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback

import lit_rl
from lit_rl import PPO, SAC, BootstrappedDQN
from lit_rl.envs.diagnose.fingerprint import Fingerprint
from lit_rl.support.messages import UserError
from tests.families import FAMILIES
from tests.own_envs import Counter
from tests.support import fit, last_checkpoint, logged, same_weights, seeded, trainer
from tests.tiny_envs import Drift, Unrepeatable
from tests.tiny_runs import tiny


def files_of(model):
    return {path: path.read_bytes() for path in model.run_dir.rglob("*") if path.is_file()}


def limited(env, steps=6):
    return gym.wrappers.TimeLimit(env, steps)


class PaysAtTheEnd(Drift):
    prize = 1

    def step(self, action):
        obs, *_, info = super().step(action)
        return obs, self.prize * (self.time == 150), self.time == 150, False, info


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda: limited(Drift(push=0.3)), lambda: limited(Drift(push=0.31))),
        (lambda: limited(Drift(), 500), lambda: limited(Drift(), 600)),
        (PaysAtTheEnd, type("Edited", (PaysAtTheEnd,), {"prize": 2})),
    ],
    ids=["dynamics", "time limit", "last reward"],
)
def test_an_environment_that_plays_otherwise_goes_on_in_a_new_folder(first, second, capsys):
    run = fit(tiny(env=first, eval_max_steps=2))
    files, path = files_of(run), last_checkpoint(run)
    assert fit(lit_rl.load(path, env=second, total_steps=30), path).run_dir != run.run_dir
    assert files_of(run) == files and "no longer plays or pays" in capsys.readouterr().out
    same = fit(lit_rl.load(path, env=second, total_steps=30, check_task=False), path)
    assert same.run_dir == run.run_dir


def test_another_function_for_evaluation_gets_a_new_folder_with_the_same_replay():
    run = fit(tiny(env=Counter, eval_env=lambda: Counter(pay=9)))
    path = last_checkpoint(run)
    later = fit(lit_rl.load(path, env=Counter, eval_env=lambda: Counter(), total_steps=30), path)
    assert later.run_dir != run.run_dir
    assert (later.progress.best_eval_return, later.progress.updates) == (5, 22)


def test_an_environment_that_no_seed_repeats_is_not_taken_for_another():
    run = fit(tiny(env=Unrepeatable, max_episode_steps=5))
    path = last_checkpoint(run)
    assert fit(lit_rl.load(path, env=Unrepeatable, total_steps=30), path).run_dir == run.run_dir


def test_rounding_that_a_chaotic_simulator_blows_up_is_not_another_task():
    def played(start):
        values = [start]
        while len(values) < 200:
            values.append(3.9 * values[-1] * (1 - values[-1]))
        return Fingerprint(np.array(values)[:, None], None)

    assert np.abs(played(0.3).steps - played(0.3 + 1e-8).steps).max() > 0.5
    assert not played(0.3).differs_from(played(0.3 + 1e-8))
    assert played(0.3).differs_from(played(0.301))


def test_the_best_score_starts_anew_under_other_evaluation_settings(capsys):
    run = fit(tiny(env=Counter))
    path = last_checkpoint(run)
    later = fit(lit_rl.load(path, env=Counter, total_steps=30, eval_max_steps=2), path)
    assert (run.progress.best_eval_return, later.progress.best_eval_return) == (5, 2)
    assert lit_rl.load(path.with_name("best.ckpt")).progress.steps == 30
    assert "eval_max_steps changed" in capsys.readouterr().out


def test_the_best_score_starts_anew_when_a_callback_changes_evaluations_environment():
    def harden(trainer, model):
        model.eval_envs.set_attr("pay", 1.0 if trainer.global_step < 20 else 0.1)

    model = fit(
        tiny(env=Counter, eval_every=8), callbacks=LambdaCallback(on_validation_start=harden)
    )
    assert model.progress.best_eval_return == pytest.approx(0.5)


class Marathon(Counter):
    def step(self, action):
        self.time += 1
        return np.float32([0]), -1.0, self.time == 30, False, {}


def test_the_cap_rises_above_trainings_episodes_and_a_cut_score_does_not_stay_best(monkeypatch):
    monkeypatch.setattr("lit_rl.evaluation.episodes.LOWEST_CAP", 10)
    model = fit(tiny(env=Marathon, total_steps=40, eval_every=20))
    assert logged(model, "eval/cut_share") == {0: 1, 20: 1, 40: 0}
    assert model.progress.best_eval_return == -30
    best = lit_rl.load(model.run_dir / "checkpoints" / "best.ckpt", env=Marathon)
    assert trainer().validate(best, verbose=False)[0]["eval/return"] == -30


def test_a_rate_that_fell_to_zero_falls_over_the_raised_budget():
    first = fit(tiny(lr_decay=True))
    longer = fit(tiny(lr_decay=True, total_steps=100), last_checkpoint(first), max_steps=26)
    assert longer.trainer.optimizers[1].param_groups[0]["lr"] == pytest.approx(0.75 * 3e-4)


def test_replay_files_that_were_deleted_are_written_again():
    def delete(trainer, model, *_):
        if trainer.global_step == 17:
            shutil.rmtree(model.run_dir / "checkpoints" / "replay")

    stopped = fit(
        tiny(checkpoint_every=8), max_steps=20, callbacks=LambdaCallback(on_train_batch_end=delete)
    )
    assert same_weights(fit(tiny(), last_checkpoint(stopped)), fit(tiny()))


@pytest.mark.parametrize(
    ("algorithm", "name", "value_of"),
    [
        (PPO, "initial_std", lambda model: model.actor.log_std.exp().item()),
        (SAC, "initial_alpha", lambda model: model.alpha().item()),
    ],
)
def test_a_starting_value_counts_with_init_from_and_is_refused_on_a_resume(
    algorithm, name, value_of
):
    def build(**more):
        return seeded(algorithm, **{**FAMILIES[algorithm], "env": "Pendulum-v1", **more})

    first = fit(build(**{name: 0.05}))
    path = last_checkpoint(first)
    assert value_of(build(init_from=path, **{name: 0.3})) == pytest.approx(0.3)
    assert value_of(build(init_from=path, **{name: 0.05})) == value_of(first) != 0.05
    assert value_of(build(init_from=path)) == value_of(first)
    with pytest.raises(UserError, match=f"{name} counts only when a run begins"):
        fit(build(**{name: 0.3}, total_steps=99), path)


def test_settings_that_init_from_cannot_honour_are_refused():
    path = last_checkpoint(fit(seeded(BootstrappedDQN, **FAMILIES[BootstrappedDQN])))
    for name, value in {"exploration_fraction": 0.5, "activation": "tanh"}.items():
        with pytest.raises(UserError, match=name):
            BootstrappedDQN(**FAMILIES[BootstrappedDQN], init_from=path, **{name: value})
    with pytest.raises(UserError, match="learned with activation relu"):
        lit_rl.load(path, activation="tanh")


def test_a_checkpoint_holds_only_the_transitions_that_wait_in_a_backlog():
    settings = {**FAMILIES[BootstrappedDQN], "max_episode_steps": None, "num_envs": 1}
    model = fit(
        seeded(BootstrappedDQN, **settings | {"env": lambda: gym.make_vec("CartPole-v1", 2)})
    )
    backlog = torch.load(last_checkpoint(model))["lit_rl"]["run"]["experience"]["collector"][
        "backlog"
    ]
    ((counts,), (observations,)) = backlog["counts"].values(), backlog["waiting"][0].values()
    assert len(observations) == counts.sum() < 8
