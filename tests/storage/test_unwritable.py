"""A run folder that is read-only, or that vanishes."""

import errno
import os
import shutil
import socket

import pytest
from filelock import FileLock
from lightning.pytorch.callbacks import LambdaCallback

import lit_rl
from lit_rl.storage.folder import RunFolder, writing_to
from lit_rl.support.messages import UserError
from tests.support import fit, last_checkpoint, same_weights, seeded
from tests.tiny_envs import DRIFT
from tests.tiny_runs import summary, tiny


def failing_with(number):
    def fail(*args, **kwargs):
        raise OSError(number, os.strerror(number))

    return fail


def at_step(step, act):
    def hook(trainer, model, *_):
        if model.progress.steps == step:
            act(model)

    return LambdaCallback(on_train_batch_end=hook)


def test_a_resume_in_a_read_only_folder_says_so(monkeypatch):
    path = last_checkpoint(fit(tiny(), max_steps=12))
    monkeypatch.setattr(FileLock, "acquire", failing_with(errno.EROFS))
    with pytest.raises(UserError, match=r"Read-only file system.*make the folder writable"):
        fit(tiny(), path)


def test_a_folder_that_turns_read_only_is_no_full_disk_and_its_run_resumes(monkeypatch):
    model = tiny(checkpoint_every=10)
    with monkeypatch.context() as patch, pytest.raises(UserError) as refusal:
        forbid = at_step(15, lambda _: patch.setattr(os, "replace", failing_with(errno.EACCES)))
        fit(model, callbacks=[forbid])
    assert refusal.match("Permission denied.*is whole; make the folder writable")
    assert same_weights(fit(tiny(checkpoint_every=10), last_checkpoint(model)), fit(tiny()))


def test_a_folder_that_is_deleted_is_made_again_and_its_run_resumes(capsys):
    def ppo():
        settings = {"batch_size": 16, "epochs": 1, "hidden_sizes": [8], "checkpoint_every": 16}
        return seeded(lit_rl.PPO, env=DRIFT, total_steps=64, **settings)

    delete = at_step(32, lambda model: shutil.rmtree("logs"))
    model = fit(ppo(), callbacks=[delete], max_steps=48)
    assert capsys.readouterr().out.count("deleted or moved") == 1
    resumed = fit(ppo(), last_checkpoint(model))
    assert summary(model.run_dir)["finished"] and same_weights(resumed, fit(ppo()))


def test_no_checkpoint_is_promised_where_there_is_none(tmp_path):
    with pytest.raises(UserError, match="No checkpoint is there"), writing_to(RunFolder(tmp_path)):
        failing_with(errno.ENOSPC)()


@pytest.mark.parametrize("error", [socket.gaierror(-2, "Name not known"), OSError("HTTP 503")])
def test_a_networks_error_is_not_put_down_to_the_disk(error, tmp_path):
    with pytest.raises(type(error)), writing_to(RunFolder(tmp_path)):
        raise error
