"""One gradient step, the same for every algorithm and precision."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from lightning import Callback, Trainer
from torch import Tensor

from lit_rl.training.adam import Adam
from lit_rl.training.trainer_setup import ranks_of


def gradients_of(loss: Tensor, parameters: Sequence[Tensor]) -> Sequence[Tensor]:
    """``autograd.grad``, with zeros for what the loss does not depend on."""
    if not (loss.is_cpu and loss.requires_grad and loss.dim() == 0):
        return torch.autograd.grad(loss, parameters, materialize_grads=True)
    # Straight to the engine: for small networks, the checks on the way take a twentieth of a step.
    found = torch.autograd.Variable._execution_engine.run_backward(
        (loss,), (torch.ones_like(loss),), False, False, tuple(parameters), True, False
    )
    pairs = zip(found, parameters, strict=True)
    return [
        torch.zeros_like(weight) if gradient is None else gradient for gradient, weight in pairs
    ]


class Descent:
    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.ranks = trainer, ranks_of(trainer)
        self.scaler = getattr(trainer.precision_plugin, "scaler", None)
        self.mixed = trainer.precision.endswith("mixed")
        self.listeners = [
            callback
            for callback in trainer.callbacks  # type: ignore[attr-defined]
            # A LambdaCallback sets its hooks on the instance.
            if getattr(callback.on_before_optimizer_step, "__func__", None)
            is not Callback.on_before_optimizer_step
        ]

    def obstacle_to_tracing(self) -> str | None:
        if self.scaler is not None:
            return "16-mixed checks each gradient on the host (bf16-mixed does not)"
        if self.listeners:
            return f"{type(self.listeners[0]).__name__} watches each optimizer step"
        return "gradients are averaged over ranks" if self.ranks.size > 1 else None

    def step(self, optimizer: Adam, loss: Tensor) -> None:
        """Only this optimizer's parameters get gradients: a critic's cost an actor nothing."""
        with torch.autocast(loss.device.type, enabled=False) if self.mixed else nullcontext():
            if self.scaler is not None:
                loss = self.scaler.scale(loss)
            gradients = self.ranks.average(gradients_of(loss, optimizer.parameters))
            if self.scaler is None and not self.listeners:
                optimizer.apply(optimizer.clip(gradients))
            else:
                self._step_through_grad_fields(optimizer, gradients)

    def _step_through_grad_fields(self, optimizer: Adam, gradients: Sequence[Tensor]) -> None:
        """The slower way that a loss scaler and gradient-watching callbacks need."""
        gradients = [
            gradient.clone(memory_format=torch.contiguous_format) for gradient in gradients
        ]
        for parameter, gradient in zip(optimizer.parameters, gradients, strict=True):
            parameter.grad = gradient
        if self.scaler is not None:
            self.scaler.unscale_(optimizer)
        for callback in self.listeners:
            callback.on_before_optimizer_step(
                self.trainer, self.trainer.lightning_module, optimizer
            )
        if self.scaler is None:
            optimizer.apply(optimizer.clip(gradients))
        else:
            torch._foreach_copy_(gradients, list(optimizer.clip(gradients)))
            self.scaler.step(optimizer)
            self.scaler.update()
        optimizer.zero_grad()
