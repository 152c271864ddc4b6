"""Every hook of a module and of a callback is called, or is known not to be."""

from collections import Counter

import pytest
import torch
from lightning import Callback
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from lightning.pytorch.core import hooks
from torch.utils.data import DataLoader

from lit_rl import SAC
from lit_rl.support.messages import UserError
from tests.lightning.rows import shows
from tests.support import fit, last_checkpoint, logged, same_weights, trainer
from tests.tiny_runs import summary, tiny


def methods_of(*classes):
    found = {name for cls in classes for name, value in vars(cls).items() if callable(value)}
    return {name for name in found if not name.startswith("_")}


OF_CALLBACKS = methods_of(Callback)
OF_MODULES = methods_of(hooks.ModelHooks, hooks.DataHooks, hooks.CheckpointHooks) | {
    *("training_step", "validation_step", "test_step", "predict_step"),
    *("configure_callbacks", "configure_optimizers", "configure_gradient_clipping"),
    *("backward", "optimizer_step", "optimizer_zero_grad", "lr_scheduler_step"),
}
OF_MODULES.remove("configure_sharded_model")  # the deprecated name of configure_model
HOOKS = OF_CALLBACKS | OF_MODULES
REFUSED = {name for name in HOOKS if "predict" in name}
NO_EFFECT = {"on_sanity_check_start", "on_sanity_check_end"}
WORKS = HOOKS - REFUSED - NO_EFFECT


def counting(base, names, calls):
    def counted(name):
        def hook(self, *args, **kwargs):
            calls[name] += 1
            return getattr(base, name)(self, *args, **kwargs)

        return hook

    return type(base.__name__, (base,), {name: counted(name) for name in names})


@shows("works", *WORKS)
def test_every_hook_is_called_and_overriding_them_all_changes_nothing(family):
    of_module, of_callback = Counter(), Counter()
    cls = counting(family.cls, OF_MODULES - REFUSED, of_module)
    callback = counting(Callback, OF_CALLBACKS, of_callback)
    callback.state_dict = lambda self: of_callback.update(["state_dict"]) or {"kept": 1}

    def fail(trainer, *_):
        if trainer.global_step > family.end // 2:
            raise ZeroDivisionError

    settings = {"lr_scheduler": "LinearLR", **({"eval_every": 24} if family.is_algorithm else {})}
    model = family(cls, **settings)
    with pytest.raises(ZeroDivisionError):
        fit(model, callbacks=[callback(), LambdaCallback(on_train_batch_end=fail)])
    runner = trainer(callbacks=[callback()])
    runner.fit(model, ckpt_path=last_checkpoint(model))
    runner.test(model, verbose=False)
    assert set(of_module) == OF_MODULES & WORKS and set(of_callback) == OF_CALLBACKS & WORKS
    assert same_weights(model, fit(family(**settings)))


def test_each_optimizer_step_has_its_hooks_in_order_with_gradients_in_place(family):
    seen = []

    def note(name):
        def hook(trainer, model, *args):
            having = {p for p in model.parameters() if p.grad is not None}
            seen.append((name, any(p.grad.any() for p in having)))
            if args and not torch.is_tensor(args[0]):
                assert having == set(args[0].param_groups[0]["params"])

        return hook

    order = ["before_backward", "after_backward", "before_optimizer_step", "before_zero_grad"]
    runner = trainer(callbacks=[LambdaCallback(**{f"on_{name}": note(name) for name in order})])
    runner.fit(family())
    states = [next(iter(optimizer.state.values())) for optimizer in runner.optimizers]
    steps = sum(int(state["step"]) for state in states)
    assert steps and seen == [(name, name != "before_backward") for name in order] * steps
    assert runner.global_step == family.end


class Doubles(SAC):
    def backward(self, loss, *args, **kwargs):
        super().backward(2 * loss, *args, **kwargs)


class Scales(SAC):
    def on_after_backward(self):
        torch._foreach_mul_([p.grad for p in self.parameters() if p.grad is not None], 2)


class Clips(SAC):
    def configure_gradient_clipping(self, optimizer, gradient_clip_val, gradient_clip_algorithm):
        self.clip_gradients(optimizer, 0.01, "norm")


class Hurries(SAC):
    def optimizer_step(self, epoch, batch_idx, optimizer, optimizer_closure):
        optimizer.param_groups[0]["lr"] = 0.02
        optimizer.step(closure=optimizer_closure)


@pytest.mark.parametrize("cls", [Doubles, Scales, Hurries, Clips])
def test_what_a_hook_does_to_a_step_takes_effect(cls):
    def rates(lr):
        return {"optimizer": "SGD", "actor_lr": lr, "critic_lr": lr}

    same = {**rates(0.01), "max_grad_norm": 0.01} if cls is Clips else rates(0.02)
    hooked, plain = fit(tiny(cls, **rates(0.01))), fit(tiny(**same))
    torch.testing.assert_close(hooked.state_dict(), plain.state_dict(), atol=1e-6, rtol=0)


def test_a_subclass_need_not_call_super_in_its_hooks(family):
    names = {
        name for name in OF_MODULES & WORKS if name.startswith("on_") and "transfer" not in name
    }
    names |= {"setup", "teardown", "prepare_data", "configure_model", "validation_step"}
    deaf = type(family.cls.__name__, (family.cls,), dict.fromkeys(names, lambda *_, **__: None))
    settings = {"eval_every": 12} if family.is_algorithm else {}
    stopped = fit(family(deaf, **settings), max_steps=family.end // 2)
    resumed = fit(family(deaf, seed=9, **settings), last_checkpoint(stopped))
    plain = fit(family(**settings))
    assert same_weights(resumed, plain) and summary(resumed.run_dir)["finished"]
    assert logged(resumed, plain.monitor) == logged(plain, plain.monitor)


@pytest.mark.parametrize(
    "hook, body",
    [("training_step", lambda *_: None), ("train_dataloader", lambda _: DataLoader([1, 2]))],
)
def test_replacing_the_stream_or_its_step_is_refused(hook, body):
    with pytest.raises(UserError, match=f"Mine.{hook} must call super"):
        fit(tiny(type("Mine", (SAC,), {hook: body})))


def test_a_hook_can_skip_learning_from_a_round():
    class Idle(SAC):
        def on_train_batch_start(self, batch, batch_idx):
            return -1 if self.global_step > 20 else None

    model = fit(tiny(Idle))
    assert model.progress.updates == 12 and summary(model.run_dir)["finished"]
    assert 24 in logged(model, "eval/return")


def test_callbacks_of_the_module_are_served_and_self_log_reaches_the_records():
    class Own(SAC):
        def configure_callbacks(self):
            return [ModelCheckpoint(filename="{step}", every_n_train_steps=10, save_top_k=-1)]

        def on_before_optimizer_step(self, optimizer):
            self.log("mine", float(self.global_step))

    model = fit(tiny(Own), log_every_n_steps=10)
    names = {path.stem for path in model.run_dir.glob("checkpoints/*.ckpt")}
    assert names == {"best", "last", "step=10", "step=20"}
    assert logged(model, "mine") == {10: 10, 20: 20, 24: 24}


@shows("no effect", *NO_EFFECT)
def test_there_is_no_sanity_check():
    calls = Counter()
    watcher = counting(Callback, {*NO_EFFECT, "on_train_start"}, calls)()
    fit(tiny(), callbacks=[watcher], num_sanity_val_steps=1)
    assert calls == {"on_train_start": 1}


@shows("refused", *REFUSED)
def test_predict_and_other_data_are_refused():
    for data in (None, DataLoader([1])):
        with pytest.raises(UserError, match=r"model\.predict"):
            trainer().predict(tiny(), data)
    for call in ("fit", "validate", "test"):
        with pytest.raises(UserError, match="no dataloaders"):
            getattr(trainer(), call)(tiny(), DataLoader([1]))
