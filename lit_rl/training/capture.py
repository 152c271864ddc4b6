"""``compile``: an off-policy update that is traced once and then runs without Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from lit_rl.messages import UserError, first_line, say
from lit_rl.training import backends
from lit_rl.training.adam import ADAM_IN_PLAIN_OPS
from lit_rl.training.python_state import Attributes, tensors_only
from lit_rl.training.tracing import trace

if TYPE_CHECKING:
    from lit_rl.algorithms.base import Metrics
    from lit_rl.algorithms.off_policy import OffPolicy


class CapturedUpdate:
    """Called like the model's ``update``. Each set of options gets a graph of its own."""

    def __init__(self, model: OffPolicy) -> None:
        self.model, self.on_cpu = model, model.device.type == "cpu"
        self.graphs: dict[tuple[Any, ...], Callable[[Any], Metrics]] = {}
        self.is_eager = False
        self.traced_with: Attributes | None = None
        if obstacle := model.descent.obstacle_to_tracing():
            self._give_up(obstacle)
        elif self.on_cpu:
            backends.require_compiler()
        elif model.device.type != "cuda":
            self._give_up(f"{model.device.type} devices have no way to replay it")

    def _give_up(self, reason: str) -> None:
        say(f"compile: the update runs eagerly, because {reason}.")
        self.is_eager = True

    def __call__(self, batch: Any, **options: Any) -> Metrics:
        key = tuple(options.values())
        if not self.is_eager and self.traced_with and (name := self.traced_with.reassigned()):
            self._give_up(f"{name} was changed, and a graph follows only changes within a buffer")
        if key not in self.graphs and not self.is_eager:
            self._capture(key, batch, options)
        return self.model.update(batch, **options) if self.is_eager else self.graphs[key](batch)

    def _capture(self, key: tuple[Any, ...], batch: Any, options: dict[str, Any]) -> None:
        model = self.model
        batch = batch._make(None if part is None else part.contiguous() for part in batch)
        inputs = _tensors_of(batch)
        state = [*model.parameters(), *model.buffers()]
        state += [tensor for adam in model.adams.values() for tensor in adam.tensors()]
        names: list[str] = []

        def update(*_: Tensor) -> list[Tensor]:
            with tensors_only(model):
                metrics = model.update(batch, **options)
            td_error = [metrics.pop("td_error").detach()] if "td_error" in metrics else []
            names[:] = metrics
            scalars = [value.detach().float() for value in metrics.values()]
            return [torch.stack(scalars) if scalars else torch.zeros(0), *td_error]

        try:
            graph = trace(update, inputs, state, ADAM_IN_PLAIN_OPS if self.on_cpu else None)
        except Exception as error:  # a real mistake shows again in the eager update
            return self._give_up(f"it cannot be traced ({first_line(error)})")
        if self.on_cpu and not self.graphs:
            say("Compiling the update. The first time, this takes up to a minute.")
        backend = backends.compiled if self.on_cpu else backends.cuda_graphed
        try:
            run = backend(graph, inputs, [tensor.detach() for tensor in state])
        except Exception as error:
            if not self.on_cpu:  # nobody asked for it
                return self._give_up(f"it cannot be captured ({first_line(error)})")
            raise UserError(
                f"compile failed ({first_line(error)}). Set compile to false."
            ) from error

        def replay(batch: Any) -> Metrics:
            scalars, *td_error = run(*_tensors_of(batch))
            return dict(zip([*names, "td_error"], [*scalars.unbind(), *td_error], strict=False))

        self.graphs[key], self.traced_with = replay, Attributes(model)


def _tensors_of(batch: Any) -> list[Tensor]:
    return [part.contiguous() for part in batch if part is not None]
