import os
import re
import signal
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import optuna
import pytest
import yaml

from lit_rl.algorithms.ppo.settings import PPOSettings
from lit_rl.cli import main
from lit_rl.experiments.report.runs import find_runs
from lit_rl.experiments.tune.findings import best_config, describe
from lit_rl.experiments.tune.plan import Plan
from lit_rl.experiments.tune.search import Finalist, Search
from lit_rl.experiments.tune.space import parse_space, whole_space
from lit_rl.experiments.tune.trials import TrialRun
from lit_rl.settings.declaration import Between, declared_in
from tests.tiny_envs import Bullseye
from tests.tiny_runs import main_in_child, run_folders, summary

KNOWN = declared_in(PPOSettings)
TASK = "--model PPO --model.env tests.experiments.test_tune:Bullseye-v0 --trainer.accelerator cpu"
SMALL = "--model.total_steps 320 --model.batch_size 32 --model.hidden_sizes [8] --model.epochs 2"
SMALL += " --model.eval_episodes 1 --model.compile false --model.lr 1e-7"
COMMAND = f"tune {TASK} {SMALL} --trials 4 --jobs 2 --space model.lr=3e-3:2e-2 --out best.yaml"
gym.register("Bullseye-v0", Bullseye)


def test_the_space_holds_the_start_and_leaves_out_what_was_set():
    start = {name: one.default for name, one in KNOWN.items()} | {"lr": 0.1, "gamma": 0.5}
    space = whole_space(KNOWN, start, {"batch_size"}, parse_space(["model.epochs=2:8"], KNOWN))
    assert space["lr"] == Between(1e-4, 0.1) and 0.5 in space["gamma"]
    assert space["epochs"] == Between(2, 8) and "batch_size" not in space


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Say how long"),
        ("--minutes 0", "above 0"),
        ("--trials 2 --space lr=1:0.1", "a rising range"),
        ("--trials 2 --space lr=a:b", "a rising range"),
        ("--trials 2 --space lrr=1:2", "no argument 'lrr'. Try lr"),
        ("--trials 2 --space gamma=0.5:2", "gamma"),
        ("--trials 2 --space eval_every=1:2", "not a number that changes learning"),
        ("--trials 2 --ckpt_path last", "every trial is a new run"),
        ("--trials 2 --out mine.yaml", "tune did not write it"),
    ],
)
def test_a_bad_request_is_refused_before_any_trial(flags, message, capsys):
    Path("mine.yaml").write_text("model: SAC")
    with pytest.raises(SystemExit):
        main(f"tune {TASK} --out best.yaml {flags}".split())
    assert message in capsys.readouterr().err and not Path("logs").exists()
    assert Path("mine.yaml").read_text() == "model: SAC"


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([1, 2, 3], "No trial beat the starting point"),
        ([2, 3, 4], "may be chance"),
        ([4, 5, 6], "beats the starting point on every seed"),
        ([9, 9, -float("inf")], "No trial beat the starting point"),
    ],
)
def test_the_verdict_follows_the_fresh_seeds(scores, verdict):
    finalists = [Finalist(0, {}, [1, 2, 3]), Finalist(5, {"lr": 0.1}, scores)]
    assert verdict in "\n".join(describe(finalists, optuna.create_study()))


@pytest.mark.parametrize(
    ("seconds", "jobs", "finalists", "in_all"),
    [(600, 2, 3, 600), (400, 1, 2, 400), (120, 1, 1, 200), (float("inf"), 1, 3, float("inf"))],
)
def test_fewer_finalists_keep_a_search_within_its_time(seconds, jobs, finalists, in_all):
    plan = Plan(seconds, 20, jobs)
    assert (plan.finalists, plan.in_all) == (finalists, pytest.approx(in_all, rel=0.01))


def start_with(**arguments):
    return SimpleNamespace(config={"model": {"init_args": arguments}}, defaults={})


def test_a_trial_is_not_scored_on_evaluations_before_it_learns():
    Path("metrics.csv").write_text("step,eval/return\n0,-9\n30,-9\n40,-9\n50,-1\n")
    start = start_with(monitor="eval/return", eval_every=10, learning_starts=40)
    assert TrialRun(start, 0, Path()).score() == -1


def test_the_best_config_keeps_the_users_budget():
    written = best_config(start_with(total_steps=900, lr=1), Finalist(3, {"lr": 2}))
    assert yaml.safe_load(written)["model"]["init_args"] == {"total_steps": 900, "lr": 2}


def test_trials_that_would_never_learn_are_refused():
    command = f"tune {TASK} --model.total_steps 20 --model.eval_episodes 1 --trials 2 --out x.yaml"
    status, said = main_in_child(command.replace("PPO", "SAC").split(), lambda: None)
    assert status == 1 and "before its first update" in said and not Path("x.yaml").exists()


def kill_after_two_trials():
    tell = Search._tell

    def dying(search, *arguments):
        tell(search, *arguments)
        if len(search.study.get_trials(states=[optuna.trial.TrialState.COMPLETE])) == 2:
            os.killpg(0, signal.SIGKILL)

    Search._tell = dying


@pytest.mark.slow
def test_a_killed_search_goes_on_and_writes_a_config_that_beats_the_start():
    status, first = main_in_child(COMMAND.split(), kill_after_two_trials)
    assert status == -signal.SIGKILL and not Path("best.yaml").exists()
    status, second = main_in_child(COMMAND.split(), lambda: None)
    assert status == 0, second
    assert sorted(re.findall(r"^Trial (\d) scores", first + second, re.M)) == [*"0123"]
    assert "beats the starting point on every seed" in second
    assert yaml.safe_load(Path("best.yaml").read_text())["model"]["init_args"]["lr"] >= 3e-3
    main(["fit", "--config", "best.yaml"])
    assert len(find_runs([Path("logs")])) == 1  # a report leaves the trials out
    assert summary(run_folders()[0])["eval_return"] > -0.7  # the untrained policy scores -1.025
