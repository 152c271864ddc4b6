"""Noticing networks that have stopped responding, which nothing else in a run would show."""

from typing import Any

import torch

from lit_rl.algorithms.base import Algorithm
from lit_rl.networks.dormancy import dormant_share, hidden_layers_of, rows_agree
from lit_rl.networks.modes import EvalMode
from lit_rl.support.messages import first_line, say
from lit_rl.support.named_arrays import arrays_of, rows_in
from lit_rl.support.seeding import globals_untouched

ROWS = 256
CHECKS_BEFORE_WARNING = 2


class Vitals:
    def __init__(self, model: Algorithm) -> None:
        self.model, needs = model, model.spaces.needs()
        # An untrained policy may well choose one discrete action everywhere.
        self._can_saturate = "bounded" in needs and "discrete" not in needs
        self._blind_checks, self._has_warned, self._is_off = 0, False, False

    def check(self, obs: Any) -> dict[str, float]:
        """On normalised observations. It leaves weights and random generators as they were."""
        if self._is_off or rows_in(obs) < 2:
            return {}
        try:
            with torch.no_grad(), globals_untouched(), EvalMode(self.model):
                return self._measure(obs)
        except Exception as error:  # a subclass may have changed what its networks take
            self._is_off = True
            say(f"network/dormant_share is not logged: measuring it failed ({first_line(error)}).")
            return {}

    def _measure(self, obs: Any) -> dict[str, float]:
        model = self.model
        memory = torch.zeros(rows_in(obs), model.memory_size, device=model.device)
        with torch.autocast(model.device.type, enabled=False), hidden_layers_of(model) as layers:
            action, _ = model.act_with_memory(obs, memory, False)
            is_blind = bool(layers) and layers[-1].is_constant()
            model._run_critics(obs, action)
        if not all(rows_agree(part.float()) for part in arrays_of(obs)):
            is_saturated = self._can_saturate and rows_agree(action)
            self._blind_checks = (self._blind_checks + 1) * (is_blind or is_saturated)
        if self._blind_checks >= CHECKS_BEFORE_WARNING and not self._has_warned:
            self._has_warned = True
            cause = "last hidden layer has died" if is_blind else "actions are all the same"
            say(
                f"At step {model.progress.steps:,} the policy no longer depends on the "
                f"observation: its {cause}. Unless one action is best everywhere, try a lower "
                "learning rate, layer_norm, normalize_obs or normalize_reward."
            )
        return {"network/dormant_share": dormant_share(layers)} if layers else {}
