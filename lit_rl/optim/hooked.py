"""A gradient step through Lightning's ``manual_backward`` and optimizer wrappers, with hooks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import MixedPrecision, Precision
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor
from torch.optim import Optimizer

from lit_rl.integration.hooks import batch_index, call_hook, wrapped
from lit_rl.integration.trainer import callbacks_of
from lit_rl.optim.gradients import clipped
from lit_rl.support.ranks import Ranks

HOOKS = (
    *("on_before_backward", "on_after_backward"),
    *("on_before_optimizer_step", "on_before_zero_grad"),
)
MODULE_HOOKS = ("backward", "configure_gradient_clipping", "optimizer_step", "optimizer_zero_grad")


def who_watches(trainer: Trainer) -> str | None:
    """What could tell a direct step from Lightning's, if anything."""
    if trainer.world_size > 1:
        return "gradients are averaged over ranks"
    if getattr(trainer.precision_plugin, "scaler", None) is not None:
        return "16-mixed checks each gradient on the host (bf16-mixed does not)"
    for part in (trainer.strategy, trainer.precision_plugin):
        if type(part) not in (SingleDeviceStrategy, Precision, MixedPrecision):
            return f"{type(part).__name__} takes part in each optimizer step"
    owners: list[Any] = [(callback, Callback, HOOKS) for callback in callbacks_of(trainer)]
    owners.append((trainer.lightning_module, LightningModule, HOOKS + MODULE_HOOKS))
    for owner, base, hooks in owners:
        for hook in hooks:
            if overrides(owner, base, hook):
                return f"{type(owner).__name__} watches each optimizer step, in {hook}"
    return None


def overrides(owner: object, base: type, hook: str) -> bool:
    # Not by class: a LambdaCallback sets its hooks on the instance.
    return getattr(getattr(owner, hook), "__func__", None) is not getattr(base, hook)


class HookedStep:
    def __init__(self, module: LightningModule, optimizers: Sequence[Optimizer]) -> None:
        self.module, self.trainer = module, module.trainer
        self.wrappers = {optimizer: wrapped(optimizer, self.trainer) for optimizer in optimizers}

    def __call__(
        self,
        loss: Tensor,
        optimizers: Sequence[Optimizer],
        declared: Sequence[Tensor],
        others: Sequence[Tensor],
        max_norm: float | None,
    ) -> None:
        """``declared`` parameters step even if the loss leaves them out, as in the direct step."""
        module, trainer = self.module, self.trainer
        for parameter in declared:
            parameter.grad = torch.zeros_like(parameter)
        module.manual_backward(loss, inputs=[*declared, *others])
        position = trainer.current_epoch, batch_index(trainer)
        for optimizer in optimizers:
            with optimizer.register_step_pre_hook(partial(self._clip, max_norm)):
                module.optimizer_step(*position, self.wrappers[optimizer], lambda: loss)
            call_hook(trainer, "on_before_zero_grad", optimizer)
            module.optimizer_zero_grad(*position, optimizer)

    def _clip(self, max_norm: float | None, optimizer: Optimizer, args: Any, kwargs: Any) -> Any:
        """Lightning calls on_before_optimizer_step from the closure, and clipping follows that."""
        if closure := kwargs.pop("closure", None):
            closure()
        self.module.configure_gradient_clipping(optimizer, None, None)
        groups = optimizer.param_groups
        gradients = [p.grad for group in groups for p in group["params"] if p.grad is not None]
        if max_norm is not None and gradients:
            torch._foreach_copy_(gradients, list(clipped(gradients, max_norm)))
        return args, kwargs


class AverageGradients(Callback):
    """In place of torch's DDP wrapper, which expects one loss for all parameters."""

    def __init__(self, ranks: Ranks) -> None:
        self.ranks = ranks

    def on_after_backward(self, trainer: Trainer, pl_module: LightningModule) -> None:
        gradients = [one.grad for one in pl_module.parameters() if one.grad is not None]
        torch._foreach_copy_(gradients, list(self.ranks.average(gradients)))
