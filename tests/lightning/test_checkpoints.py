"""A user's ModelCheckpoint, the names "best" and "last", and Trainer.test."""

import re
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint, OnExceptionCheckpoint

import lit_rl
from lit_rl.cli import main
from lit_rl.integration import users_checkpoint
from tests.lightning.rows import shows
from tests.support import fit, last_checkpoint, logged, same_weights, trainer
from tests.tiny_runs import final_model, fit_command, run_folders, summary, tiny


def steps_in(folder, pattern="*=*.ckpt"):
    return sorted(lit_rl.load(path).progress.steps for path in Path(folder).glob(pattern))


@shows("works", "ModelCheckpoint")
def test_every_n_train_steps_saves_in_the_runs_folder_as_each_multiple_is_passed(family):
    ends = []
    every = 17 if family.is_algorithm else 2
    rounds = LambdaCallback(on_train_batch_end=lambda t, *_: ends.append(t.global_step))
    theirs = ModelCheckpoint(every_n_train_steps=every, save_top_k=-1, save_last=True)
    model = fit(family(), callbacks=[theirs, rounds])
    expected = [min(end for end in ends if end >= step) for step in (every, 2 * every)]
    assert steps_in(model.run_dir / "checkpoints") == expected
    assert Path(theirs.last_model_path) == last_checkpoint(model).resolve()
    assert [path.name for path in Path().iterdir()] == ["logs"]


def test_save_last_in_another_folder_can_be_resumed_exactly(family):
    def theirs():
        return [ModelCheckpoint("mine", save_last=True, save_top_k=0)]

    fit(family(), max_steps=family.end // 2, callbacks=theirs())
    resumed = fit(family(seed=9), "mine/last.ckpt", callbacks=theirs())
    assert same_weights(resumed, fit(family()))
    assert steps_in("mine", "*.ckpt")[-1] == family.end


def test_train_time_interval_follows_the_clock(monkeypatch):
    model = tiny()
    clock = SimpleNamespace(monotonic=lambda: model.progress.steps)  # a second for each step
    monkeypatch.setattr(users_checkpoint, "time", clock)
    theirs = ModelCheckpoint("mine", train_time_interval=timedelta(seconds=7), save_top_k=-1)
    fit(model, callbacks=[theirs])
    assert steps_in("mine") == [7, 14, 21]


def test_every_n_epochs_counts_on_across_a_resume():
    def theirs():
        return [ModelCheckpoint(every_n_epochs=2, save_top_k=-1)]

    stopped = fit(tiny(eval_every=4), max_steps=12, callbacks=theirs())
    fit(tiny(eval_every=4), last_checkpoint(stopped), callbacks=theirs())
    assert steps_in(stopped.run_dir / "checkpoints") == [8, 16, 24]


@pytest.mark.parametrize("trigger", [{}, {"every_n_train_steps": 3}])
def test_monitor_keeps_the_best_evaluations_also_across_a_resume(trigger):
    def run(ckpt_path=None, **settings):
        theirs = ModelCheckpoint(monitor="eval/return", mode="max", save_top_k=2, **trigger)
        model = tiny(eval_every=4, checkpoint_every=3, actor_lr=0.05, learning_starts=0)
        return fit(model, ckpt_path, callbacks=[theirs], **settings), theirs

    model, theirs = run(last_checkpoint(run(max_steps=12)[0]))
    scores = {step: score for step, score in logged(model, "eval/return").items() if step}
    best = sorted(scores, key=scores.get)[-2:]
    assert steps_in(model.run_dir / "checkpoints") == sorted(best)
    assert lit_rl.load(theirs.best_model_path).progress.steps == best[-1]


def test_a_monitored_loss_is_waited_for_through_the_warm_up():
    theirs = ModelCheckpoint("mine", monitor="loss/critic", save_top_k=-1)
    fit(tiny(eval_every=6), callbacks=[theirs])
    assert steps_in("mine") == [12, 18, 24]


@pytest.mark.filterwarnings("ignore:.*ckpt_path=")
@pytest.mark.parametrize(
    "make", [lambda: ModelCheckpoint(save_top_k=0), lambda: OnExceptionCheckpoint("mine")]
)
def test_best_is_the_runs_own_where_the_users_callback_keeps_none(make):
    runner = trainer(callbacks=[make()])
    runner.fit(model := tiny())
    runner.validate(ckpt_path="best", verbose=False)
    assert Path(runner.ckpt_path) == model.run_dir / "checkpoints" / "best.ckpt"


def test_a_monitor_that_is_never_logged_is_named():
    with pytest.raises(MisconfigurationException, match="val_loss"):
        fit(tiny(), callbacks=[ModelCheckpoint(monitor="val_loss")])


@pytest.mark.parametrize("filename", ["best", "last"])
def test_their_files_never_replace_the_runs_own(filename):
    theirs = ModelCheckpoint(filename=filename, every_n_train_steps=10, save_weights_only=True)
    model = fit(tiny(), callbacks=[theirs])
    assert lit_rl.load(theirs.best_model_path).progress.steps == 20
    assert final_model(model.run_dir).progress.steps == 24
    assert Path(theirs.best_model_path).stem != filename


def test_best_and_last_name_the_runs_files_and_test_leaves_the_records_alone(family):
    model, runner = family(), trainer(max_steps=family.end // 2)
    runner.fit(model)
    best = model.run_dir / "checkpoints" / "best.ckpt"
    assert Path(runner.checkpoint_callback.best_model_path) == best
    assert float(runner.checkpoint_callback.best_model_score) == pytest.approx(
        model.progress.best_value
    )
    resumed, runner = family(), trainer()
    runner.fit(resumed, ckpt_path="last")  # found by its settings
    assert resumed.run_dir == model.run_dir and resumed.is_finished
    records = (model.run_dir / "metrics.csv").read_text()
    for name, path in {"best": best, "last": last_checkpoint(model)}.items():
        (scores,) = runner.test(ckpt_path=name, verbose=False)
        assert Path(runner.ckpt_path) == path and same_weights(resumed, lit_rl.load(path))
    assert (model.run_dir / "metrics.csv").read_text() == records
    if family.is_algorithm:
        assert {"test/return", "test/return_std", "test/length"} <= set(scores)


def test_last_starts_a_new_run_where_none_has_these_settings():
    fit(tiny(gamma=0.5), max_steps=10)
    with pytest.warns(match="no last checkpoint"):
        assert fit(tiny(), "last").run_dir == run_folders()[1]


def test_test_plays_a_third_set_of_episodes_and_always_the_same():
    model, runner = fit(tiny(env="Pendulum-v1", max_episode_steps=7)), trainer()
    first, again = (runner.test(model, verbose=False)[0]["test/return"] for _ in range(2))
    validation = runner.validate(model, verbose=False)[0]["eval/return"]
    returns = first, validation, model.progress.evaluation["eval/return"]
    assert first == again and len({round(value, 3) for value in returns}) == 3


def test_the_command_line_knows_best_last_and_test(capsys):
    main(fit_command("--trainer.max_steps=12"))
    main(fit_command("--ckpt_path=last"))
    (folder,) = run_folders()
    assert summary(folder)["finished"]
    best = folder / "checkpoints" / "best.ckpt"
    expected = trainer().test(lit_rl.load(best), verbose=False)[0]["test/return"]
    for command in (["--ckpt_path", str(best)], fit_command("--ckpt_path=best")[1:]):
        capsys.readouterr()
        main(["test", *command])
        shown = re.search(r"test/return\s\W*?(-?\d\S*)", capsys.readouterr().out)
        assert float(shown[1]) == pytest.approx(expected)


@pytest.mark.slow
def test_a_model_checkpoint_from_the_command_line_is_resumed_with_the_run():
    theirs = "{class_path: ModelCheckpoint, init_args: {every_n_train_steps: 10, save_top_k: -1}}"
    main(fit_command(f"--trainer.callbacks=[{theirs}]", "--trainer.max_steps=12"))
    (folder,) = run_folders()
    main(["fit", "--ckpt_path", str(folder / "checkpoints" / "last.ckpt")])
    assert steps_in(folder / "checkpoints") == [10, 20]
