"""``step(name, loss)``: direct while nobody could tell the difference, else through Lightning."""

import itertools
import operator
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.callbacks import BaseFinetuning
from torch import Tensor

from lit_rl.integration.trainer import has_callback
from lit_rl.networks.encoder import Encoder
from lit_rl.networks.target import Target
from lit_rl.networks.wiring import Wiring
from lit_rl.optim.adam import Adam
from lit_rl.optim.gradients import clipped, gradients_of
from lit_rl.optim.hooked import HookedStep, who_watches
from lit_rl.optim.plan import OptimizerPlan
from lit_rl.optim.refusals import check_optimizers, refuse_new_parameters
from lit_rl.optim.scheduled import Scheduled
from lit_rl.support.messages import UserError, did_you_mean, say

_hooks_on_grad = operator.attrgetter("_post_accumulate_grad_hooks")


class Optimizers:
    """Whatever ``configure_optimizers`` returned, matched by parameters to the declared names."""

    def __init__(self, module: LightningModule, plan: OptimizerPlan, lr_decay: float) -> None:
        self.module, self.declared, trainer = module, plan.declared, module.trainer
        plan.bring_up_to_date()
        self._follow_wiring()
        check_optimizers(module, plan, lr_decay)
        schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
        self.all = [
            Scheduled(optimizer, [one for one in schedulers if one.optimizer is optimizer])
            for optimizer in trainer.optimizers
        ]
        self.named = {name: self._holding(name) for name in self.declared}
        self.adams = {name: adam for name in self.named if (adam := self._adam_of(name))}
        self._hooked = HookedStep(module, trainer.optimizers)
        self._watcher, self._mixed = who_watches(trainer), trainer.precision.endswith("mixed")
        self._finetunes = has_callback(trainer, BaseFinetuning)
        self._is_used = False
        self._factor: float | None = None
        self._rehearsed: list[str] | None = None
        self.obstacle = self._find_obstacle()
        """Why steps go through Lightning, if they do."""
        self.quiet_spell: object = None
        """Stays the same object while none of the user's code can change the model."""
        self._checked_in: object = None

    def _follow_wiring(self) -> None:
        """Let targets and encoders take in the layers that were replaced or reparametrised."""
        for part in list(self.module.modules()):
            if isinstance(part, Target):
                part.match()
            elif isinstance(part, Encoder):
                part.train(part.training)
        self._wiring = Wiring(self.module)

    def _holding(self, name: str) -> list[Scheduled]:
        own, index = set(self.declared[name].parameters), list(self.declared).index(name)
        if index < len(self.all) and set(self.all[index].parameters()) == own:
            return [self.all[index]]  # another name may train some of them too
        return [one for one in self.all if own.intersection(one.parameters())]

    def _adam_of(self, name: str) -> Adam | None:
        optimizer = self.named[name][0].optimizer
        if type(optimizer) is Adam and {*optimizer.parameters} == {*self.declared[name].parameters}:
            return optimizer if len(self.named[name]) == 1 else None
        return None

    def _find_obstacle(self) -> str | None:
        if self._watcher or torch.is_anomaly_enabled():
            return self._watcher or "detect_anomaly watches each backward pass"
        for name, scheduled in self.named.items():
            if (adam := self.adams.get(name)) is None:
                return f"{type(scheduled[0].optimizer).__name__} steps through Lightning"
            if not adam.can_apply():
                return f"the {name} optimizer's parameters no longer all step alike"
            if adam._optimizer_step_pre_hooks or adam._optimizer_step_post_hooks:
                return f"the {name} optimizer has a step hook"
            if any(map(_hooks_on_grad, adam.parameters)):
                return f"a weight of the {name} optimizer has a hook that reads its grad"
        return None

    def decay(self, factor: float) -> None:
        if factor != self._factor:
            self._factor = factor
            for scheduled in self.all:
                scheduled.decay(factor)

    def begin_round(self) -> None:
        """Between rounds, callbacks may have changed layers, parameters or ``param_groups``."""
        if self.quiet_spell is not None and self.quiet_spell is self._checked_in:
            return
        self._checked_in = self.quiet_spell
        if self._wiring.has_changed():
            refuse_new_parameters(self.module, self.declared)
            self._follow_wiring()
        self.obstacle = self._find_obstacle()

    def step(self, name: str, loss: Tensor) -> None:
        """Only this name's parameters get gradients: a critic's cost an actor nothing."""
        if name not in self.declared:
            hint = did_you_mean(name, self.declared)
            raise UserError(f"optimize: add_optimizer has declared no '{name}'.{hint}")
        max_norm, self._is_used = self.declared[name].max_grad_norm, True
        with torch.autocast(loss.device.type, enabled=False) if self._mixed else nullcontext():
            if self.obstacle is None:
                adam = self.adams[name]
                adam.apply(clipped(gradients_of(loss, adam.parameters), max_norm))
            elif any(parameters := self._trained_by(name)):
                optimizers = [scheduled.optimizer for scheduled in self.named[name]]
                self._hooked(loss, optimizers, *parameters, max_norm)
        if self._rehearsed is None:
            self.step_schedulers(name)
        else:
            self._rehearsed.append(name)

    def mention_if_unused(self) -> None:
        """An update may step ``self.optimizers()`` itself, as Lightning documents."""
        clips = any(declared.max_grad_norm for declared in self.declared.values())
        if not self._is_used and (clips or any(one.schedulers for one in self.all)):
            say("max_grad_norm and lr_scheduler act in self.optimize, which update has not called.")

    def _trained_by(self, name: str) -> tuple[list[Tensor], list[Tensor]]:
        """Of its optimizers' parameters: those declared for it, and those declared for nothing."""
        held = [p for one in self.named[name] for p in one.parameters() if p.requires_grad]
        own = set(self.declared[name].parameters)
        declared = {p for declared in self.declared.values() for p in declared.parameters}
        return [p for p in held if p in own], [p for p in held if p not in declared]

    def step_schedulers(self, name: str) -> None:
        for scheduled in self.named[name]:
            for scheduler in scheduled.schedulers:
                self.module.lr_scheduler_step(scheduler, None)

    @contextmanager
    def rehearsal(self) -> Iterator[list[str]]:
        """For tracing: lists the names that are stepped, and leaves their schedulers alone."""
        self._rehearsed = []
        try:
            yield self._rehearsed
        finally:
            self._rehearsed = None

    def zero_tiny_moments(self) -> None:
        for adam in self.adams.values():
            adam.zero_tiny_moments()

    def header(self) -> dict[str, Any]:
        """What Lightning's states lack: how each was built, and what finetuning has frozen."""
        header: dict[str, Any] = {"optimizers": [scheduled.settings for scheduled in self.all]}
        if self._finetunes:
            header["trained"] = {n: p.requires_grad for n, p in self.module.named_parameters()}
        return header

    def restore(self, header: dict[str, Any], checkpoint: dict[str, Any]) -> None:
        states = checkpoint.get("optimizer_states", ())
        rates = iter(checkpoint.get("lr_schedulers", ()))
        # One that a user saved after the fit has no settings.
        settings = header.get("optimizers") or [{}] * len(states)
        if self._finetunes and self.module.trainer.ckpt_path and "trained" in header:
            # Its callback has put back the saved groups, but frozen as at the start.
            pairs = zip(settings, self.all, strict=False)
            settings = [{**own, "as_built": one.settings["as_built"]} for own, one in pairs]
            for name, parameter in self.module.named_parameters():
                parameter.requires_grad_(header["trained"].get(name, parameter.requires_grad))
        for scheduled, own, state in zip(self.all, settings, states, strict=False):
            own = {**scheduled.settings, "as_built": "", **own}
            scheduled.restore(own, state, list(itertools.islice(rates, int(own["schedulers"]))))
        plugin = self.module.trainer.precision_plugin
        if state := checkpoint.get(type(plugin).__qualname__):  # the loss scale
            plugin.load_state_dict(state)
