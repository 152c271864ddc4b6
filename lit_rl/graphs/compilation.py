"""``compile``: whether a run's graphs may be used now, and making one."""

import time
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lit_rl.graphs import cuda, inductor
from lit_rl.graphs.agreement import Function
from lit_rl.graphs.c import compiler, library
from lit_rl.graphs.c.rewrites import rewrite
from lit_rl.graphs.graph import Unsupported
from lit_rl.graphs.python_state import Frozen
from lit_rl.graphs.runner import Runner
from lit_rl.graphs.tracing import trace
from lit_rl.optim.optimizers import Optimizers
from lit_rl.storage.progress import Progress
from lit_rl.support.messages import UserError, first_line, say


class Untraceable(Exception):
    pass


class Compilation:
    """Shared by the update and the acting code, which turn eager together and for good.

    ``run_state`` names the model's attributes that a graph may not read, since they change.
    ``unread`` names those that no graph is known to read, which a callback may change freely.
    Before ``first_step`` the run is eager. ``is_long`` says whether it would repay Inductor.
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
        is_long: bool = True,
    ) -> None:
        self.model, self.optimizers, self.progress = model, optimizers, progress
        self.device, self.on_cpu, self.was_asked_for = device, device.type == "cpu", was_asked_for
        self.run_state, self._unread = run_state, {*unread, *run_state}
        self.is_eager, self.first_step, self.is_long = False, first_step, is_long
        self.takes_arrays = self.on_cpu
        """Whether the graphs made so far take NumPy's arrays as well as tensors."""
        self._runners: list[Function] = []
        self._checked_in: object = None
        self._traced_with: tuple[Frozen, list[Any]] | None = None
        if reason := optimizers.obstacle or progress.eager_because:
            (self._turn_eager if was_asked_for else self.give_up)(reason)
        elif self.on_cpu and compiler.find_compiler() is None:
            raise UserError(f"compile is true, but {compiler.why_none()} Or set compile to false.")
        elif device.type not in ("cpu", "cuda"):
            self._turn_eager(f"{device.type} devices have no way to replay it")

    def _turn_eager(self, reason: str) -> None:
        say(f"compile: the update runs eagerly, because {reason}.")
        self.close()

    def close(self) -> None:
        """Free the graphs now, and not whenever the collector finds those who used them."""
        self.is_eager = True
        self._runners.clear()

    def give_up(self, reason: str) -> None:
        """Run eagerly from now on. This is stored, so that a resume rounds the same way."""
        self._turn_eager(reason)
        if self.was_asked_for:
            self.progress.eager_because = reason
        else:
            self.progress.compiles = False  # asking for it can still turn it on again

    def is_usable(self) -> bool:
        if self.progress.steps < self.first_step:
            return False
        spell = self.optimizers.quiet_spell
        if not self.is_eager and (spell is None or spell is not self._checked_in):
            self._checked_in = spell
            if reason := self.optimizers.obstacle or self._outdated():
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

    def runner(self, what: str, function: Function, inputs: Sequence[Tensor]) -> Function | None:
        """The function as a graph, or None if the run has had to turn eager."""
        try:
            if self.on_cpu:
                return self._owned(self._compiled(what, function, inputs))
            return self._owned(cuda.cuda_graphed(function, inputs, self._state()))
        except Untraceable as error:  # a real mistake shows again in the eager update
            self.give_up(f"it cannot be traced ({error})")
        except Exception as error:
            if self.on_cpu and self.was_asked_for and not isinstance(error, library.Disagreement):
                message = f"compile failed ({first_line(error)}). Set compile to false."
                raise UserError(message) from error
            self.give_up(
                f"it cannot be {'compiled' if self.on_cpu else 'captured'} ({first_line(error)})"
            )
        return None

    def _compiled(self, what: str, function: Function, inputs: Sequence[Tensor]) -> Function:
        began = time.monotonic()
        try:
            run: Function = self._as_c(function, inputs)
        except Unsupported as lack:
            if not self.is_long:
                raise
            say(f"Compiling {what} with Inductor, since {lack}. That can take a minute or two ...")
            run, self.takes_arrays = inductor.compiled(function, inputs, self._state()), False
        say(f"Compiled {what} in {time.monotonic() - began:.1f} s.")
        return run

    def _as_c(self, function: Function, inputs: Sequence[Tensor]) -> Runner:
        try:
            graph, state = trace(function, inputs, rewrite)
        except Unsupported:
            raise
        except Exception as error:
            raise Untraceable(first_line(error)) from error
        program = library.checked_library(graph, state, function, inputs, torch.get_num_threads())
        return Runner(program, state)

    def _state(self) -> list[Tensor]:
        moments = [one for adam in self.optimizers.adams.values() for one in adam.tensors()]
        return [*self.model.parameters(), *self.model.buffers(), *moments]

    def _owned(self, run: Function) -> Function:
        """A way to call ``run`` that does not keep it alive after ``close``."""
        runners, index = self._runners, len(self._runners)
        runners.append(run)
        return lambda *inputs: runners[index](*inputs)
