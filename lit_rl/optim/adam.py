"""Adam that can take gradients straight to the fused kernel."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

NEGLIGIBLE = 1e-30
UPDATES_BETWEEN_ZEROINGS = 128  # too few for a moment to decay from NEGLIGIBLE to a subnormal


class Adam(torch.optim.Adam):
    """For small networks, torch's bookkeeping costs more than its arithmetic.

    ``apply`` skips it. ``step`` serves any groups and gradients, and rounds as ``apply`` does.
    """

    _opt_called = True  # else a scheduler would warn that step was never called

    def __init__(self, parameters: Iterable[nn.Parameter], **settings: Any) -> None:
        super().__init__(parameters, **settings)
        self.parameters: list[Tensor] = list(self.param_groups[0]["params"])
        # A tensor, so that a captured update follows param_groups.
        self.lr, self._lr_sent = torch.zeros((), device=self.parameters[0].device), 0.0
        self._collect_state()

    def _state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        state: dict[str, Tensor] = self.state[parameter]
        if not state:
            parameter.data = parameter.data.contiguous()  # as the gradients will be
            state["step"] = self.lr.new_zeros(())
            state["exp_avg"], state["exp_avg_sq"] = (torch.zeros_like(parameter) for _ in "12")
        return state

    def _collect_state(self) -> None:
        states = [self._state_of(parameter) for parameter in self.parameters]
        self.means = [state["exp_avg"] for state in states]
        self.squares = [state["exp_avg_sq"] for state in states]
        # One tensor, so that one addition counts for all.
        self.counts = torch.stack([state["step"].to(self.lr.device) for state in states])
        for state, count in zip(states, self.counts, strict=True):
            state["step"] = count
        self._counts_agree = len(self.counts.unique()) == 1

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._collect_state()

    def can_apply(self) -> bool:
        """Whether all parameters still learn together, by the plain rule."""
        group, *others = self.param_groups
        return (
            self._counts_agree
            and not (others or group["amsgrad"] or group["maximize"])
            and not group["decoupled_weight_decay"]
            and all(parameter.requires_grad for parameter in self.parameters)
        )

    def constants(self) -> tuple[Any, ...]:
        """The settings that a captured ``apply`` holds as they were."""
        group = self.param_groups[0]
        return (*group["betas"], group["eps"], group["weight_decay"])

    def tensors(self) -> list[Tensor]:
        """All that ``apply`` uses, but for the parameters."""
        return [self.lr, self.counts, *self.means, *self.squares]

    def send_lr(self) -> None:
        if (lr := float(self.param_groups[0]["lr"])) != self._lr_sent:
            self.lr.fill_(lr)
            self._lr_sent = lr

    def zero_tiny_moments(self) -> None:
        """Zero the moments of idle weights. As subnormals they would slow a CPU's step tenfold."""
        for moment in (*self.means, *self.squares):
            moment.masked_fill_(moment.abs() < NEGLIGIBLE, 0)

    def apply(self, gradients: Sequence[Tensor]) -> None:
        self.send_lr()
        with torch.no_grad():
            counts = [self.counts.add_(1)[0]] * len(gradients)
            group, moments = self.param_groups[0], (self.means, self.squares)
            _fused(group, self.lr, self.parameters, gradients, *moments, [], counts)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            if parameters := [one for one in group["params"] if one.grad is not None]:
                self._step_group(group, parameters)
        if len({parameter.grad is None for parameter in self.parameters}) > 1:
            self._counts_agree = False
        return loss

    @torch.no_grad()
    def _step_group(self, group: dict[str, Any], parameters: list[Any]) -> None:
        states = [self._state_of(parameter) for parameter in parameters]
        means, squares, counts = (
            [state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step")
        )
        largest = [
            state.setdefault("max_exp_avg_sq", torch.zeros_like(state["exp_avg"]))
            for state in states
            if group["amsgrad"]
        ]
        torch._foreach_add_(counts, 1)
        gradients, lr = [one.grad for one in parameters], self.lr.new_full((), float(group["lr"]))
        _fused(group, lr, parameters, gradients, means, squares, largest, counts)


def _fused(
    group: dict[str, Any],
    lr: Tensor,
    parameters: list[Tensor],
    gradients: Sequence[Tensor],
    *state: list[Tensor],
) -> None:
    kernel: Any = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
    kernel(
        parameters,
        # The kernel reads raw memory, and autograd may hand back a transposed view.
        [gradient.contiguous() for gradient in gradients],
        *state,
        lr=lr,
        beta1=group["betas"][0],
        beta2=group["betas"][1],
        weight_decay=group["weight_decay"],
        eps=group["eps"],
        amsgrad=group["amsgrad"],
        maximize=group["maximize"],
    )


def adam_in_plain_ops(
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
    weight_decay: float,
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
        if weight_decay:
            gradient = gradient + weight_decay * parameter
        mean.mul_(beta1).add_(gradient, alpha=1 - beta1)
        square.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        parameter.sub_(step_size * mean / (square.sqrt() * correction + eps))
