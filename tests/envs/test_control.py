"""Reaching the environments from a callback, evaluating elsewhere, and starting from weights."""

from pathlib import Path

import numpy as np
import optuna
import pytest
import torch
from lightning import Callback
from lightning.pytorch.callbacks import LambdaCallback

import lit_rl
from lit_rl import DDPG, MADDPG, PPO, SAC, BootstrappedDQN
from lit_rl.cli import main
from lit_rl.support.messages import UserError
from tests.families import REPRESENTATIVE, name_of
from tests.own_envs import Counter, Team, model_on
from tests.support import fit, last_checkpoint, logged, same_weights, seeded, trainer
from tests.tiny_envs import DRIFT, Drift
from tests.tiny_runs import fit_command, resume, run_folders, summary, tiny


class Raises(Callback):
    """Twice in mid-episode, by a call that must not be repeated more than once."""

    def on_train_batch_end(self, trainer, model, *_):
        if trainer.global_step in (12, 24):
            envs = model.train_envs
            if isinstance(model, MADDPG):
                envs.set_attr("bonus", [trainer.global_step, 0])
            else:
                envs.call("raise_pay", by=2)
                assert envs.get_attr("pay") == (1 + trainer.global_step / 6,) * 2


class PaysBonus(Team):
    bonus = 0

    def step(self, actions):
        obs, rewards, *rest = super().step(actions)
        return obs, {agent: reward + self.bonus for agent, reward in rewards.items()}, *rest


@pytest.mark.slow
@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("algorithm", REPRESENTATIVE, ids=name_of)
def test_a_curriculum_reaches_all_workers_and_resumes_exactly(algorithm, num_workers, capsys):
    def build():
        team = {"env": PaysBonus} if algorithm is MADDPG else {}
        return model_on(algorithm, num_envs=2, num_workers=num_workers, **team)

    straight, stopped = (fit(build(), callbacks=[Raises()], max_steps=n) for n in (-1, 24))
    resumed = fit(build(), last_checkpoint(stopped), callbacks=[Raises()])
    assert same_weights(resumed, straight) and "will differ" not in capsys.readouterr().out
    assert [*logged(resumed, "train/return").values()][-1] > 20
    assert logged(resumed, "eval/return")[48] == 5


@pytest.mark.parametrize("hook", ["on_fit_start", "on_train_start"])
def test_evaluation_keeps_what_was_set_also_after_a_resume(hook):
    sets = LambdaCallback(**{hook: lambda _, model: model.eval_envs.set_attr("pay", 3)})
    stopped = fit(model_on(SAC, eval_every=12), callbacks=[sets], max_steps=24)
    resumed = fit(model_on(SAC, eval_every=12), last_checkpoint(stopped))
    assert set(logged(resumed, "eval/return").values()) == {15}
    assert set(logged(resumed, "train/return").values()) == {5}
    sets = LambdaCallback(on_validation_start=lambda _, model: model.eval_envs.call("raise_pay", 1))
    assert trainer(callbacks=[sets]).validate(resumed, verbose=False)[0]["eval/return"] == 10


def test_mistakes_are_named_and_the_workers_live_on(capsys):
    def try_them(_, model):
        with pytest.raises(AttributeError, match="Did you mean raise_pay"):
            model.train_envs.call("raise_pai")
        with pytest.raises(UserError, match="got 3 for 2"):
            model.train_envs.set_attr("pay", [1, 2, 3])
        model.eval_envs.set_attr("pai", 1)

    model = model_on(SAC, num_workers=2)
    assert fit(model, callbacks=[LambdaCallback(on_train_start=try_them)]).is_finished
    assert "had no 'pai'" in capsys.readouterr().out
    with pytest.raises(UserError, match=r"only while Trainer\.fit runs"):
        model.train_envs.call("pay")


def test_setting_a_value_each_round_does_not_grow_the_checkpoint():
    sets = LambdaCallback(on_train_batch_end=lambda t, m, *_: m.train_envs.set_attr("pay", 1.0))
    model = fit(model_on(SAC, num_envs=1), callbacks=[sets])
    run = torch.load(last_checkpoint(model))["lit_rl"]["run"]
    assert len(run["experience"]["collector"]["envs"][0]["commands"]) == 1 + 4


@pytest.mark.parametrize("algorithm", REPRESENTATIVE, ids=name_of)
def test_evaluation_takes_its_own_arguments(algorithm):
    model = fit(model_on(algorithm, eval_env_kwargs={"pay": 2}))
    assert {*logged(model, "train/return").values()} == {5}
    assert logged(model, "eval/return") == {48: 10}


def test_eval_env_gets_the_arguments_that_it_takes_and_must_be_passed_again():
    model = fit(model_on(SAC, eval_env=lambda: Counter(pay=4)))
    assert logged(model, "eval/return") == {48: 20}
    with pytest.raises(UserError, match="eval_env=make_env"):
        trainer().validate(lit_rl.load(last_checkpoint(model), env=Counter))
    with pytest.raises(UserError, match=r"eval_env Drift has .* same spaces"):
        fit(model_on(SAC, eval_env=Drift))
    assert len(run_folders()) == 1


def test_the_same_from_the_command_line():
    wrapper = "{class_path: gymnasium.wrappers.ClipReward, init_args: {min_reward: 0}}"
    flags = ["--model.eval_env", DRIFT, "--model.eval_env_kwargs", "{push: 0}"]
    main(fit_command(*flags, "--model.train_wrappers", f"[{wrapper}]"))
    (first,) = run_folders()
    main(fit_command("--model.init_from", first / "checkpoints" / "best.ckpt", *flags))
    assert summary(run_folders()[1])["eval_return"] == summary(first)["eval_return"] < 0


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", REPRESENTATIVE, ids=name_of)
def test_init_from_starts_a_new_run_that_resumes_without_the_file(algorithm):
    first = fit(model_on(algorithm))
    start = Path("start.ckpt")
    start.write_bytes(last_checkpoint(first).read_bytes())
    files = {path: path.read_bytes() for path in first.run_dir.rglob("*") if path.is_file()}

    def build():
        model = model_on(algorithm, init_from=start, eval_env_kwargs={"pay": -1})
        assert same_weights(model, first) == start.exists()
        return model

    straight, stopped = fit(build()), fit(build(), max_steps=24)
    start.unlink()
    assert same_weights(fit(build(), last_checkpoint(stopped)), straight)
    assert (straight.progress.steps, straight.progress.best_eval_return) == (48, -5)
    assert all(path.read_bytes() == content for path, content in files.items())
    with pytest.raises(UserError, match=r"init_from: .* does not exist"):
        fit(build())


@pytest.mark.parametrize("algorithm", [DDPG, BootstrappedDQN], ids=name_of)
def test_init_from_has_no_random_warm_up(algorithm):
    actions = []

    class Noting(Counter):
        def step(self, action):
            actions.append((self.time, np.round(action, 1).item()))
            return super().step(action)

    quiet = {"noise_std": 0} if algorithm is DDPG else {"final_epsilon": 0, "num_heads": 1}
    settings = {**quiet, "learning_starts": 48, "normalize_obs": False, "eval_episodes": 0}
    settings["num_envs"] = 1
    first = fit(model_on(algorithm, Noting, **settings))
    assert len(set(actions)) > 6
    second = model_on(algorithm, Noting, **settings, init_from=last_checkpoint(first))
    actions.clear()
    fit(second)
    assert len(set(actions)) == 5


def test_init_from_other_shapes_is_refused():
    path = last_checkpoint(fit(tiny()))
    with pytest.raises(UserError, match=r"init_from: .* is \[8, 2\], and here it is \[9, 2\]"):
        tiny(init_from=path, hidden_sizes=[9])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "value", "keeps_replay"),
    [
        ("env_kwargs", "{push: 3}", False),
        ("max_episode_steps", 20, False),
        ("train_wrappers", "[gymnasium.wrappers.NormalizeReward]", False),
        ("eval_env_kwargs", "{push: 30}", True),
    ],
)
def test_a_resume_with_another_task_leaves_the_first_run_whole(flag, value, keeps_replay):
    main(fit_command())
    (first,) = run_folders()
    files = {path: path.read_bytes() for path in first.rglob("*") if path.is_file()}
    resume(first, f"--model.{flag}", value, "--model.total_steps", 40)
    assert all(path.read_bytes() == content for path, content in files.items())
    second = lit_rl.load(run_folders()[1] / "checkpoints" / "last.ckpt")
    assert second.progress.best_eval_return == pytest.approx(logged(second, "eval/return")[40])
    assert second.progress.updates == 16 + (16 if keeps_replay else 8)


def test_optuna_prunes_a_bad_trial():
    class Prune(Callback):
        def __init__(self, trial):
            self.trial = trial

        def on_validation_end(self, trainer, model):
            self.trial.report(trainer.callback_metrics["eval/return"].item(), trainer.global_step)
            if self.trial.should_prune():
                raise optuna.TrialPruned

    def objective(trial):
        kwargs = {"pay": trial.suggest_float("pay", -1, 1)}
        model = seeded(PPO, env=Counter, env_kwargs=kwargs, num_workers=1, **SHORT)
        return fit(model, callbacks=[Prune(trial)]).progress.best_eval_return

    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner(1))
    for pay in (0.5, -1, 1):
        study.enqueue_trial({"pay": pay})
    study.optimize(objective, n_trials=3)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED", "COMPLETE"]
    assert study.best_value == 5


SHORT = {"batch_size": 10, "epochs": 1, "total_steps": 30, "eval_every": 10}
