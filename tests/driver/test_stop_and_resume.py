"""However a process ends, its run resumes to the weights and records of one left alone."""

import errno
import io
import os
import resource
import signal
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.summary.writer.record_writer import RecordWriter

from lit_rl import SAC
from lit_rl.cli import main
from lit_rl.evaluation.episodes import Evaluator
from lit_rl.experience.replay import segments
from lit_rl.storage.folder import RunFolder
from lit_rl.storage.loggers import MetricsLogger
from tests.support import same_weights
from tests.tiny_runs import (
    final_model,
    fit_command,
    main_in_child,
    metric_rows,
    resume,
    run_folders,
    summary,
)

# The ring wraps three times, and neither a save nor a stop falls on an episode's end.
RUN = {
    "total_steps": 64,
    "buffer_size": 20,
    "num_envs": 2,
    "normalize_obs": True,
    "lr_decay": 0.5,
    "updates_per_step": 0.3,
    "eval_every": 16,
    "log_every": 6,
}


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    root = tmp_path_factory.mktemp("straight")
    main(fit_command("--trainer.default_root_dir", root, **RUN))
    return run_folders(root)[0]


def tensorboard_curves(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {
        name: [(event.step, event.tensor_proto) for event in events.Tensors(name)]
        for name in events.Tags()["tensors"]
        if not name.startswith("time/")
    }


def assert_resumes_as(straight, stopped_at):
    (folder,) = run_folders()
    assert final_model(folder).progress.steps == stopped_at
    resume(folder)
    assert run_folders() == [folder]
    assert same_weights(final_model(folder), final_model(straight))
    assert metric_rows(folder) == metric_rows(straight)
    curves = tensorboard_curves(folder)
    assert "loss/critic" in curves and curves == tensorboard_curves(straight)
    for key in ("steps", "updates", "episodes", "best_eval_return", "finished"):
        assert summary(folder)[key] == summary(straight)[key]
    assert not list(folder.rglob("*.partial"))


def before(owner, name, action, when):
    original = getattr(owner, name)

    def patched(*args, **kwargs):
        if when(*args):
            action(*args)
        return original(*args, **kwargs)

    setattr(owner, name, patched)


def kill(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def signal_in_an_update(*numbers):
    def send(*_):
        workers = [str(child.pid) for child in psutil.Process().children()]
        Path("workers.txt").write_text(" ".join(workers))
        for number in numbers:
            kill() if number == signal.SIGKILL else os.killpg(0, number)

    before(
        SAC, "optimize", send, lambda model, name, _: (model.progress.steps, name) == (38, "actor")
    )


@pytest.mark.slow
@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_signal_finishes_the_round_saves_and_resumes_exactly(straight, number, num_workers):
    command = fit_command(**RUN, num_workers=num_workers)
    status, output = main_in_child(command, partial(signal_in_an_update, number))
    assert status == 128 + number
    assert f"fit --ckpt_path {run_folders()[0]}/checkpoints/last.ckpt" in output
    assert "Traceback" not in output
    assert_resumes_as(straight, stopped_at=38)


def test_a_second_ctrl_c_does_not_save_half_an_update(straight):
    twice = partial(signal_in_an_update, signal.SIGINT, signal.SIGINT)
    status, output = main_in_child(fit_command(**RUN), twice)
    assert status != 0 and "Traceback" not in output
    assert_resumes_as(straight, stopped_at=32)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_kill_9_resumes_exactly_and_leaves_no_worker(straight, num_workers):
    command = fit_command(**RUN, num_workers=num_workers)
    status, _ = main_in_child(command, partial(signal_in_an_update, signal.SIGKILL))
    assert status == -signal.SIGKILL
    workers = [int(pid) for pid in Path("workers.txt").read_text().split()]
    assert len(workers) == num_workers
    assert_resumes_as(straight, stopped_at=32)
    for _ in range(100):
        alive = [p for p in psutil.process_iter(["status"]) if p.pid in workers]
        alive = [p for p in alive if p.info["status"] != psutil.STATUS_ZOMBIE]
        if not psutil.wait_procs(alive, timeout=0.1)[1]:
            return
    pytest.fail("A worker outlived its run.")


def sigterm_in_an_evaluation():
    def at_step_48(evaluator, *_):
        model = getattr(evaluator.policy, "__self__", None)  # random play has none
        return model is not None and model.progress.steps == 48

    before(Evaluator, "run", lambda *_: os.killpg(0, signal.SIGTERM), at_step_48)


def test_an_interrupted_evaluation_is_made_up_for_on_resume(straight):
    status, _ = main_in_child(fit_command(**RUN), sigterm_in_an_evaluation)
    assert status == 128 + signal.SIGTERM
    assert "eval/return" not in metric_rows(run_folders()[0])[-1]
    assert_resumes_as(straight, stopped_at=48)


def from_step_48(sabotage):
    before(SAC, "validation_step", lambda *_: sabotage(), lambda m, *_: m.progress.steps == 48)


def kill_in_mid_segment():
    def write_half(file, savez=np.savez, **arrays):
        savez(whole := io.BytesIO(), **arrays)
        file.write(whole.getvalue()[: whole.tell() // 2])
        file.flush()
        kill()

    np.savez = write_half


def kill_before_renaming(name):
    before(os, "replace", kill, lambda _, target: Path(target).name == name)


def kill_before_deleting_segments():
    segments.delete_unnamed = kill


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sabotage", "stopped_at"),
    [
        pytest.param(kill_in_mid_segment, 32, id="in mid-segment"),
        pytest.param(partial(kill_before_renaming, "last.ckpt"), 32, id="before last.ckpt"),
        pytest.param(kill_before_deleting_segments, 48, id="before old segments are deleted"),
    ],
)
def test_kill_9_during_a_save_resumes_exactly(straight, sabotage, stopped_at):
    status, _ = main_in_child(fit_command(**RUN), partial(from_step_48, sabotage))
    assert status == -signal.SIGKILL
    assert_resumes_as(straight, stopped_at)
    kept, needed = (
        sorted(path.name for path in (folder / "checkpoints" / "replay").iterdir())
        for folder in (run_folders()[0], straight)
    )
    assert kept == needed


def limit_files_to(size):
    """The system then fails writes part of the way through, as it does on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def no_space_for_metrics():
    MetricsLogger._lines = no_space


def no_space_for_events():
    RecordWriter.write = no_space


def no_space_for(name):
    before(os, "replace", no_space, lambda _, target: Path(target).name == name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sabotage", "stopped_at"),
    [
        pytest.param(partial(limit_files_to, 16_000), 32, id="checkpoint"),
        pytest.param(partial(limit_files_to, 1_000), 32, id="every file"),
        pytest.param(no_space_for_metrics, 32, id="metrics"),
        pytest.param(no_space_for_events, 32, id="events"),
        pytest.param(partial(no_space_for, "summary.json"), 48, id="summary"),
    ],
)
def test_a_full_disk_stops_the_run_plainly_and_it_resumes_exactly(straight, sabotage, stopped_at):
    status, output = main_in_child(fit_command(**RUN), partial(from_step_48, sabotage))
    assert status == 1
    assert "make room" in output and "Resume with" in output and "Traceback" not in output
    assert_resumes_as(straight, stopped_at)


def kill_before_the_final_summary():
    before(RunFolder, "write_summary", kill, lambda _, summary: summary["finished"])


def test_a_kill_after_the_final_save_leaves_a_run_that_a_resume_marks_finished(straight):
    status, _ = main_in_child(fit_command(**RUN), kill_before_the_final_summary)
    assert status == -signal.SIGKILL and not summary(run_folders()[0])["finished"]
    assert_resumes_as(straight, stopped_at=64)


def test_a_resume_rewrites_the_damaged_summary_of_a_finished_run():
    main(fit_command())
    (folder,) = run_folders()
    whole = summary(folder)
    (folder / "summary.json").write_text('{"steps": 2')
    resume(folder)
    assert {**summary(folder), "seconds": 0} == {**whole, "seconds": 0}
