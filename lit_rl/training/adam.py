"""Adam that takes gradients straight to the fused kernel."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn


class Adam(torch.optim.Adam):
    """For small networks, ``step``'s bookkeeping costs more than its arithmetic."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        lr: float,
        eps: float = 1e-8,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__(parameters, lr=lr, eps=eps, fused=True)
        self.initial_lr, self.max_grad_norm = lr, max_grad_norm
        self.parameters: list[Tensor] = self.param_groups[0]["params"]
        for parameter in self.parameters:
            self.state[parameter] = {
                "step": torch.zeros((), device=parameter.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        self._collect_state()

    def _collect_state(self) -> None:
        self.steps, self.means, self.squares = (
            [self.state[parameter][key] for parameter in self.parameters]
            for key in ("step", "exp_avg", "exp_avg_sq")
        )
        # Views of one tensor, so that one addition counts a step for all.
        self._all_steps = torch.stack(self.steps)
        self.steps = list(self._all_steps.unbind())
        for parameter, step in zip(self.parameters, self.steps, strict=True):
            self.state[parameter]["step"] = step

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the moments but keep today's settings, so that an override takes effect."""
        super().load_state_dict({**state_dict, "param_groups": self.state_dict()["param_groups"]})
        self._collect_state()

    def scale_lr(self, factor: float) -> None:
        self.param_groups[0]["lr"] = self.initial_lr * factor

    def clip(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        if self.max_grad_norm is None:
            return gradients
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(list(gradients))))
        return torch._foreach_mul(
            list(gradients), (self.max_grad_norm / (norm + 1e-6)).clamp(max=1)
        )

    def apply(self, gradients: Sequence[Tensor]) -> None:
        group = self.param_groups[0]
        with torch.no_grad():
            self._all_steps.add_(1)
            torch._fused_adam_(
                self.parameters,
                # The kernel reads raw memory, and autograd may hand back a transposed view.
                [gradient.contiguous() for gradient in gradients],
                self.means,
                self.squares,
                [],
                self.steps,
                lr=group["lr"],
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                weight_decay=group["weight_decay"],
                eps=group["eps"],
                amsgrad=False,
                maximize=False,
            )
