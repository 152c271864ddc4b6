"""SLURM, against a stand-in scontrol; other signals; and environments that hang."""

import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
from lightning import Callback
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.utilities import rank_zero_only

from lit_rl.cli import main
from tests.support import fit, same_weights, seeded
from tests.tiny_envs import Drift
from tests.tiny_runs import (
    TINY,
    final_model,
    fit_command,
    main_in_child,
    metric_rows,
    run_folders,
    summary,
    tiny,
)

ROOT = Path(__file__).parents[2]


@pytest.fixture
def job(monkeypatch):
    """Puts this process in a job. What scontrol is asked goes to a file."""
    script = Path("scontrol")
    script.write_text('#!/bin/sh\necho "$@" >> asked\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")

    def enter(number, **more):
        usual = {
            "JOB_ID": number,
            "NTASKS": 1,
            "JOB_NAME": "train",
            "PROCID": 0,
            "RESTART_COUNT": 0,
        }
        for name, value in {**usual, **more}.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))

    return enter


class Signals(Callback):
    def __init__(self, *numbers):
        self.numbers = numbers

    def on_train_batch_end(self, trainer, *_):
        for number in self.numbers if trainer.global_step == 13 else ():
            signal.raise_signal(number)


def status_of(model, *numbers, **settings):
    with pytest.raises(SystemExit) as exit:
        fit(model, callbacks=[Signals(*numbers)], **settings)
    return exit.value.code


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGUSR1])
def test_other_signals_save_too(number, monkeypatch):
    monkeypatch.setattr("lit_rl.driver.interrupts._leave_terminal", bool)
    before = signal.signal(number, signal.SIG_DFL)
    try:
        assert status_of(tiny(), number) == 128 + number
        assert (
            summary(run_folders()[0])["steps"] == 13 and signal.getsignal(number) == signal.SIG_DFL
        )
    finally:
        signal.signal(number, before)


def test_a_second_ctrl_c_exits_with_130():
    assert status_of(tiny(), signal.SIGINT, signal.SIGINT) == 130
    assert summary(run_folders()[0])["steps"] == 0


def test_a_requeued_job_resumes_its_own_run_and_no_other_job_does(job):
    straight = fit(tiny(), default_root_dir="straight")
    job(1)
    status_of(tiny(), signal.SIGUSR1)
    assert Path("asked").read_text() == "requeue 1\n" and not list(Path().rglob("hpc*"))
    Path("hpc_ckpt_1.ckpt").write_bytes(b"as Lightning would have left it")
    job(2)
    assert fit(tiny()).run_dir == run_folders()[1]
    job(1, RESTART_COUNT=1)
    assert fit(tiny(gamma=0.5)).run_dir == run_folders()[2]
    resumed = fit(tiny())
    assert resumed.run_dir == run_folders()[0] and same_weights(resumed, straight)
    assert fit(tiny()).run_dir == run_folders()[3]


def test_a_job_that_was_killed_goes_on_from_its_last_save_when_it_restarts(job):
    job(1)
    fit(tiny(), max_steps=12)
    job(1, RESTART_COUNT=1)
    assert fit(tiny()).is_finished and len(run_folders()) == 1


def test_the_plugins_settings_count_and_an_array_task_requeues_itself(job):
    job(9, ARRAY_JOB_ID=7, ARRAY_TASK_ID=2)
    status_of(tiny(), signal.SIGUSR1, plugins=SLURMEnvironment(auto_requeue=False))
    assert not Path("asked").exists()
    status_of(
        tiny(gamma=0.5), signal.SIGUSR2, plugins=SLURMEnvironment(requeue_signal=signal.SIGUSR2)
    )
    assert Path("asked").read_text() == "requeue 7_2\n"


def test_any_task_asks_for_the_requeue_since_the_first_may_have_finished(job):
    job(1, NTASKS=2, PROCID=1)
    status_of(tiny(), signal.SIGUSR1, plugins=LightningEnvironment())
    assert Path("asked").read_text() == "requeue 1\n"


def test_each_task_of_srun_is_a_run_with_its_own_records(job, monkeypatch):
    for restarts, limit in enumerate([12, -1]):
        for task in (0, 1):
            job(1, NTASKS=2, PROCID=task, RESTART_COUNT=restarts)
            monkeypatch.setattr(rank_zero_only, "rank", task)  # as Lightning sets it on import
            main(fit_command("--trainer.max_steps", limit))
    assert [metric_rows(folder)[-1]["step"] for folder in run_folders()] == ["24", "24"]


@pytest.mark.slow
def test_the_manuals_batch_script_requeues_and_resumes(job):
    (script,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.S)
    tiny_run = " ".join(f"--model.{name}={value}" for name, value in TINY.items() if name != "env")
    script = script.replace("python cli.py", f"{sys.executable} {ROOT / 'cli.py'}")
    script = f"{script.strip()} {tiny_run} --trainer.accelerator=cpu --model.total_steps=$STEPS"
    job(5, ARRAY_JOB_ID=4, ARRAY_TASK_ID=1)
    with subprocess.Popen(
        ["bash", "-c", script], env={**os.environ, "STEPS": "1000000"}
    ) as process:
        try:
            deadline = time.monotonic() + 120
            while not list(Path().rglob("last.ckpt")):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            process.send_signal(signal.SIGUSR1)  # to the script, as --signal=B: does
            assert process.wait(60) == 128 + signal.SIGUSR1
        finally:
            process.kill()
    assert Path("asked").read_text() == "requeue 4_1\n"
    job(5, RESTART_COUNT=1)
    steps = summary(run_folders()[0])["steps"] + 10
    subprocess.run(["bash", "-c", script], env={**os.environ, "STEPS": str(steps)}, timeout=120)
    assert [summary(folder)["steps"] for folder in run_folders()] == [steps]


class Hangs(Drift):
    """At its 40th step, after starting a process of its own."""

    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 40:
            Path("pids").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '100']).pid}")
            time.sleep(100)
        return super().step(action)


gym.register("Hangs-v0", Hangs, max_episode_steps=5)


def signal_once_warned():
    from lit_rl.driver import interrupts
    from lit_rl.envs.batch import watchdog

    interrupts.GRACE_SECONDS, say = 0.5, watchdog.say

    def said(*args, **kwargs):
        say(*args, **kwargs)
        if Path("pids").exists():
            os.kill(os.getpid(), signal.SIGTERM)

    watchdog.say = said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, r"(?s)Environment 0 has not answered.*time\.sleep\(100\)"),
        ({"num_workers": 1}, "Environment 0 has not answered.* in worker 0"),
        ({"eval_every": 90, "eval_episodes": 9}, "Evaluation's environment has not answered"),
    ],
)
def test_a_hang_is_reported_and_a_signal_ends_it(settings, words):
    settings = {"env": "Hangs-v0", "env_timeout": 0.4, "total_steps": 90, **settings}
    status, output = main_in_child(fit_command(**settings), signal_once_warned)
    pids = [int(pid) for pid in Path("pids").read_text().split()]
    left = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
    left = [one for one in psutil.wait_procs(left, 5)[1] if one.status() != psutil.STATUS_ZOMBIE]
    for process in left:
        process.kill()
    assert status == 143 and re.search(words, output) and not left


@pytest.mark.slow
def test_spawned_workers_give_the_same_weights_and_know_what_was_registered(monkeypatch):
    from lit_rl import PPO

    gym.register("RegisteredLate-v0", lambda: Drift(), max_episode_steps=5)
    settings = {"env": "RegisteredLate-v0", "total_steps": 32, "batch_size": 16, "num_envs": 2}
    alone = fit(seeded(PPO, **settings))
    spawn = multiprocessing.get_context("spawn")
    monkeypatch.setattr("lit_rl.envs.batch.hosts.process_context", lambda: spawn)
    assert same_weights(fit(seeded(PPO, **settings, num_workers=1)), alone)
    assert same_weights(final_model(run_folders()[1]), alone)
