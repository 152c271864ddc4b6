"""A flag that a checkpoint would overrule is refused by name."""

import os
import shutil
from pathlib import Path

import pytest

import lit_rl
from lit_rl.cli import main
from lit_rl.support.messages import UserError
from tests.support import fit
from tests.tiny_runs import final_model, resume, run_folders, summary, tiny


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    return fit(tiny(), max_steps=12, default_root_dir=tmp_path_factory.mktemp("root")).run_dir


@pytest.fixture
def run(stopped):
    return shutil.copytree(stopped, Path("logs/Drift/SAC/version_0"))


@pytest.mark.parametrize(
    ("command", "flag", "value"),
    [
        ("fit", "seed_everything", 5),
        ("fit", "name", "other"),
        ("fit", "trainer.default_root_dir", "elsewhere"),
        ("fit", "weights_only", "false"),
        ("fit", "model.init_from", "other.ckpt"),
        ("validate", "name", "other"),
        ("validate", "trainer.default_root_dir", "elsewhere"),
        ("validate", "trainer.precision", "bf16-mixed"),
        ("test", "trainer.max_steps", 5),
    ],
)
def test_it_is_refused_and_the_run_is_left_alone(run, command, flag, value, capsys):
    files = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    with pytest.raises(SystemExit, match="1"):
        main([command, "--ckpt_path", f"{run}/checkpoints/last.ckpt", f"--{flag}={value}"])
    assert flag.removeprefix("model.") in capsys.readouterr().err
    assert files == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert os.listdir() == ["logs"]


def test_the_runs_own_values_may_be_repeated(run):
    resume(run, "--seed_everything", 0, "--name", "SAC", "--trainer.default_root_dir", "logs")
    assert summary(run)["finished"]


@pytest.mark.parametrize("start", [["best.ckpt"], ["last.ckpt", "--model.env_kwargs.push=0.1"]])
def test_a_fit_that_goes_on_in_a_new_folder_honours_them(run, start):
    flags = ["--seed_everything=5", "--name=other", "--trainer.default_root_dir=elsewhere"]
    main(["fit", "--ckpt_path", f"{run}/checkpoints/{start[0]}", *start[1:], *flags])
    (folder,) = run_folders("elsewhere")
    assert (folder.parent.name, final_model(folder).seed) == ("other", 5)


@pytest.mark.parametrize(("name", "value"), [("init_from", "a.ckpt"), ("initial_alpha", 0.2)])
def test_load_refuses_what_counts_only_when_a_run_begins(run, name, value):
    with pytest.raises(UserError, match=f"{name} counts only when a run begins"):
        lit_rl.load(run / "checkpoints" / "last.ckpt", **{name: value})
