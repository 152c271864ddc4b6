"""An update that is traced once and then runs without Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from lit_rl.graphs.compilation import Compilation
from lit_rl.graphs.python_state import tensors_only

Metrics = dict[str, Any]


class CapturedUpdate:
    """Called like ``update``. Each set of options, and each batch size, gets a graph of its own.

    On a CPU a graph's metrics are floats, and the next call writes over its ``td_error``.
    ``convert`` makes a batch fit for ``update``. A graph of C can do without.
    """

    def __init__(
        self,
        update: Callable[..., Metrics],
        compilation: Compilation,
        convert: Callable[[Any], Any] = lambda batch: batch,
    ) -> None:
        self.update, self.compilation, self.convert = update, compilation, convert
        self.optimizers = compilation.optimizers
        self.graphs: dict[tuple[Any, ...], Callable[[Any], Metrics] | None] = {}

    def __call__(self, batch: Any, **options: Any) -> Metrics:
        if self.compilation.is_usable():
            for adam in self.optimizers.adams.values():
                adam.send_lr()
            if (key := (batch.action.shape[0], *options.values())) not in self.graphs:
                self.graphs[key] = self._capture(self.convert(batch), options)
            if replay := self.graphs[key]:
                return replay(batch)
        return self.update(self.convert(batch), **options)

    def _capture(self, batch: Any, options: dict[str, Any]) -> Callable[[Any], Metrics] | None:
        compilation, optimizers = self.compilation, self.optimizers
        leaves, structure = tree_flatten(batch)
        names: list[str] = []
        stepped: list[str] = []

        def update(*tensors: Tensor) -> list[Tensor]:
            given = iter(tensors)
            own = tree_unflatten([one if one is None else next(given) for one in leaves], structure)
            with (
                optimizers.rehearsal() as steps,
                tensors_only(compilation.model, compilation.run_state),
            ):
                metrics = self.update(own, **options)
            for name in steps:
                if steps.count(name) > 1 and optimizers.named[name][0].schedulers:
                    raise RuntimeError(f"the {name} optimizer's rate changes within an update")
            td_error = [metrics.pop("td_error").detach()] if "td_error" in metrics else []
            names[:], stepped[:] = metrics, steps
            scalars = [value.detach().float() for value in metrics.values()]
            return [torch.stack(scalars) if scalars else torch.zeros(0), *td_error]

        inputs = [one.clone(memory_format=torch.contiguous_format) for one in _tensors_of(batch)]
        what = "another form of the update" if self.graphs else "the update"
        if (run := compilation.runner(what, update, inputs)) is None:
            return None
        takes_arrays = compilation.takes_arrays
        keys, split = [*names, "td_error"], Tensor.tolist if compilation.on_cpu else Tensor.unbind

        def replay(batch: Any) -> Metrics:
            scalars, *td_error = run(*_tensors_of(batch if takes_arrays else self.convert(batch)))
            for name in stepped:
                optimizers.step_schedulers(name)
            return dict(zip(keys, [*split(scalars), *td_error], strict=False))

        return replay


def _tensors_of(batch: Any) -> list[Tensor]:
    parts = (
        batch if type(batch.obs) in (Tensor, np.ndarray) else tree_leaves(batch)
    )  # the second is slow
    return [part for part in parts if part is not None]
