"""Data-parallel runs, on two real processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from lightning import Callback
from lightning.pytorch.callbacks import ModelCheckpoint

import lit_rl
from lit_rl import DDPG, MADDPG, PPO, SAC, TRPO, BootstrappedDQN
from lit_rl.support.messages import UserError
from tests.families import FAMILIES, name_of
from tests.support import fit, same_weights, seeded, trainer
from tests.tiny_runs import final_model, fit_command, metric_rows, run_folders, summary

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="autograd cannot fork then")
CHECKOUT = Path(__file__).parents[2]
TWO = {"devices": 2, "strategy": "ddp_fork"}
TIME_LIMIT = 240


@pytest.fixture(autouse=True)
def in_time_and_leaving_no_process():
    """Ranks that wait for each other would wait for half an hour."""

    def give_up(*_):
        pytest.fail(f"Still running after {TIME_LIMIT} seconds.")

    earlier, handler = (
        set(psutil.Process().children(recursive=True)),
        signal.signal(signal.SIGALRM, give_up),
    )
    signal.alarm(TIME_LIMIT)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, handler)
    for child in set(psutil.Process().children(recursive=True)) - earlier:
        with suppress(psutil.NoSuchProcess):
            if "resource_tracker" not in " ".join(child.cmdline()):  # later tests share it
                child.kill()


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    yield
    os.environ.pop("MASTER_PORT", None)  # Lightning leaves its choice behind


class SameWeightsOtherExperience(Callback):
    def on_train_start(self, trainer, model):
        learn, self.batches = model.learn, 0

        def checked(batch):
            first, second = model.run_driver.ranks.gather(batch.obs)
            assert not torch.equal(first, second)
            self.batches += 1
            return learn(batch)

        model.learn = checked

    def on_train_batch_end(self, trainer, model, *_):
        first, second = model.run_driver.ranks.gather(model.state_dict())
        assert all(torch.equal(first[name], second[name]) for name in first)

    def on_train_end(self, trainer, model):
        assert self.batches


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [SAC, PPO, BootstrappedDQN, MADDPG], ids=name_of)
def test_ranks_share_weights_but_not_experience_and_resume_exactly(algorithm):
    settings = {**FAMILIES[algorithm], "total_steps": 96, "eval_every": 48, "log_every": 24}
    fit(seeded(algorithm, **settings), callbacks=[SameWeightsOtherExperience()], **TWO)
    fit(seeded(algorithm, **settings), max_steps=48, **TWO)
    straight, stopped = run_folders()
    assert summary(stopped)["steps"] == 48
    fit(seeded(algorithm, seed=9, **settings), stopped / "checkpoints" / "last.ckpt", **TWO)
    assert same_weights(final_model(stopped), final_model(straight))
    assert metric_rows(stopped) == metric_rows(straight)
    record = summary(straight)
    assert record["steps"] == 96 and (final_model(straight).normalizer.count == 96).all()
    assert record["episodes"] == 12  # of 7 steps, over both ranks
    assert record["updates"] == (4 if algorithm is PPO else (96 - 12) // 2)


class StepsOnTheMeanGradient(Callback):
    def on_train_start(self, trainer, model):
        weight = model.actor.net.head.bias
        model.optimize("actor", weight.sum() * (1, 5)[trainer.global_rank])
        torch.save(
            model.run_driver.optimizers.adams["actor"].state[weight]["exp_avg"],
            f"{trainer.global_rank}.pt",
        )


def test_gradients_are_averaged():
    fit(seeded(DDPG, **FAMILIES[DDPG]), callbacks=[StepsOnTheMeanGradient()], max_steps=4, **TWO)
    for rank in "01":
        assert torch.load(f"{rank}.pt").item() == pytest.approx((1 - 0.9) * 3)


class OwnStart(Callback):
    """As in a script that seeds nothing."""

    def setup(self, trainer, model, stage):
        model.seed += trainer.global_rank
        model.actor.net.head.bias.data += trainer.global_rank


def test_ranks_that_were_built_differently_start_alike():
    callbacks = [OwnStart(), SameWeightsOtherExperience()]
    fit(seeded(DDPG, **FAMILIES[DDPG]), callbacks=callbacks, **TWO)
    assert summary(run_folders()[0])["finished"]


@pytest.mark.parametrize(
    "algorithm, option",
    [(SAC, "ere"), (DDPG, "cea"), (BootstrappedDQN, "ebu"), (TRPO, "gsde")],
)
def test_what_cannot_keep_ranks_in_step_is_refused(algorithm, option):
    with pytest.raises(Exception, match=f"(With {option} each rank|TRPO's).*trainer.devices"):
        fit(seeded(algorithm, **{**FAMILIES[algorithm], option: True}), **TWO)
    assert not run_folders()


def test_a_resume_on_another_number_of_ranks_is_refused():
    fit(seeded(DDPG, **FAMILIES[DDPG]), max_steps=20, **TWO)
    checkpoints = run_folders()[0] / "checkpoints"
    with pytest.raises(UserError, match=r"2 rank.*cannot resume on 1"):
        fit(seeded(DDPG, **FAMILIES[DDPG]), checkpoints / "last.ckpt")
    action, _ = lit_rl.load(checkpoints / "best.ckpt").predict(np.zeros(3))
    assert action.shape == (1,)


@pytest.mark.slow
def test_spawned_ranks_train_as_forked_ones_and_hand_back_weights_and_the_best_file():
    forked, spawned = (seeded(DDPG, **FAMILIES[DDPG]) for _ in range(2))
    fit(forked, **TWO)
    runner = trainer(devices=2, strategy="ddp_spawn")
    runner.fit(spawned)
    folder = run_folders()[1]
    assert same_weights(spawned, forked) and same_weights(spawned, final_model(folder))
    assert Path(runner.checkpoint_callback.best_model_path) == folder / "checkpoints" / "best.ckpt"


def test_two_ranks_clip_schedule_save_for_a_user_and_test():
    settings = {**FAMILIES[DDPG], "lr_decay": False, "lr_scheduler": "LinearLR"}
    model = seeded(DDPG, **settings, optimizer="RMSprop", max_grad_norm=0.1)
    theirs = ModelCheckpoint(every_n_train_steps=20, save_top_k=-1)
    runner = trainer(callbacks=[theirs, SameWeightsOtherExperience()], **TWO)
    runner.fit(model)
    assert len(list(run_folders()[0].glob("checkpoints/*step=*.ckpt"))) == 2
    assert lit_rl.load(theirs.best_model_path).progress.steps == 40
    assert runner.test(model, verbose=False) == trainer().test(model, verbose=False)


@pytest.fixture
def start():
    """Runs the command line in a process group, which also holds an orphaned rank."""
    processes = []

    def run(*args):
        command = [sys.executable, CHECKOUT / "cli.py", *map(str, args)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        processes.append(subprocess.Popen(command, **output, start_new_session=True))
        return processes[-1]

    yield run
    for process in processes:
        if not process.stdout.closed:  # else every rank has ended
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate(timeout=10)


def second_rank_once_training(process, after_steps):
    deadline = time.monotonic() + TIME_LIMIT / 2
    while not (run_folders() and (run_folders()[0] / "summary.json").exists()) or (
        summary(run_folders()[0])["steps"] <= after_steps
    ):
        assert process.poll() is None, process.communicate(timeout=10)[0]
        assert time.monotonic() < deadline, "The run has saved nothing new."
        time.sleep(0.05)
    (second,) = psutil.Process(process.pid).children()
    return second


@pytest.mark.slow
def test_from_the_command_line_a_signal_or_a_death_on_one_rank_ends_both(start):
    endless = {"total_steps": 10**6, "checkpoint_every": 20}
    process = start(*fit_command("--trainer.devices", 2, **endless))
    second_rank_once_training(process, 0).send_signal(signal.SIGTERM)
    output, _ = process.communicate(timeout=60)
    assert process.returncode and output.count("Resume with") == 1 and "Traceback" not in output

    (folder,) = run_folders()
    steps = summary(folder)["steps"]
    process = start("fit", "--ckpt_path", folder / "checkpoints" / "last.ckpt")
    second_rank_once_training(process, steps)
    process.kill()
    output, _ = process.communicate(timeout=60)  # returns once the other rank has closed it too
    assert f"Resuming from step {steps:,}" in output and run_folders() == [folder]
