"""What the processes of a data-parallel run tell each other. A lone process is rank 0 of 1.

Every rank must make the same calls in the same order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from lit_rl.support.messages import UserError
from lit_rl.support.seeding import draw_seed, generator_for

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    index: int = 0
    size: int = 1
    on_this_machine: int = 1
    device: torch.device | None = None

    def own_seed(self, seed: int) -> int:
        return draw_seed(generator_for(seed, "rank", self.index)) if self.index else seed

    def any(self, flag: bool) -> bool:
        if self.size == 1:
            return flag
        raised = torch.tensor(int(flag), device=self.device)
        distributed.all_reduce(raised)
        return bool(raised)

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def join(self, items: list[Value]) -> list[Value]:
        """Every rank's items. Cheap when there are none."""
        if self.size == 1 or not self.any(bool(items)):
            return items
        return [item for part in self.gather(items) for item in part]

    def together(self, task: Callable[[], Value]) -> list[Value]:
        """Every rank's result. If one refuses, all do, so that none waits for it."""
        if self.size == 1:
            return [task()]
        outcome: Any
        try:
            outcome = task()
        except UserError as error:
            outcome = error
        outcomes = self.gather(outcome)
        for outcome in outcomes:
            if isinstance(outcome, UserError):
                raise outcome
        return outcomes

    def concatenate(self, rows: Tensor) -> Tensor:
        """Every rank's rows, of which each has as many."""
        if self.size == 1:
            return rows
        parts = [torch.empty_like(rows) for _ in range(self.size)]
        distributed.all_gather(parts, rows.contiguous())
        return torch.cat(parts)

    def average(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        if self.size == 1:
            return tensors
        flat = torch.cat([tensor.flatten() for tensor in tensors])  # one message for all
        distributed.all_reduce(flat)
        parts = (flat / self.size).split([tensor.numel() for tensor in tensors])
        return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]

    def leave(self) -> None:
        """After an error: break the connections, so that the others fail too and do not wait."""
        if self.size > 1 and distributed.is_initialized():
            distributed.destroy_process_group()
