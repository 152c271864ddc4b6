"""What a run prints for going on with it works when it is pasted."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import lit_rl
from lit_rl.cli import main
from lit_rl.storage.launch import command
from lit_rl.support.messages import UserError
from tests.support import fit, last_checkpoint, trainer
from tests.tiny_envs import Drift
from tests.tiny_runs import fit_command, run_folders, summary, tiny


def make_drift():
    return gym.wrappers.TimeLimit(Drift(), 7)


def unchanged(inner):
    return inner


UNTRUSTED = [f"{__name__}.unchanged"]  # a checkpoint may name a function only if it takes "env"


def printed(capsys):
    lines = capsys.readouterr().out.splitlines()
    return dict(line.split(" with: ", 1) for line in lines if " with: " in line)


def paste(line, **defined):
    if line.startswith("import "):
        return exec(line, defined)
    words = shlex.split(line)
    main(words[next(i for i, word in enumerate(words) if word in ("fit", "validate")) :])


def assert_all_work(model, capsys, in_python, **defined):
    """To evaluate, to resume and to extend."""
    lines = printed(capsys)
    assert [line.startswith("import ") for line in lines.values()] == [in_python] * 2, lines
    paste(lines["Evaluate"], **defined)
    assert "eval/return" in capsys.readouterr().out
    paste(lines["Resume"], **defined)
    assert summary(model.run_dir)["finished"]
    paste(lines["Resume"], **defined)
    paste(capsys.readouterr().out.partition("raise total_steps:\n")[2].splitlines()[0], **defined)
    assert summary(model.run_dir)["steps"] == 48


def test_a_function_as_env_gets_python_that_names_it(capsys):
    model = fit(tiny(env=make_drift, eval_episodes=0), max_steps=16)
    assert_all_work(model, capsys, in_python=True)


def test_lambdas_and_local_classes_are_passed_again(capsys):
    class Mine(lit_rl.SAC): ...

    class Shift(gym.Wrapper):
        def __init__(self, env, by):
            super().__init__(env)
            assert isinstance(by[0], np.ndarray) and isinstance(by, tuple)

    wrappers = [{"class_path": Shift, "init_args": {"by": (np.float32([np.inf]),)}}]
    model = fit(tiny(Mine, env=lambda: make_drift(), env_wrappers=wrappers), max_steps=12)
    assert_all_work(model, capsys, in_python=True, Mine=Mine, Shift=Shift, make_env=make_drift)


def test_an_id_that_the_script_registered_gets_python(capsys, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Mine-v0", gym.spec("Pendulum-v1").entry_point)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    fit(tiny(env="Mine-v0", max_episode_steps=5))
    assert printed(capsys)["Evaluate"].endswith("# in Python, where you have Mine-v0")
    fit(tiny(env="Pendulum-v1", max_episode_steps=5))
    assert "validate --ckpt_path" in printed(capsys)["Evaluate"]


def test_a_class_of_the_script_gets_python_and_a_later_process_is_told_how_to_pass_it(
    capsys, monkeypatch
):
    own = type("Own", (gym.Wrapper,), {"__module__": "__main__"})
    with monkeypatch.context() as patch:
        patch.setattr(sys.modules["__main__"], "Own", own, raising=False)
        model = fit(tiny(env_wrappers=[own]), max_steps=12)
        assert_all_work(model, capsys, in_python=True)
    with pytest.raises(UserError, match=r"script or notebook.*env_wrappers=\[Own\]"):
        trainer().validate(lit_rl.load(last_checkpoint(model)))
    assert trainer().validate(lit_rl.load(last_checkpoint(model), env_wrappers=[own]))


def test_odd_paths_and_what_a_checkpoint_may_not_name_are_in_the_command(capsys):
    model = tiny(env_wrappers=UNTRUSTED, train_wrappers=UNTRUSTED)
    fit(model, max_steps=12, default_root_dir="#it's: $a [b]")
    assert_all_work(model, capsys, in_python=False)


def test_a_refusal_keeps_the_flags_so_far_until_all_is_passed_again(capsys):
    main(fit_command(env_wrappers=UNTRUSTED, train_wrappers=UNTRUSTED))
    path = run_folders()[0] / "checkpoints" / "last.ckpt"
    line = command("fit", "--ckpt_path", str(path), "--model.total_steps", "30")
    for _ in range(2):
        with pytest.raises(SystemExit, match="1"):
            paste(line)
        line = capsys.readouterr().err.splitlines()[1]
    paste(line)
    assert summary(run_folders()[0])["steps"] == 30
    with pytest.raises(UserError) as refusal:
        trainer().validate(lit_rl.load(path))
    exec(str(refusal.value).splitlines()[1], defined := {})
    assert trainer().validate(defined["model"])


@pytest.mark.parametrize("is_installed", [True, False])
def test_the_program_is_found_without_the_path(is_installed, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.setenv("PYTHONPATH", str(Path(lit_rl.__file__).parents[1]))
    monkeypatch.setattr(sys, "argv", ["cli.py"])  # someone else's
    if not is_installed:
        monkeypatch.setattr(sysconfig, "get_path", lambda name: os.devnull)
    done = subprocess.run(command("--help"), shell=True, capture_output=True, text=True)
    assert "Commands (each has --help)" in done.stdout, done.stderr
