"""An update, and acting code, that are traced once and then run without Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from lit_rl.graphs.backends import Runner
from lit_rl.graphs.compilation import Compilation
from lit_rl.graphs.python_state import tensors_only
from lit_rl.graphs.tracing import trace
from lit_rl.networks.modes import EvalMode
from lit_rl.support.messages import first_line
from lit_rl.support.named_arrays import arrays_of, each

Metrics = dict[str, Tensor]
Acted = tuple[np.ndarray, np.ndarray]


class CapturedUpdate:
    """Called like ``update``. Each set of options, and each batch size, gets a graph of its own."""

    def __init__(self, update: Callable[..., Metrics], compilation: Compilation) -> None:
        self.update, self.compilation = update, compilation
        self.optimizers = compilation.optimizers
        self.graphs: dict[tuple[Any, ...], Callable[[Any], Metrics] | None] = {}

    def __call__(self, batch: Any, **options: Any) -> Metrics:
        if self.compilation.is_usable():
            for adam in self.optimizers.adams.values():
                adam.send_lr()
            if (key := (batch.action.shape[0], *options.values())) not in self.graphs:
                self.graphs[key] = self._capture(batch, options)
            if replay := self.graphs[key]:
                return replay(batch)
        return self.update(batch, **options)

    def _capture(self, batch: Any, options: dict[str, Any]) -> Callable[[Any], Metrics] | None:
        compilation, model, optimizers = self.compilation, self.compilation.model, self.optimizers
        batch = tree_map_only(Tensor, Tensor.clone, tree_map_only(Tensor, Tensor.contiguous, batch))
        inputs = _tensors_of(batch)
        state = [*model.parameters(), *model.buffers()]
        state += [tensor for adam in optimizers.adams.values() for tensor in adam.tensors()]
        names: list[str] = []

        def update(*_: Tensor) -> list[Tensor]:
            with tensors_only(model, compilation.run_state):
                metrics = self.update(batch, **options)
            td_error = [metrics.pop("td_error").detach()] if "td_error" in metrics else []
            names[:] = metrics
            scalars = [value.detach().float() for value in metrics.values()]
            return [torch.stack(scalars) if scalars else torch.zeros(0), *td_error]

        try:
            with optimizers.rehearsal() as stepped:
                graph = trace(update, inputs, state, compilation.decompositions)
        except Exception as error:  # a real mistake shows again in the eager update
            compilation.give_up(f"it cannot be traced ({first_line(error)})")
            return None
        for name in stepped:
            if stepped.count(name) > 1 and optimizers.named[name][0].schedulers:
                compilation.give_up(f"the {name} optimizer's rate changes within an update")
                return None
        what = "another form of the update" if self.graphs else "the update"
        if (run := compilation.runner(what, graph, inputs, state)) is None:
            return None

        def replay(batch: Any) -> Metrics:
            scalars, *td_error = run(*_tensors_of(batch))
            for name in stepped:
                optimizers.step_schedulers(name)
            return dict(zip([*names, "td_error"], [*scalars.unbind(), *td_error], strict=False))

        return replay


def _tensors_of(batch: Any) -> list[Tensor]:
    parts = batch if isinstance(batch.obs, Tensor) else tree_leaves(batch)  # the second is slow
    return [part.contiguous() for part in parts if part is not None]


class CapturedPolicy:
    """Exploration. Acting code that cannot be traced is left to ``eager``.

    ``explore`` takes observations, memory, and the value that ``level`` gives at each step.
    """

    def __init__(
        self,
        eager: Callable[[Any, np.ndarray], Acted],
        explore: Callable[[Any, Tensor, Tensor], tuple[Tensor, Tensor]],
        level: Callable[[], float],
        compilation: Compilation,
    ) -> None:
        self.eager, self.explore, self.level, self.compilation = eager, explore, level, compilation
        self._graph: Runner | None = None
        self._was_tried = False

    def __call__(self, obs: Any, memory: np.ndarray) -> Acted:
        if self.compilation.is_usable():
            if not self._was_tried:
                self._graph, self._was_tried = self._capture(obs, memory), True
            if self._graph is not None:
                values = *arrays_of(obs), memory, self.level()
                for room, value in zip(self._rooms, values, strict=True):
                    room[...] = value
                action, after = self._graph(*self._on_host)
                return action.numpy(force=True), after.numpy(force=True)
        return self.eager(obs, memory)

    def _capture(self, obs: Any, memory: np.ndarray) -> Runner | None:
        compilation, model = self.compilation, self.compilation.model

        def copied(values: Any) -> Tensor:
            return torch.tensor(values, device=compilation.device).contiguous()

        given, before, level = each(copied, obs), copied(memory), copied(np.float32(self.level()))
        inputs, state = [*arrays_of(given), before, level], [*model.parameters(), *model.buffers()]
        self._on_host = [tensor.cpu() for tensor in inputs]
        self._rooms = [tensor.numpy() for tensor in self._on_host]

        def act(*_: Tensor) -> list[Tensor]:
            with torch.no_grad(), EvalMode(model), tensors_only(model, compilation.run_state):
                # Copies, since the next call writes over the inputs.
                return [result.clone() for result in self.explore(given, before, level)]

        try:
            graph = trace(act, inputs, state, compilation.decompositions)
        except Exception:
            return None
        return compilation.runner("the policy", graph, inputs, state)
