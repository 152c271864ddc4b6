"""Which optimizers an algorithm asks for, and what the user wants them to be."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lit_rl.optim.adam import Adam
from lit_rl.support.imports import import_recipe
from lit_rl.support.messages import UserError

SETTINGS_OF_OUR_ADAM = {"betas", "eps", "weight_decay"}
MODULES = {"optimizer": "torch.optim", "lr_scheduler": "torch.optim.lr_scheduler"}


class Declared(NamedTuple):
    """What one kind of loss trains, and how."""

    parameters: list[nn.Parameter]
    lr: float
    eps: float
    max_grad_norm: float | None
    modules: Sequence[nn.Module] = ()
    frozen: Sequence[nn.Parameter] = ()
    """Those of the modules' parameters that were left out."""

    def up_to_date(self) -> "Declared":
        """With the parameters that the modules have now: ``weight_norm``, say, makes new ones."""
        if not self.modules:
            return self
        now = dict.fromkeys(one for module in self.modules for one in module.parameters())
        known = {*self.parameters, *self.frozen}
        # Those that stay keep their order, which a saved optimizer's state goes by.
        kept = [one for one in self.parameters if one in now]
        new = [one for one in now if one not in known and one.requires_grad]
        return self._replace(parameters=kept + new)


@dataclass
class OptimizerPlan:
    optimizer: Any = None
    lr_scheduler: Any = None
    declared: dict[str, Declared] = field(default_factory=dict)

    def optimizer_recipe(self) -> tuple[Any, dict[str, Any]]:
        return _recipe("optimizer", self.optimizer or torch.optim.Adam, Optimizer)

    def scheduler_recipe(self) -> tuple[Any, dict[str, Any]]:
        return _recipe("lr_scheduler", self.lr_scheduler, LRScheduler)

    def bring_up_to_date(self) -> None:
        """Take in the parameters that were put into the networks after they were declared."""
        self.declared.update({name: one.up_to_date() for name, one in self.declared.items()})

    def build(self, with_frozen: bool = True) -> Any:
        """As ``configure_optimizers`` returns them."""
        self.bring_up_to_date()
        optimizers = [self._optimizer(one, with_frozen) for one in self.declared.values()]
        return [self._scheduled(one) for one in optimizers] if self.lr_scheduler else optimizers

    def _optimizer(self, declared: Declared, with_frozen: bool) -> Optimizer:
        held = [p for p in declared.parameters if with_frozen or p.requires_grad]
        held = held or declared.parameters  # an optimizer cannot be empty
        cls, settings = self.optimizer_recipe()
        if "lr" in settings:
            raise UserError(
                "optimizer takes no lr: each of the algorithm's optimizers keeps its own. "
                "Set the model's lr, or its actor_lr and critic_lr."
            )
        if issubclass(cls, torch.optim.Adam):
            settings = {"eps": declared.eps, **settings}
        if "betas" in settings and isinstance(settings["betas"], list):  # YAML may give 0 for 0.0
            settings["betas"] = tuple(map(float, settings["betas"]))
        if cls is torch.optim.Adam and settings.keys() <= SETTINGS_OF_OUR_ADAM:
            cls = Adam
        made: Optimizer = _made("optimizer", cls, held, lr=declared.lr, **settings)
        return made

    def _scheduled(self, optimizer: Optimizer) -> OptimizerLRSchedulerConfig:
        cls, settings = self.scheduler_recipe()
        scheduler = _made("lr_scheduler", cls, optimizer, **settings)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }


def spelt_out(argument: str, entry: Any) -> Any:
    """With the whole import path that jsonargparse needs, whose dotted flags drop ``init_args``."""
    if argument not in MODULES or not isinstance(entry, dict) or "class_path" not in entry:
        return entry
    settings = dict(entry)
    path, given = settings.pop("class_path"), settings.pop("init_args", None) or {}
    if isinstance(path, str) and path.isidentifier():
        path = f"{MODULES[argument]}.{path}"
    return {"class_path": path, "init_args": given | settings if isinstance(given, dict) else given}


def _recipe(argument: str, entry: Any, base: type) -> tuple[Any, dict[str, Any]]:
    module = MODULES[argument]
    cls, settings = import_recipe(spelt_out(argument, entry), argument, module)
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise UserError(f"{argument} must name a subclass of {module}.{base.__name__}, not {cls}.")
    return cls, settings


def _made(argument: str, cls: type, subject: Any, **settings: Any) -> Any:
    try:
        return cls(subject, **settings)
    except (TypeError, ValueError) as error:
        raise UserError(f"{argument}: {cls.__name__}: {error}. Check its init_args.") from error
