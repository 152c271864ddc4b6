"""Behaviour cloning (Pomerleau 1989)."""

from typing import Any

from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.offline.base import Offline
from lit_rl.algorithms.offline.settings import BCSettings
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.settings.arguments import takes


class BC(Offline):
    """Behaviour cloning: a copy of whatever made a log, for Box or Discrete actions."""

    @takes(BCSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.add_optimizer("actor", self.actor, lr=self._settings.lr)

    def update(self, batch: Transitions) -> Metrics:
        loss = -self.actor(batch.obs).log_prob(batch.action).mean()
        self.optimize("actor", loss)
        return {"loss/actor": loss}
