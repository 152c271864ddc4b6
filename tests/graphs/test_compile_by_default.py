"""On a CPU, compile: null is decided once, from the settings."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from lightning.pytorch.callbacks import LambdaCallback

from lit_rl import DDPG, PPO
from lit_rl.algorithms import compiling
from lit_rl.graphs.c import library
from lit_rl.support.processes import stops_put_off
from tests.families import FAMILIES
from tests.support import assert_resumes_exactly, fit, last_checkpoint, same_weights, seeded
from tests.tiny_runs import resume

LONG = FAMILIES[DDPG]  # (48 - 12) / 2 = 18 updates
SHORT = {**LONG, "total_steps": 46}


@pytest.fixture(autouse=True)
def eighteen_updates_repay_it(monkeypatch):
    monkeypatch.setattr(compiling, "UPDATES_TO_REPAY", 18)
    monkeypatch.setattr(compiling, "EAGER_UPDATES", 2)


@pytest.mark.parametrize(
    "algorithm, settings, count",
    [
        (DDPG, LONG, 1),
        (DDPG, SHORT, 0),
        (DDPG, {**LONG, "compile": False}, 0),
        (DDPG, {**LONG, "total_episodes": 4}, 0),
        (PPO, {**FAMILIES[PPO], "total_steps": 60}, 1),
        (PPO, FAMILIES[PPO], 0),
    ],
)
def test_only_a_run_with_enough_updates_is_compiled(algorithm, settings, count, graphs, capsys):
    fit(seeded(algorithm, **settings))
    said = capsys.readouterr().out
    assert len(graphs) == count == said.count("Compiled the update") and "eager" not in said


def test_a_run_that_max_steps_stops_early_resumes_exactly(graphs):
    assert_resumes_exactly(DDPG, 20, **LONG)
    assert len(graphs) == 3


def test_a_trial_of_a_few_updates_is_not_compiled_and_resumes_exactly(graphs):
    assert_resumes_exactly(DDPG, 14, **LONG)
    assert len(graphs) == 2


def test_a_run_that_began_eagerly_stays_so_when_it_is_extended(graphs, capsys):
    fit(seeded(DDPG, **LONG), last_checkpoint(fit(seeded(DDPG, **SHORT))))
    assert not graphs and capsys.readouterr().out.count("try compile true") == 1


def test_a_run_of_format_1_stays_eager(graphs, capsys):
    stored = Path(__file__).parents[1] / "fixtures" / "format_1" / "DDPG"
    resume(shutil.copytree(stored, Path("run")))
    assert not graphs and "as it was before" in capsys.readouterr().out


def test_a_run_that_turned_eager_stays_so_after_a_resume(graphs):
    def hurry(trainer, model, *args):
        model.tau = 0.5 if model.progress.steps > 20 else model.tau

    callbacks = [LambdaCallback(on_train_batch_start=hurry)]
    straight = fit(seeded(DDPG, **LONG), callbacks=callbacks)
    stopped = fit(seeded(DDPG, **LONG), callbacks=callbacks, max_steps=30)
    resumed = fit(seeded(DDPG, **LONG), last_checkpoint(stopped), callbacks=callbacks)
    assert len(graphs) == 2 and same_weights(resumed, straight)
    fit(seeded(DDPG, **{**LONG, "total_steps": 52}, compile=True), last_checkpoint(resumed))
    assert len(graphs) == 3


def test_a_users_acting_code_is_never_a_graph(graphs):
    model = seeded(Counting, **LONG, compile=True)
    model.seen = []
    fit(model)
    assert len(graphs) == 1 and graphs.acted == 0


def test_without_a_compiler_it_is_eager_and_says_what_it_would_gain(monkeypatch, capsys):
    monkeypatch.setenv("CC", "no-such-compiler")
    model = fit(seeded(DDPG, **LONG))
    said = capsys.readouterr().out
    assert said.count("no-such-compiler, was not found") == said.count("times as fast") == 1
    assert same_weights(model, fit(seeded(DDPG, **LONG, compile=False)))


def test_a_run_too_short_for_inductor_is_eager_where_c_lacks_something(graphs, capsys):
    fit(seeded(DDPG, **LONG), precision="bf16-mixed")
    assert not graphs and capsys.readouterr().out.count("it uses torch.bfloat16") == 1


def test_a_compiler_that_fails_costs_nothing_but_speed(graphs, monkeypatch, capsys):
    def broken(*args):
        raise RuntimeError("math.h is missing")

    monkeypatch.setattr(library, "checked_library", broken)
    model = fit(seeded(DDPG, **LONG))
    assert capsys.readouterr().out.count("math.h is missing") == 1
    assert same_weights(model, fit(seeded(DDPG, **LONG, compile=False)))


class Counting(DDPG):
    def update(self, batch, actor_too):
        self.seen.append(len(batch.reward))
        return super().update(batch, actor_too)


def test_a_users_update_keeps_its_side_effects(graphs, capsys):
    model = seeded(Counting, **LONG)
    model.seen = []
    fit(model)
    assert model.seen == [6] * 18 and "code of your own" in capsys.readouterr().out


@pytest.mark.parametrize("on_weight", [False, True])
def test_a_hook_that_is_added_during_the_run_is_called(on_weight, graphs):
    calls = []

    def watch(trainer, model, *args):
        if model.progress.steps == 40 and on_weight:
            next(model.actor.parameters()).register_hook(calls.append)
        elif model.progress.steps == 40:
            model.target_actor.register_forward_hook(lambda *given: calls.append(given))

    fit(seeded(DDPG, **LONG), callbacks=[LambdaCallback(on_train_batch_end=watch)])
    assert len(graphs) == 1 and len(calls) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs signal masks")
def test_ctrl_c_does_not_end_the_compiler():
    with stops_put_off():
        child = subprocess.Popen(["sleep", "0.3"])
    os.kill(child.pid, signal.SIGINT)
    assert child.wait() == 0 and not signal.pthread_sigmask(signal.SIG_BLOCK, [])
