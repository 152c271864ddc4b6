"""optimizer, lr_scheduler, max_grad_norm, param_groups and configure_optimizers."""

import copy
from collections import defaultdict
from functools import partial
from pathlib import Path

import pytest
import torch
import yaml
from lightning import Callback
from lightning.pytorch.callbacks import LambdaCallback
from torch.optim import SGD, AdamW
from torch.optim.lr_scheduler import ExponentialLR, ReduceLROnPlateau

from lit_rl import PPO, SAC
from lit_rl.cli import main
from lit_rl.support.messages import UserError
from tests.support import fit, last_checkpoint, same_weights, trainer
from tests.tiny_runs import TINY, final_model, fit_command, resume, run_folders, tiny

MOMENTUM, GAMMA, NORM = 0.5, 0.9, 0.01
ALL_THREE = {
    "optimizer": {"class_path": "torch.optim.SGD", "init_args": {"momentum": MOMENTUM}},
    "lr_scheduler": {
        "class_path": "torch.optim.lr_scheduler.ExponentialLR",
        "init_args": {"gamma": GAMMA},
    },
    "max_grad_norm": NORM,
}


def parameters_in(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors]).double()


class WorksOutEachStep(Callback):
    """Clipped SGD with momentum and a falling rate, from the gradients that the hook sees."""

    def on_train_start(self, trainer, model):
        rates = [declared.lr for declared in model.optimizer_plan.declared.values()]
        self.rates = dict(zip(trainer.optimizers, rates, strict=True))
        self.start = {one: flat(parameters_in(one)) for one in trainer.optimizers}
        self.moved, self.velocity, self.norms = defaultdict(float), defaultdict(float), []

    def on_before_optimizer_step(self, trainer, model, optimizer):
        gradient = flat(parameter.grad for parameter in parameters_in(optimizer))
        self.norms.append(float(gradient.norm()))
        gradient *= NORM / max(self.norms[-1], NORM)
        self.velocity[optimizer] = MOMENTUM * self.velocity[optimizer] + gradient
        self.moved[optimizer] -= self.rates[optimizer] * self.velocity[optimizer]
        self.rates[optimizer] *= GAMMA

    def on_train_end(self, trainer, model):
        assert max(self.norms) > NORM
        for optimizer, start in self.start.items():
            error = flat(parameters_in(optimizer)) - start - self.moved[optimizer]
            assert error.norm() < 0.02 * self.moved[optimizer].norm()  # float32 weights round
            assert optimizer.param_groups[0]["lr"] == pytest.approx(self.rates[optimizer])


def with_large_rates(model):
    declared = model.optimizer_plan.declared
    for index, name in enumerate(declared):
        declared[name] = declared[name]._replace(lr=0.1 * (index + 1))
    return model


def test_the_three_arguments_step_as_worked_out_here_and_resume_exactly(family):
    straight = fit(with_large_rates(family(**ALL_THREE)), callbacks=[WorksOutEachStep()])
    stopped = fit(with_large_rates(family(**ALL_THREE)), max_steps=family.end // 2)
    resumed = fit(with_large_rates(family(seed=9, **ALL_THREE)), last_checkpoint(stopped))
    assert same_weights(resumed, straight)


@pytest.mark.parametrize("argument", ALL_THREE)
def test_each_argument_acts_alone_whether_watched_or_not_and_resumes_exactly(argument):
    setting = {argument: ALL_THREE[argument]}
    straight, stopped = fit(tiny(**setting)), fit(tiny(**setting), max_steps=15)
    assert not same_weights(straight, fit(tiny()))
    watcher = LambdaCallback(on_after_backward=lambda *_: None)
    resumed = fit(tiny(**setting), last_checkpoint(stopped), callbacks=[watcher])
    assert same_weights(resumed, straight)


def test_classes_yaml_and_flags_give_the_same_run():
    classes = {"optimizer": partial(SGD, momentum=MOMENTUM)}
    classes["lr_scheduler"] = partial(ExponentialLR, gamma=GAMMA)
    from_python = fit(tiny(**classes, max_grad_norm=NORM))
    model = {"class_path": "SAC", "init_args": {**TINY, **ALL_THREE}}
    Path("run.yaml").write_text(yaml.safe_dump({"seed_everything": 0, "model": model}))
    main(["fit", "--config", "run.yaml", "--trainer.accelerator=cpu"])
    flags = [
        f"--model.optimizer={{class_path: torch.optim.SGD, init_args: {{momentum: {MOMENTUM}}}}}",
        "--model.lr_scheduler.class_path=torch.optim.lr_scheduler.ExponentialLR",
        f"--model.lr_scheduler.init_args.gamma={GAMMA}",
        "--model.max_grad_norm=1e-2",
    ]
    main(fit_command(*flags, "--trainer.max_steps=15"))
    _, from_yaml, from_flags = run_folders()
    resume(from_flags)
    assert same_weights(final_model(from_yaml), from_python)
    assert same_weights(final_model(from_flags), from_python)


def test_a_bare_name_is_one_of_torch_optim():
    main(fit_command("--model.optimizer", "AdamW"))
    assert same_weights(final_model(run_folders()[0]), fit(tiny(optimizer=AdamW)))


def test_the_command_line_resumes_a_run_that_python_gave_a_bare_class_path():
    sgd = {"class_path": "SGD", "init_args": {"momentum": MOMENTUM}}
    stopped = fit(tiny(optimizer=sgd), max_steps=15)
    resume(stopped.run_dir, "--trainer.accelerator=cpu")
    assert same_weights(final_model(stopped.run_dir), fit(tiny(optimizer=sgd)))


def test_a_schedule_that_is_changed_on_resume_goes_on_from_its_step():
    stopped, runner = (
        fit(tiny(lr_scheduler=partial(ExponentialLR, gamma=0.5)), max_steps=15),
        trainer(),
    )
    model = tiny(lr_scheduler=partial(ExponentialLR, gamma=GAMMA))
    runner.fit(model, ckpt_path=last_checkpoint(stopped))
    expected = 3e-4 * GAMMA**model.progress.updates
    assert runner.optimizers[0].param_groups[0]["lr"] == pytest.approx(expected)


def test_a_rate_of_zero_in_param_groups_stops_learning_from_then_on(family):
    at_the_change = []

    def stop(trainer, model, *_):
        if trainer.global_step >= family.end // 2 and not at_the_change:
            for optimizer in trainer.optimizers:
                optimizer.param_groups[0]["lr"] = 0.0
                at_the_change.append(flat(parameters_in(optimizer)))

    model, runner = family(), trainer(callbacks=[LambdaCallback(on_train_batch_end=stop)])
    start = [flat(declared.parameters) for declared in model.optimizer_plan.declared.values()]
    runner.fit(model)
    for first, then, optimizer in zip(start, at_the_change, runner.optimizers, strict=True):
        assert not torch.equal(first, then) and torch.equal(then, flat(parameters_in(optimizer)))


def test_param_groups_that_a_callback_changed_are_resumed():
    def change(trainer, model, *_):
        if trainer.global_step == 12:
            trainer.optimizers[0].param_groups[0].update(lr=0.05, weight_decay=0.1)

    changes = {"callbacks": [LambdaCallback(on_train_batch_end=change)]}
    straight, stopped = (fit(tiny(lr_decay=0.5), max_steps=n, **changes) for n in (-1, 15))
    assert same_weights(fit(tiny(lr_decay=0.5), last_checkpoint(stopped)), straight)


def test_one_optimizer_of_a_subclass_trains_all_losses_and_resumes_exactly(family):
    class Own(family.cls):
        def configure_optimizers(self):
            optimizer = SGD([p for p in self.parameters() if p.requires_grad], 0.01, momentum=0.5)
            scheduler = {"scheduler": ExponentialLR(optimizer, GAMMA), "interval": "step"}
            return {"optimizer": optimizer, "lr_scheduler": scheduler}

    steps = []
    counter = LambdaCallback(on_before_optimizer_step=lambda *_: steps.append(1))
    straight, runner = family(Own), trainer(callbacks=[counter])
    start = copy.deepcopy(straight).optimizer_plan.declared
    runner.fit(straight)
    for name, declared in straight.optimizer_plan.declared.items():
        assert not torch.equal(flat(declared.parameters), flat(start[name].parameters))
    assert runner.optimizers[0].param_groups[0]["lr"] == pytest.approx(0.01 * GAMMA ** len(steps))
    stopped = fit(family(Own), max_steps=family.end // 2)
    assert same_weights(fit(family(Own, seed=9), last_checkpoint(stopped)), straight)


def test_own_optimizers_are_matched_by_their_parameters_and_not_their_order():
    class Reversed(SAC):
        def configure_optimizers(self):
            actor = [*self.actor.parameters(), *self.alpha.parameters()]
            return SGD(actor, 0.01), SGD(self.critics.parameters(), 0.02)

    plain = tiny(optimizer=SGD, actor_lr=0.01, critic_lr=0.02)
    assert same_weights(fit(tiny(Reversed)), fit(plain))


def test_one_loss_may_be_split_over_optimizers():
    class Split(PPO):
        def configure_optimizers(self):
            return SGD(self.actor.parameters(), 0.1), SGD(self.critic.parameters(), 0.1)

    settings = {"env": "Pendulum-v1", "max_episode_steps": 7, "total_steps": 8, "batch_size": 8}
    settings |= {"hidden_sizes": [8], "eval_episodes": 1, "epochs": 2, "max_grad_norm": None}
    torch.manual_seed(0)
    split = fit(Split(**settings))
    torch.manual_seed(0)
    whole = fit(PPO(**settings, optimizer=SGD, lr=0.1))
    torch.testing.assert_close(split.state_dict(), whole.state_dict())


def test_an_update_may_step_as_lightning_documents_and_is_told_what_that_skips(capsys):
    class Manual(SAC):
        def optimize(self, name, loss):
            optimizer = self.optimizers()[name == "actor"]
            optimizer.zero_grad()
            self.manual_backward(loss)
            optimizer.step()

    plain = fit(tiny(), max_steps=20)
    assert same_weights(fit(tiny(Manual), max_steps=20), plain)
    assert "self.optimize" not in capsys.readouterr().out
    fit(tiny(Manual, max_grad_norm=1))
    assert capsys.readouterr().out.count("max_grad_norm and lr_scheduler act in") == 1


class OnlyCritics(SAC):
    def configure_optimizers(self):
        return SGD(self.critics.parameters(), 0.01)


class Automatic(SAC):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.automatic_optimization = True


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"optimizer": "LBFGS"}, "LBFGS"),
        ({"optimizer": "Adamm"}, "Did you mean Adam"),
        ({"optimizer": partial(SGD, lr=1.0)}, "takes no lr"),
        ({"optimizer": partial(SGD, betas=1.0)}, "SGD.*betas"),
        ({"lr_scheduler": ReduceLROnPlateau}, "ReduceLROnPlateau"),
        ({"lr_scheduler": "LinearLR", "lr_decay": True}, "lr_decay and LinearLR"),
        ({"max_grad_norm": 0}, "max_grad_norm"),
        ({"algorithm": OnlyCritics}, "must cover what the actor loss trains"),
        ({"algorithm": OnlyCritics, "optimizer": AdamW}, "does not use optimizer"),
        ({"algorithm": Automatic}, "automatic_optimization"),
    ],
)
def test_what_could_not_do_as_meant_is_refused_before_a_folder_is_made(arguments, message):
    with pytest.raises(UserError, match=message):
        fit(tiny(**arguments))
    assert not run_folders()
