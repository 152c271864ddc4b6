"""Every stock callback works, or is refused by name. ModelCheckpoint is in test_checkpoints."""

import copy
from pathlib import Path

import pytest
import torch
from lightning.pytorch import callbacks
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.tuner import Tuner
from torch.optim.swa_utils import AveragedModel, get_ema_avg_fn

import lit_rl
from lit_rl import MADDPG, SAC
from lit_rl.support.messages import UserError
from tests.families import FAMILIES
from tests.lightning.rows import shows
from tests.support import fit, last_checkpoint, logged, same_weights, seeded, trainer
from tests.tiny_runs import run_folders, tiny

REFUSED = {
    "BatchSizeFinder": {},
    "LearningRateFinder": {},
    "GradientAccumulationScheduler": {"scheduling": {0: 2}},
    "StochasticWeightAveraging": {"swa_lrs": 0.1},
    "SpikeDetection": {},
    "BasePredictionWriter": {},
}


def columns(model):
    return (model.run_dir / "metrics.csv").read_text().partition("\n")[0]


# Its arguments, and what must hold after a run of 24 steps.
WATCHERS = {
    "Callback": ({}, lambda model, one, out: True),
    "Checkpoint": ({}, lambda model, one, out: last_checkpoint(model).exists()),
    "LambdaCallback": ({"on_fit_end": lambda *_: print("Done")}, lambda m, one, out: "Done" in out),
    "DeviceStatsMonitor": ({"cpu_stats": True}, lambda model, *_: "cpu_percent" in columns(model)),
    "ThroughputMonitor": (
        {"batch_size_fn": lambda batch: getattr(batch, "steps", 1)},
        lambda model, *_: logged(model, "train/batches"),
    ),
    "EarlyStopping": (
        {"monitor": "eval/return", "mode": "max", "patience": 9},
        lambda model, one, out: one.best_score.isfinite(),
    ),
    "Timer": ({}, lambda model, one, out: one.end_time("train") is not None),
    "ModelSummary": ({}, lambda model, one, out: "Trainable params" in out),
    "RichModelSummary": ({}, lambda model, one, out: "Trainable params" in out),
    "ProgressBar": ({}, lambda model, one, out: "24/24 steps" not in out),
    "TQDMProgressBar": ({}, lambda model, one, out: "24/24 steps" in out),
    "RichProgressBar": ({}, lambda model, one, out: "24/24 steps" in out),
}


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return fit(tiny(eval_every=8), default_root_dir=tmp_path_factory.mktemp("straight"))


@shows("refused", *REFUSED)
@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_by_name(name):
    with pytest.raises(UserError, match=f"{name} does not work"):
        fit(tiny(), callbacks=[getattr(callbacks, name)(**REFUSED[name])])
    assert not list(Path().iterdir())


@shows("works", "ModelPruning")
def test_model_pruning_leaves_zeros_that_a_checkpoint_keeps():
    model = tiny(eval_every=8)
    weights = [(model.critics.net.trunk.layers[0], "weight")]
    pruning = callbacks.ModelPruning(
        "l1_unstructured", weights, amount=lambda epoch: 0.5 * (epoch == 0)
    )
    fit(model, callbacks=[pruning])
    for one in (model, lit_rl.load(last_checkpoint(model))):
        assert (one.critics.net.trunk.layers[0].weight == 0).float().mean() == 0.5


@pytest.mark.parametrize("search", ["lr_find", "scale_batch_size"])
def test_the_tuner_is_refused(search):
    with pytest.raises(UserError, match="Finder does not work"):
        getattr(Tuner(trainer()), search)(tiny())


@shows("works", *WATCHERS)
@pytest.mark.parametrize("name", WATCHERS)
def test_it_watches_and_changes_nothing(name, straight, capsys, caplog):
    arguments, holds = WATCHERS[name]
    callback = getattr(callbacks, name)(**arguments)
    if name == "ProgressBar":  # a base class
        callback.enable = callback.disable = lambda: None
    settings = {"enable_progress_bar": True, "enable_model_summary": "Summary" in name}
    model = fit(tiny(eval_every=8), callbacks=[callback], log_every_n_steps=4, **settings)
    assert holds(model, callback, capsys.readouterr().out + caplog.text)
    assert same_weights(model, straight)


def test_a_subclass_of_lightnings_bar_is_kept(capsys):
    class Mine(callbacks.TQDMProgressBar): ...

    fit(tiny(eval_every=8), callbacks=[Mine()], enable_progress_bar=True)
    assert "Epoch 2" in capsys.readouterr().out


@shows("works", "LearningRateMonitor")
def test_learning_rate_monitor_logs_each_optimizer_by_environment_step(family):
    steps_taken, expected = [], {}

    def note(trainer, model, *_):
        first = trainer.optimizers[0]
        start = first.defaults["lr"]
        expected[model.progress.steps] = start * 0.9 ** steps_taken.count(first)

    watcher = LambdaCallback(
        on_train_batch_start=note, on_before_optimizer_step=lambda *a: steps_taken.append(a[2])
    )
    model = family(lr_scheduler={"class_path": "ExponentialLR", "init_args": {"gamma": 0.9}})
    fit(model, callbacks=[callbacks.LearningRateMonitor("step"), watcher], log_every_n_steps=1)
    assert logged(model, "lr-Adam") == pytest.approx(expected) and len(set(expected.values())) > 2
    assert columns(model).count("lr-Adam") == len(model.optimizer_plan.declared)


def test_learning_rate_monitor_follows_lr_decay():
    model = tiny(lr_decay=0.5, critic_lr=0.1)
    fit(model, callbacks=[callbacks.LearningRateMonitor("step")], log_every_n_steps=10)
    expected = {step: 0.1 * (1 - 0.5 * (step - 1) / 24) for step in (10, 20)}
    assert logged(model, "lr-Adam") == pytest.approx(expected)


@shows("works", "WeightAveraging")
def test_weight_averaging_ends_on_the_mean_and_resumes_exactly(family):
    rounds = []
    keep = LambdaCallback(on_train_batch_end=lambda _, m, *a: rounds.append(copy.deepcopy(m)))
    straight = fit(family(), callbacks=[callbacks.WeightAveraging(), keep])
    saved = lit_rl.load(last_checkpoint(straight))
    for name, weight in straight.named_parameters():
        mean = torch.stack([one.get_parameter(name) for one in rounds]).mean(0)
        torch.testing.assert_close(weight, mean, atol=1e-6, rtol=0)
    assert same_weights(saved, straight) and not same_weights(rounds[-1], straight)

    def averaging():
        return {"callbacks": [callbacks.WeightAveraging()]}

    stopped = fit(family(), max_steps=family.end // 2, **averaging())
    assert same_weights(fit(family(seed=9), last_checkpoint(stopped), **averaging()), straight)


@shows("works", "EMAWeightAveraging")
def test_an_average_is_what_is_evaluated_and_kept_as_the_best():
    def scores(**settings):
        model = fit(tiny(eval_every=8, actor_lr=0.05, learning_starts=0), **settings)
        return model, logged(model, "eval/return")

    frozen = callbacks.EMAWeightAveraging(decay=1.0)  # stays as it was after the first round
    model, averaged = scores(callbacks=[frozen])
    assert averaged[8] == averaged[16] == averaged[24] != scores()[1][24]
    assert same_weights(lit_rl.load(last_checkpoint(model)), model)


def test_averaging_a_team_with_itself_keeps_who_talks_to_whom():
    model = seeded(MADDPG, **{**FAMILIES[MADDPG], "env_kwargs": {"N": 8}})
    average = AveragedModel(model, avg_fn=get_ema_avg_fn(0.9), use_buffers=True)
    for _ in range(3):
        average.update_parameters(model)
    obs = torch.randn(4, *model.spaces.obs_shape).index_fill(-1, torch.tensor(-1), 1)
    memory = torch.zeros(4, model.memory_size)
    torch.testing.assert_close(average(obs, memory), model(obs, memory))


class Thaws(callbacks.BaseFinetuning):
    """Keeps the first layer that the first optimizer trains frozen for one epoch."""

    def freeze_before_training(self, model):
        first = next(iter(model.optimizer_plan.declared.values())).parameters[0]
        (self.layer,) = (m for m in model.modules() if any(p is first for p in m.parameters(False)))
        self.layer.requires_grad_(False)

    def finetune_function(self, model, epoch, optimizer):
        if epoch == 1:
            self.layer.requires_grad_(True)


@shows("works", "BaseFinetuning")
def test_finetuning_freezes_thaws_and_resumes_exactly(family):
    weights, thaws = [], Thaws()

    def note(*_):
        weights.append(next(thaws.layer.parameters()).clone())

    settings = {"eval_every": 24} if family.is_algorithm else {}
    watcher = LambdaCallback(on_train_start=note, on_train_epoch_end=note)
    straight = fit(family(**settings), callbacks=[thaws, watcher])
    assert torch.equal(weights[0], weights[1]) and not torch.equal(weights[1], weights[2])
    stopped = fit(family(**settings), max_steps=family.end * 3 // 4, callbacks=[Thaws()])
    resumed = fit(family(seed=9, **settings), last_checkpoint(stopped), callbacks=[Thaws()])
    assert same_weights(resumed, straight)


class WithBackbone(SAC):
    backbone = property(lambda self: self.actor.net.trunk)


@shows("works", "BackboneFinetuning")
def test_a_backbone_thaws_at_its_own_rate_and_resumes_exactly():
    def run(ckpt_path=None, **settings):
        thaws = callbacks.BackboneFinetuning(2, lambda _: 1.0, backbone_initial_lr=1e-5)
        runner, model = trainer(callbacks=[thaws], **settings), tiny(WithBackbone, eval_every=6)
        runner.fit(model, ckpt_path=ckpt_path)
        return model, [group["lr"] for group in runner.optimizers[1].param_groups]

    start, (straight, rates) = tiny(WithBackbone), run()
    assert rates == [3e-4, 1e-5] and not same_weights(straight.backbone, start.backbone)
    assert same_weights(run(max_steps=12)[0].backbone, start.backbone)
    stopped, _ = run(max_steps=18)
    assert same_weights(run(last_checkpoint(stopped))[0], straight)


@pytest.mark.filterwarnings("ignore:.*ckpt_path=")
@pytest.mark.parametrize(
    "make",
    [
        lambda: callbacks.OnExceptionCheckpoint("mine"),
        lambda: callbacks.ModelCheckpoint("mine", "on_exception", save_on_exception=True),
    ],
)
@shows("works", "OnExceptionCheckpoint")
def test_a_policy_is_saved_on_an_exception(make):
    def fail(trainer, *_):
        return 1 / (trainer.global_step - 13)

    with pytest.raises(ZeroDivisionError):
        fit(model := tiny(), callbacks=[make(), LambdaCallback(on_train_batch_end=fail)])
    saved = lit_rl.load("mine/on_exception.ckpt")
    assert saved.progress.steps == 13 and same_weights(saved, model) and len(run_folders()) == 1
