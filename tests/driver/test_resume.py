"""What a resume brings back, and what it does with overrides and incomplete runs."""

import collections
import shutil
from pathlib import Path

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback

import lit_rl
from lit_rl import SAC
from lit_rl.cli import main
from lit_rl.storage.checkpoints import FORMAT_VERSION
from lit_rl.support.messages import UserError
from tests.support import assert_resumes_exactly, fit, last_checkpoint, logged, same_weights
from tests.tiny_envs import FAULTY, Curriculum, Unrepeatable
from tests.tiny_runs import (
    TINY,
    final_model,
    fit_command,
    main_in_child,
    resume,
    run_folders,
    summary,
    tiny,
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("original")
    main(fit_command("--trainer.default_root_dir", root))
    return run_folders(root)[0]


@pytest.fixture
def finished(original):
    """A copy of a finished run of 24 steps."""
    return shutil.copytree(original, Path("copied é"))


@pytest.mark.parametrize("env", ["HalfCheetahBulletEnv-v0", "BipedalWalker-v3"])
def test_simulators_that_cannot_be_pickled_resume_in_mid_episode(env, capsys):
    settings = {"env": env, "max_episode_steps": 30, "total_steps": 120, "eval_max_steps": 2}
    assert_resumes_exactly(SAC, 115, **{**TINY, **settings, "learning_starts": 108})
    assert "did not repeat" not in capsys.readouterr().out


def test_state_that_outlives_a_reset_comes_back_through_the_environments_state_dict():
    assert_resumes_exactly(SAC, 17, **{**TINY, "env": Curriculum, "max_episode_steps": 5})


def test_an_environment_state_that_could_not_be_loaded_again_is_refused():
    class Hoarder(Curriculum):
        def state_dict(self):
            return {**super().state_dict(), "history": collections.deque()}

    with pytest.raises(UserError, match="deque"):
        fit(tiny(env=Hoarder, max_episode_steps=5))


def test_an_episode_that_cannot_be_repeated_is_truncated_and_nothing_stored_is_lost(capsys):
    replays = []
    keep = LambdaCallback(
        on_train_end=lambda _, m: replays.append(m.run_driver.run.experience.replay)
    )
    settings = {"env": Unrepeatable, "max_episode_steps": 100, "num_envs": 2}
    stopped = fit(tiny(**settings), max_steps=12, callbacks=[keep])
    fit(tiny(**settings), ckpt_path=last_checkpoint(stopped), callbacks=[keep])
    assert capsys.readouterr().out.count("could not be brought back") == 1
    earlier, later = replays
    assert later.count == 24 and (later.reward[:12] == earlier.reward[:12]).all()
    assert later.done.nonzero()[0].tolist() == [10, 11] and not later.terminated.any()


def test_the_number_of_workers_may_change_on_resume():
    stopped = fit(tiny(num_envs=3, num_workers=2), max_steps=15)
    resumed = fit(tiny(num_envs=3), ckpt_path=last_checkpoint(stopped))
    assert same_weights(resumed, fit(tiny(num_envs=3)))


def test_a_run_whose_environment_raised_can_be_resumed(original, capsys):
    faulty = {"env": FAULTY, "env_kwargs": {"fault": "raise", "at": 20}, "checkpoint_every": 12}
    with pytest.raises(ZeroDivisionError, match="the simulator broke"):
        main(fit_command(**faulty))
    assert "Resume with" in capsys.readouterr().out
    (folder,) = run_folders()
    resume(folder)  # the new instance does not get as far as its 20th step
    assert same_weights(final_model(folder), final_model(original))


def test_a_finished_run_says_how_to_extend_it_and_stays_as_it_is(finished, capsys):
    files = {path: path.read_bytes() for path in finished.rglob("*") if path.is_file()}
    resume(finished)
    output = capsys.readouterr().out
    assert "finished" in output and "--model.total_steps 48" in output
    assert files == {path: path.read_bytes() for path in finished.rglob("*") if path.is_file()}


def test_a_copied_run_extends_where_it_is_as_if_its_budget_had_always_been_larger(
    finished, original
):
    resume(finished, "--model.total_steps", 60)
    assert (summary(finished)["steps"], summary(original)["steps"]) == (60, 24)
    assert not run_folders()
    assert same_weights(final_model(finished), fit(tiny(total_steps=60)))


def test_extending_a_run_rewinds_no_schedule():
    first = fit(tiny(lr_decay=0.9))
    longer = fit(tiny(lr_decay=0.9, total_steps=48), last_checkpoint(first), max_steps=26)
    assert longer.trainer.optimizers[1].param_groups[0]["lr"] == pytest.approx(3e-5)


def test_a_new_learning_rate_takes_effect_on_resume(finished, original):
    resume(finished, "--model.total_steps", 30, "--model.actor_lr", "1e-30")
    before, after = final_model(original), final_model(finished)
    assert same_weights(before.actor, after.actor)
    assert not same_weights(before.critics, after.critics)
    assert after.hparams.actor_lr == 1e-30


@pytest.mark.parametrize(
    ("name", "value"),
    [("hidden_sizes", "[9]"), ("env", "Pendulum-v1"), ("num_envs", 2), ("normalize_obs", "true")],
)
def test_an_override_that_changes_shapes_is_refused_by_name(finished, name, value, capsys):
    with pytest.raises(SystemExit, match="1"):
        resume(finished, "--model.total_steps", 30, f"--model.{name}", value)
    assert f"Changed: {name} (saved as" in capsys.readouterr().err
    assert summary(finished)["steps"] == 24 and not run_folders()


@pytest.mark.parametrize("name", ["best.ckpt", "last.ckpt"])
def test_a_checkpoint_without_its_replay_refills_it_in_a_new_folder(finished, name, capsys):
    shutil.rmtree(finished / "checkpoints" / "replay")
    path = finished / "checkpoints" / name
    start = lit_rl.load(path).progress
    main(
        [
            "fit",
            "--ckpt_path",
            str(path),
            "--model.total_steps=40",
            "--trainer.default_root_dir=new",
        ]
    )
    assert "refills the replay" in capsys.readouterr().out
    (folder,) = run_folders("new")
    assert summary(folder)["updates"] == start.updates + 40 - start.steps - TINY["learning_starts"]
    assert summary(finished)["steps"] == 24


def test_a_damaged_replay_is_named(finished, capsys):
    (segment,) = (finished / "checkpoints" / "replay").iterdir()
    segment.write_bytes(segment.read_bytes()[:100])
    with pytest.raises(SystemExit, match="1"):
        resume(finished, "--model.total_steps", 30)
    assert segment.name in capsys.readouterr().err


def test_a_second_process_cannot_resume_a_folder_that_is_in_use():
    results = []

    def intrude(_, model):
        results.append(main_in_child(["fit", f"--ckpt_path={last_checkpoint(model)}"], int))

    model = fit(tiny(), callbacks=[LambdaCallback(on_validation_start=intrude)])
    ((status, output),) = results
    assert status == 1 and "Another process is training" in output
    assert list(logged(model, "eval/return")) == [24]


def test_a_checkpoint_opens_without_running_code(original):
    for path in (original / "checkpoints").glob("*.ckpt"):
        assert torch.load(path, weights_only=True)["lit_rl"]["format"] == FORMAT_VERSION
