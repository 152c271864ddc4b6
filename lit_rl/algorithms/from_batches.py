"""The base of the algorithms that update from batches of stored transitions."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils._pytree import tree_map_only

from lit_rl.algorithms.base import Algorithm
from lit_rl.algorithms.module import Metrics
from lit_rl.experience.replay.n_step import as_input
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.networks.memory import History
from lit_rl.support.devices import send


class FromBatches(Algorithm):
    @abstractmethod
    def update(self, batch: Transitions) -> Metrics:
        """Learn from one batch, without reading a tensor's value on the host.

        Returns scalars to log, and under ``td_error`` the errors that priorities follow,
        [..., batch].
        """

    def update_options(self) -> dict[str, Any]:
        """Keyword arguments for the next ``update``, which may not read the run's counters."""
        return {}

    def learn(self, batch: Transitions) -> Mapping[str, Tensor | float]:
        update: Any = self._captured_update or self._update_from_raw
        metrics: Metrics = update(batch, **self.update_options())
        return metrics

    def prepare(self, batch: Any) -> Any:
        """Move a batch to the device, and normalise its observations by today's statistics."""
        batch = self._on_device(batch)
        if not self.normalize_obs:
            return batch
        names = [name for name in ("obs", "next_obs") if name in batch._fields]
        return batch._replace(**{name: self._normalised(getattr(batch, name)) for name in names})

    def _on_device(self, batch: Any) -> Any:
        if type(batch.action) is np.ndarray:
            batch = type(batch)._make(map(as_input, batch))
        if batch.action.device == self.device:
            return batch
        return tree_map_only(Tensor, lambda part: send(part, self.device), batch)

    def _update_from_raw(self, batch: Any, **options: Any) -> Metrics:
        return self.update(self.prepare(batch), **options)

    def _normalised(self, obs: Any) -> Any:
        if isinstance(obs, History):
            return obs._replace(obs=self.normalizer(obs.obs))
        return self.normalizer(obs)
