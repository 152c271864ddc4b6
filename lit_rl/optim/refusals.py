"""Optimizers and schedulers that cannot do what the user meant."""

from lightning import LightningModule
from torch import Tensor
from torch.optim import LBFGS
from torch.optim.lr_scheduler import ReduceLROnPlateau

from lit_rl.optim.plan import Declared, OptimizerPlan
from lit_rl.support.messages import UserError, say


def check_optimizers(module: LightningModule, plan: OptimizerPlan, lr_decay: float) -> None:
    trainer, hook = module.trainer, f"{type(module).__name__}.configure_optimizers"
    for optimizer in trainer.optimizers:
        if isinstance(optimizer, LBFGS):
            raise UserError(
                "optimizer: LBFGS recomputes its loss, which an update cannot. Use Adam."
            )
        if optimizer.defaults.get("fused") and getattr(trainer.precision_plugin, "scaler", None):
            raise UserError(
                "optimizer: under 16-mixed, fused hides the true gradients. Leave it off."
            )
    for config in trainer.lr_scheduler_configs:
        name = type(config.scheduler).__name__
        if isinstance(config.scheduler, ReduceLROnPlateau) or config.frequency != 1:
            raise UserError(
                f"lr_scheduler: {name} cannot wait for a metric or a frequency: it is stepped once "
                "for each step of its optimizer. Change param_groups in a callback instead."
            )
        if lr_decay:
            raise UserError(f"lr_decay and {name} would both set the rates. Set lr_decay to false.")
    if any(config.interval != "step" for config in trainer.lr_scheduler_configs):
        say(f"{hook}: schedulers step with their optimizer, not by epoch. Give interval: step.")

    made = [*trainer.optimizers, *(config.scheduler for config in trainer.lr_scheduler_configs)]
    recipes = {"optimizer": plan.optimizer_recipe, "lr_scheduler": plan.scheduler_recipe}
    for argument, recipe in recipes.items():
        if getattr(plan, argument) and not any(isinstance(one, recipe()[0]) for one in made):
            raise UserError(f"{hook} does not use {argument}. Leave that out, or call super().")

    held = _held_by_optimizers(module)
    for name, declared in plan.declared.items():
        left_out = {p for p in declared.parameters if p not in held}
        names = ", ".join(key for key, p in module.named_parameters() if p in left_out)
        if len(left_out) == len(declared.parameters):
            raise UserError(f"{hook} must cover what the {name} loss trains: {names}.")
        if any(parameter.requires_grad for parameter in left_out):
            say(f"{hook} leaves out {names}, which will not be trained.")


def refuse_new_parameters(module: LightningModule, declared: dict[str, Declared]) -> None:
    """Raises if a network has got a parameter that its optimizer, made earlier, does not hold."""
    new = {p for one in declared.values() for p in one.up_to_date().parameters}
    new -= {p for one in declared.values() for p in one.parameters} | _held_by_optimizers(module)
    if names := [name for name, parameter in module.named_parameters() if parameter in new]:
        raise UserError(
            f"{', '.join(names)} came after the optimizers were made, and would never be trained. "
            "Change the layers before fit or in a setup hook, or call add_param_group."
        )


def _held_by_optimizers(module: LightningModule) -> set[Tensor]:
    groups = [group for one in module.trainer.optimizers for group in one.param_groups]
    return {parameter for group in groups for parameter in group["params"]}
