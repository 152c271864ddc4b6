"""``compile``: whether a run's graphs may be used now, and making one."""

import time
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import GraphModule

from lit_rl.graphs import backends
from lit_rl.graphs.python_state import Frozen
from lit_rl.optim.optimizers import Optimizers
from lit_rl.storage.progress import Progress
from lit_rl.support.messages import UserError, first_line, say


class Compilation:
    """Shared by the update and the acting code, which turn eager together and for good.

    ``run_state`` names the model's attributes that a graph may not read, since they change.
    ``unread`` names those that no graph is known to read, which a callback may change freely.
    Before ``first_step`` the run is eager.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizers: Optimizers,
        device: torch.device,
        progress: Progress,
        *,
        was_asked_for: bool,
        run_state: Sequence[str],
        unread: Collection[str] = (),
        first_step: float = 0,
    ) -> None:
        self.model, self.optimizers, self.progress = model, optimizers, progress
        self.device, self.on_cpu, self.was_asked_for = device, device.type == "cpu", was_asked_for
        self.decompositions = backends.EASIER_TO_MERGE if self.on_cpu else None
        self.run_state, self._unread = run_state, {*unread, *run_state}
        self.is_eager, self.first_step = False, first_step
        self._runners: list[backends.Runner] = []
        self._traced_with: tuple[Frozen, list[Any]] | None = None
        if reason := optimizers.obstacle or progress.eager_because:
            (self._turn_eager if was_asked_for else self.give_up)(reason)
        elif self.on_cpu:
            backends.require_compiler()
        elif device.type != "cuda":
            self._turn_eager(f"{device.type} devices have no way to replay it")

    def _turn_eager(self, reason: str) -> None:
        say(f"compile: the update runs eagerly, because {reason}.")
        self.close()

    def close(self) -> None:
        """Free the graphs now, and not whenever the collector finds those who used them."""
        self.is_eager = True
        self._runners.clear()

    def give_up(self, reason: str) -> None:
        """Also after a resume, which would otherwise round as a graph does."""
        self._turn_eager(reason)
        if self.was_asked_for:
            self.progress.eager_because = reason
        else:
            self.progress.compiles = False  # asking for it can still turn it on again

    def is_usable(self) -> bool:
        if self.progress.steps < self.first_step:
            return False
        if not self.is_eager and (reason := self.optimizers.obstacle or self._outdated()):
            self.give_up(reason)
        return not self.is_eager

    def _constants(self) -> list[Any]:
        return [adam.constants() for adam in self.optimizers.adams.values()]

    def _outdated(self) -> str | None:
        if self._traced_with is None:
            self._traced_with = Frozen(self.model, self._unread), self._constants()
        frozen, constants = self._traced_with
        if name := frozen.changed():
            return f"{name} was changed, and a graph follows only changes within a buffer"
        if constants != self._constants():
            return "param_groups were changed, and a graph follows only their lr"
        if frozen.has_hooks():
            return "a module or a weight has a hook, which a graph would not call"
        return None

    def runner(
        self, what: str, graph: GraphModule, inputs: Sequence[Tensor], state: Sequence[Tensor]
    ) -> backends.Runner | None:
        """None where that fails, and nobody asked for it."""
        state, began = [tensor.detach() for tensor in state], time.monotonic()
        try:
            if not self.on_cpu:
                return self._owned(backends.cuda_graphed(graph, inputs, state))
            say(f"Compiling {what}, which can take a minute or two the first time ...")
            run = backends.compiled(graph, inputs, state)
        except Exception as error:
            if self.on_cpu and self.was_asked_for:
                message = f"compile failed ({first_line(error)}). Set compile to false."
                raise UserError(message) from error
            self.give_up(f"it cannot be captured ({first_line(error)})")
            return None
        say(f"Compiled in {time.monotonic() - began:.0f} s.")
        return self._owned(run)

    def _owned(self, run: backends.Runner) -> backends.Runner:
        """A way to call ``run`` that does not keep it alive after ``close``."""
        runners, index = self._runners, len(self._runners)
        runners.append(run)
        return lambda *inputs: runners[index](*inputs)
