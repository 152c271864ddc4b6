"""Lightning's own settings, callbacks and loggers work, and count environment steps."""

import csv
import warnings
from pathlib import Path

import pytest
import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins import MixedPrecision

import lit_rl
from lit_rl.algorithms.vitals import Vitals
from lit_rl.support.messages import UserError
from tests.support import fit, last_checkpoint, logged, same_weights, trainer
from tests.tiny_runs import summary, tiny


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return fit(tiny(), default_root_dir=tmp_path_factory.mktemp("straight"))


def test_a_bare_trainer_stops_by_itself_and_warns_of_nothing():
    model, bare = tiny(eval_every=10), Trainer()
    with warnings.catch_warnings(record=True) as caught:
        bare.fit(model)
    assert not [str(warning.message) for warning in caught]
    assert (model.progress.steps, bare.global_step, bare.max_epochs) == (24, 24, -1)
    assert [path.name for path in Path().iterdir()] == ["logs"]


@pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`")
@pytest.mark.parametrize(
    ("limit", "stops_at"),
    [
        pytest.param(lambda: {"max_steps": 13}, 13, id="max_steps"),
        pytest.param(lambda: {"max_time": {"microseconds": 1}}, 1, id="max_time"),
        pytest.param(lambda: {"max_epochs": 2}, 10, id="max_epochs"),
        pytest.param(
            lambda: {"callbacks": EarlyStopping("eval/return", 1e9, patience=2, mode="max")},
            15,
            id="EarlyStopping",
        ),
    ],
)
def test_a_run_that_stops_early_is_saved_and_can_be_resumed(straight, limit, stops_at, capsys):
    stopped = fit(tiny(eval_every=5), **limit())
    saved = summary(stopped.run_dir)
    assert (saved["steps"], saved["finished"]) == (stops_at, False)
    assert max(logged(stopped, "eval/return")) == stops_at
    assert "Resume with" in capsys.readouterr().out
    assert same_weights(fit(tiny(eval_every=5), last_checkpoint(stopped)), straight)


def test_early_stopping_waits_for_evaluations_whatever_is_saved_in_between():
    stopping = EarlyStopping("eval/return", 1e9, patience=1, mode="max")
    assert fit(tiny(eval_every=10, checkpoint_every=3), callbacks=[stopping]).progress.steps == 20


def test_fast_dev_run_collects_updates_and_evaluates_but_writes_nothing():
    model = fit(tiny(learning_starts=0), fast_dev_run=True)
    assert (model.progress.steps, model.progress.updates, model.progress.evaluated_at) == (1, 1, 1)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("setting", "absent"), [("logger", "metrics.csv"), ("enable_checkpointing", "checkpoints")]
)
def test_logging_and_saving_can_each_be_turned_off(straight, setting, absent):
    model = fit(tiny(), **{setting: False})
    assert same_weights(model, straight) and summary(model.run_dir)["finished"]
    assert not (model.run_dir / absent).exists() and (straight.run_dir / absent).exists()


def test_a_users_logger_and_callback_see_environment_steps():
    class Counting(Callback):
        def on_train_batch_end(self, trainer, model, *_):
            model.log("mine", float(model.progress.steps))

    theirs = CSVLogger("theirs")
    model = tiny(num_envs=4, eval_every=12)
    fit(model, logger=theirs, callbacks=[Counting()], log_every_n_steps=10)
    with open(Path(theirs.log_dir, "metrics.csv")) as file:
        rows = list(csv.DictReader(file))
    assert [int(row["step"]) for row in rows if row["eval/return"]] == [0, 12, 24]
    assert logged(model, "mine") == {12: 12, 20: 20, 24: 24}


def test_a_users_model_checkpoint_saves_policies_beside_ours():
    theirs = ModelCheckpoint("theirs", monitor="eval/return", mode="max")
    model = fit(tiny(eval_every=8), callbacks=[theirs])
    scores = {step: score for step, score in logged(model, "eval/return").items() if step}
    assert lit_rl.load(theirs.best_model_path).progress.steps == max(scores, key=scores.get)
    assert last_checkpoint(model).exists()


def test_a_callback_that_watches_gradients_sees_them_and_changes_nothing(straight):
    norms = []

    def look(_, model, optimizer):
        norms.append(sum(p.grad.norm() for p in optimizer.param_groups[0]["params"]))

    class Watcher(Callback):
        on_before_optimizer_step = staticmethod(look)

    for watcher in (Watcher(), LambdaCallback(on_before_optimizer_step=look)):
        norms.clear()
        assert same_weights(fit(tiny(), callbacks=[watcher]), straight)
        assert len(norms) == 2 * straight.progress.updates and min(norms) > 0


def test_one_trainer_fits_two_models_and_validates(straight):
    shared, first = trainer(), tiny()
    shared.fit(first)
    records = (first.run_dir / "metrics.csv").read_text()
    assert shared.validate(first)[0]["eval/length"] == 7
    shared.fit(second := tiny())
    assert same_weights(second, straight) and second.run_dir != first.run_dir
    assert (first.run_dir / "metrics.csv").read_text() == records


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"precision": "64-true"}, "bf16-mixed"), ({"val_check_interval": 5}, "eval_every")],
)
def test_settings_that_cannot_apply_are_refused(setting, message):
    with pytest.raises(UserError, match=message):
        fit(tiny(), **setting)


def note_dtypes(module, seen):
    forward = module.forward

    def noted(inputs):
        seen.add((output := forward(inputs)).dtype)
        return output

    module.forward = noted


def half_precision(scale=2.0**8):
    """What ``16-mixed`` does on a GPU. The flag alone becomes bfloat16 on a CPU."""
    scaler = torch.amp.GradScaler("cpu", init_scale=scale, growth_interval=5)
    return {"plugins": MixedPrecision("16-mixed", "cpu", scaler)}


@pytest.mark.parametrize(
    ("precision", "dtype"),
    [(lambda: {"precision": "bf16-mixed"}, torch.bfloat16), (half_precision, torch.float16)],
    ids=["bf16-mixed", "16-mixed"],
)
def test_mixed_precision_learns_nearly_as_float32_and_resumes_exactly(
    straight, precision, dtype, monkeypatch
):
    monkeypatch.setattr(Vitals, "check", lambda self, obs: {})  # which is always in float32
    model, hidden, outputs = tiny(), set(), set()
    note_dtypes(model.critics.net.trunk, hidden)
    note_dtypes(model.critics.net, outputs)
    fit(model, **precision())
    assert (hidden, outputs) == ({dtype}, {torch.float32})
    start, ours, exact = (
        torch.nn.utils.parameters_to_vector(m.parameters()) for m in (tiny(), model, straight)
    )
    assert 0 < (ours - exact).norm() < 0.2 * (exact - start).norm()
    stopped = fit(tiny(), max_steps=15, **precision())
    assert same_weights(fit(tiny(), last_checkpoint(stopped), **precision()), model)


def test_an_overflow_in_half_precision_skips_the_step_and_lowers_the_scale():
    precision = half_precision(scale=2.0**100)
    assert same_weights(fit(tiny(total_steps=10), **precision).critics, tiny().critics)
    assert precision["plugins"].scaler.get_scale() == 2.0**96
