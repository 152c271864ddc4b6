"""Every argument of the Trainer works, is refused by name, or is said to have no effect."""

from pathlib import Path

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.io import AsyncCheckpointIO
from lightning.pytorch.profilers import SimpleProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy

import lit_rl
from lit_rl import SAC
from lit_rl.support.messages import UserError
from tests.lightning.rows import shows
from tests.support import fit, last_checkpoint, logged, same_weights, trainer
from tests.tiny_runs import run_folders, tiny

REFUSED = {
    "val_check_interval": 5,
    "check_val_every_n_epoch": 2,
    "gradient_clip_val": 1.0,
    "gradient_clip_algorithm": "value",
    "accumulate_grad_batches": 2,
    "overfit_batches": 1,
    "model_registry": "mine",
}
REFUSED_VALUES = {
    "precision": "bf16-true",
    "default_root_dir": "memory://bucket",
    "limit_train_batches": 0.5,
    "limit_val_batches": 0.5,
    "limit_test_batches": 0.5,
}
NO_EFFECT = {
    "num_sanity_val_steps": 1,
    "limit_predict_batches": 3,
    "reload_dataloaders_every_n_epochs": 3,
    "use_distributed_sampler": False,
    "sync_batchnorm": True,
}
NO_EFFECT_VALUES = {"limit_val_batches": 3, "limit_test_batches": 3}


def stop_at_once():
    return [LambdaCallback(on_train_batch_end=lambda t, *_: setattr(t, "should_stop", True))]


def steps(count):
    return lambda model, runner, out: model.progress.steps == runner.global_step == count


def own_strategy():
    return type("Mine", (SingleDeviceStrategy,), {})("cpu")


# The value, or a function that makes it; what must then hold; and any other settings.
WORKS = {
    "accelerator": ("cpu", lambda model, runner, out: model.device.type == "cpu"),
    "devices": (1, steps(24)),  # more are in tests/driver/test_ranks.py
    "num_nodes": (1, steps(24)),
    "strategy": (own_strategy, steps(24)),
    "precision": ("bf16-mixed", lambda model, *_: model.config()["trainer"]["precision"]),
    "plugins": (AsyncCheckpointIO, lambda model, *_: lit_rl.load(last_checkpoint(model))),
    "logger": (lambda: CSVLogger("mine"), lambda *_: list(Path("mine").rglob("metrics.csv"))),
    "enable_autolog_hparams": (
        False,
        lambda *_: all("gamma" not in path.read_text() for path in Path().rglob("hparams.yaml")),
        {"logger": lambda: CSVLogger("mine")},
    ),
    "log_every_n_steps": (
        10,
        lambda model, *_: list(logged(model, "mine")) == [10, 20, 24],
        {"callbacks": lambda: LambdaCallback(on_train_batch_end=lambda t, m, *_: m.log("mine", 1))},
    ),
    "callbacks": (stop_at_once, steps(1)),
    "fast_dev_run": (3, lambda model, *_: model.progress.steps == 3 and not run_folders()),
    "max_steps": (13, steps(13)),
    "max_epochs": (2, steps(16)),
    "max_time": ({"microseconds": 1}, steps(1)),
    "min_steps": (11, steps(11), {"callbacks": stop_at_once}),
    "min_epochs": (2, steps(16), {"callbacks": stop_at_once}),
    "limit_train_batches": (3, steps(6), {"max_epochs": 2}),
    "limit_val_batches": (0, lambda model, *_: model.is_finished and not model.progress.evaluation),
    "limit_test_batches": (0, lambda model, runner, out: runner.test(model) == []),
    "enable_checkpointing": (False, lambda *_: not list(Path().rglob("*.ckpt"))),
    "enable_progress_bar": (True, lambda model, runner, out: "24/24 steps" in out),
    "enable_model_summary": (True, lambda model, runner, out: "Trainable params" in out),
    "barebones": (
        True,
        lambda model, *_: model.is_finished and not list(Path().rglob("*.c[ks][pv]*")),
    ),
    "default_root_dir": ("mine", lambda model, *_: run_folders("mine") == [model.run_dir]),
    "deterministic": (True, lambda *_: torch.are_deterministic_algorithms_enabled()),
    "benchmark": (True, lambda *_: torch.backends.cudnn.benchmark),
    "inference_mode": (False, lambda model, runner, out: runner.validate(model)[0]["eval/length"]),
    "profiler": (
        lambda: SimpleProfiler(filename="times"),
        lambda model, *_: "training_step" in (model.run_dir / "fit-times.txt").read_text(),
    ),
    "detect_anomaly": (True, steps(24)),
}


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return fit(tiny(eval_every=8), default_root_dir=tmp_path_factory.mktemp("straight"))


@pytest.fixture(autouse=True)
def torch_settings_given_back(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    yield
    torch.use_deterministic_algorithms(False)
    torch.backends.cudnn.benchmark = False


@shows("works", *WORKS)
@pytest.mark.parametrize("name", WORKS)
def test_it_works_and_learns_the_same(name, straight, capsys, caplog):
    value, holds, *more = WORKS[name]
    settings = {name: value, **(more[0] if more else {})}
    runner = trainer(**{key: one() if callable(one) else one for key, one in settings.items()})
    runner.fit(model := tiny(eval_every=8))
    assert holds(model, runner, capsys.readouterr().out + caplog.text)
    assert same_weights(model, straight) == (model.is_finished and name != "precision")


@shows("refused", *REFUSED)
@pytest.mark.parametrize("name, value", [*REFUSED.items(), *REFUSED_VALUES.items()])
def test_it_is_refused_by_name(name, value):
    with pytest.raises(UserError, match=f"trainer.{name}"):
        fit(tiny(), **{name: value})
    assert not list(Path().iterdir())


@shows("no effect", *NO_EFFECT)
@pytest.mark.parametrize("name, value", [*NO_EFFECT.items(), *NO_EFFECT_VALUES.items()])
def test_it_is_said_once_to_have_no_effect(name, value, straight, capsys):
    assert same_weights(fit(tiny(eval_every=8), **{name: value}), straight)
    assert capsys.readouterr().out.count(f"trainer.{name} has no effect") == 1


def test_nothing_is_said_of_a_trainer_that_was_left_alone_however_often_it_runs(capsys):
    runner = trainer()
    runner.fit(model := tiny())
    runner.test(model)
    assert "no effect" not in capsys.readouterr().out


def test_a_trainer_keeps_its_minimum_for_the_next_model():
    runner = trainer(min_steps=11, callbacks=stop_at_once())
    for model in (tiny(eval_every=8), tiny(eval_every=8)):
        runner.fit(model)
        assert model.progress.steps == 11


def test_max_steps_limits_each_run_of_a_trainer():
    runner = trainer(max_steps=11)
    for model in (tiny(), tiny()):
        runner.fit(model)
        assert model.progress.steps == 11


def test_epochs_are_numbered_on_across_a_resume_and_max_epochs_limits_one_call():
    seen = []
    counter = [LambdaCallback(on_train_epoch_start=lambda t, _: seen.append(t.current_epoch))]
    stopped = fit(tiny(eval_every=4), max_steps=10, callbacks=counter)
    resumed = fit(tiny(eval_every=4), last_checkpoint(stopped), max_epochs=2, callbacks=counter)
    assert seen == [0, 1, 2, 2, 3] and resumed.progress.steps == 16


def test_detect_anomaly_names_the_operation():
    class Faulty(SAC):
        def update(self, batch):
            self.optimize("actor", (0 * next(self.actor.parameters()).sum()).abs().sqrt())

    with pytest.raises(RuntimeError, match="returned nan"), pytest.warns(match="Error detected"):
        fit(tiny(Faulty), detect_anomaly=True)


@pytest.mark.parametrize(
    "precision, has_instructions, notices",
    [("bf16-mixed", False, 1), ("bf16-mixed", True, 0), ("32-true", False, 0)],
)
def test_a_run_says_if_bfloat16_is_emulated(
    precision, has_instructions, notices, monkeypatch, capsys
):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_instructions)
    fit(tiny(), precision=precision)
    assert capsys.readouterr().out.count("no bfloat16 instructions") == notices
