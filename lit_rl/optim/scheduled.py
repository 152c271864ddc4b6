"""An optimizer with its schedulers: their rates, and their state across a resume."""

import warnings
from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from lit_rl.support.messages import say


class Scheduled:
    def __init__(self, optimizer: Optimizer, schedulers: Sequence[Any]) -> None:
        self.optimizer, self.schedulers = optimizer, schedulers
        groups = [{**group, "params": len(group["params"])} for group in optimizer.param_groups]
        self.settings = {
            "class": type(optimizer).__name__,
            "schedulers": str(len(schedulers)),
            "as_built": repr([groups, [(type(s).__name__, s.state_dict()) for s in schedulers]]),
        }

    def parameters(self) -> list[Tensor]:
        return [one for group in self.optimizer.param_groups for one in group["params"]]

    def decay(self, factor: float) -> None:
        """Set each rate to this share of its start. One that was set by hand falls from there."""
        for group in self.optimizer.param_groups:
            start, before = group.get("undecayed_lr", group["lr"]), group.get("lr_factor", 1.0)
            if group["lr"] != start * before:
                start = group["lr"] / (before or 1.0)
            group.update(lr=start * factor, undecayed_lr=start, lr_factor=factor)

    def restore(self, settings: dict[str, str], saved: Any, schedulers: Sequence[Any]) -> None:
        """All of it if the settings are the same. Else the moments, so that overrides count."""
        groups = self.optimizer.state_dict()["param_groups"]
        layouts = ([group["params"] for group in each] for each in (groups, saved["param_groups"]))
        if settings["class"] != self.settings["class"] or next(layouts) != next(layouts):
            say(f"The saved optimizer is of another kind, so {self.settings['class']} starts anew.")
        elif settings == self.settings:
            self.optimizer.load_state_dict(saved)
            for scheduler, state in zip(self.schedulers, schedulers, strict=True):
                scheduler.load_state_dict(state)
            return
        else:
            self.optimizer.load_state_dict({"state": saved["state"], "param_groups": groups})
        with warnings.catch_warnings(action="ignore"):  # that the optimizer has not stepped
            for _ in range(schedulers[0].get("last_epoch", 0) if schedulers else 0):
                for scheduler in self.schedulers:
                    scheduler.step()
