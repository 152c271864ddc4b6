"""Adam that takes gradients straight to the fused kernel."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

NEGLIGIBLE = 1e-30
UPDATES_BETWEEN_FLUSHES = 128  # too few for a moment to decay from NEGLIGIBLE to a subnormal


class Adam(torch.optim.Adam):
    """For small networks, ``step``'s bookkeeping costs more than its arithmetic."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        lr: float,
        eps: float = 1e-8,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__(parameters, lr=lr, eps=eps)
        self.initial_lr, self.max_grad_norm = lr, max_grad_norm
        self.parameters: list[Tensor] = self.param_groups[0]["params"]
        # A tensor, so that a captured update follows its schedule.
        self.lr = torch.tensor(lr, device=self.parameters[0].device)
        for parameter in self.parameters:
            parameter.data = parameter.data.contiguous()  # as the gradients will be
            self.state[parameter] = {
                "step": torch.zeros((), device=parameter.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        self._collect_state()

    def _collect_state(self) -> None:
        states = [self.state[parameter] for parameter in self.parameters]
        self.means = [state["exp_avg"] for state in states]
        self.squares = [state["exp_avg_sq"] for state in states]
        self.count = states[0]["step"].to(self.lr.device)
        for state in states:
            state["step"] = self.count  # one tensor, so that one addition counts for all

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the moments but keep today's settings, so that an override takes effect."""
        super().load_state_dict({**state_dict, "param_groups": self.state_dict()["param_groups"]})
        self._collect_state()

    def scale_lr(self, factor: float) -> None:
        self.param_groups[0]["lr"] = self.initial_lr * factor
        self.lr.fill_(self.initial_lr * factor)

    def tensors(self) -> list[Tensor]:
        """All that ``apply`` uses, but for the parameters."""
        return [self.lr, self.count, *self.means, *self.squares]

    def flush(self) -> None:
        """An idle weight's moments decay to subnormals, which slow a CPU's step tenfold."""
        for moment in (*self.means, *self.squares):
            moment.masked_fill_(moment.abs() < NEGLIGIBLE, 0)

    def clip(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        if self.max_grad_norm is None:
            return gradients
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(list(gradients))))
        return torch._foreach_mul(
            list(gradients), (self.max_grad_norm / (norm + 1e-6)).clamp(max=1)
        )

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """From the parameters' ``grad``, as a loss scaler calls it."""
        self.apply([parameter.grad for parameter in self.parameters])  # type: ignore[misc]

    def apply(self, gradients: Sequence[Tensor]) -> None:
        group = self.param_groups[0]
        with torch.no_grad():
            self.count.add_(1)
            torch._fused_adam_(
                self.parameters,
                # The kernel reads raw memory, and autograd may hand back a transposed view.
                [gradient.contiguous() for gradient in gradients],
                self.means,
                self.squares,
                [],
                [self.count] * len(gradients),
                lr=self.lr,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                weight_decay=group["weight_decay"],
                eps=group["eps"],
                amsgrad=False,
                maximize=False,
            )


def _in_plain_ops(
    parameters: list[Tensor],
    gradients: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    largest_squares: list[Tensor],
    steps: list[Tensor],
    *,
    lr: Tensor,
    beta1: float,
    beta2: float,
    eps: float,
    **unused: Any,
) -> None:
    """The fused kernel's step, in a form that a compiler can merge with the backward pass."""
    step_size = lr / -torch.expm1(steps[0] * math.log(beta1))
    correction = (-torch.expm1(steps[0] * math.log(beta2))).rsqrt()
    # Stacking makes the compiler work these out once, and not for every weight.
    step_size, correction = torch.stack([step_size, correction])
    for parameter, gradient, mean, square in zip(
        parameters, gradients, means, squares, strict=True
    ):
        mean.mul_(beta1).add_(gradient, alpha=1 - beta1)
        square.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        parameter.sub_(step_size * mean / (square.sqrt() * correction + eps))


ADAM_IN_PLAIN_OPS = {torch.ops.aten._fused_adam_.tensor_lr: _in_plain_ops}
