"""Starting from an earlier run's weights: by ``init_from`` in a new run, or by a resume."""

from contextlib import suppress
from typing import Any

from lightning import LightningModule

from lit_rl.settings.arguments import arguments_of, defaults_of
from lit_rl.settings.declaration import names_where
from lit_rl.storage.checkpoints import KEY, read_checkpoint
from lit_rl.support.messages import UserError


def read_for_init(path: str) -> dict[str, Any]:
    try:
        return read_checkpoint(path)
    except UserError as error:
        raise UserError(f"init_from: {error}") from None


def take_weights(model: LightningModule, checkpoint: dict[str, Any], path: str) -> dict[str, Any]:
    """Load a checkpoint's weights, and return its header.

    Where an argument that ``initializes`` a weight was chosen anew, that keeps its fresh value.
    """
    weights, fresh = checkpoint["state_dict"], model.state_dict()
    saved, own = (
        {name: list(getattr(value, "shape", ())) for name, value in state.items()}
        for state in (weights, fresh)
    )
    for name in {**own, **saved}:
        if saved.get(name) != own.get(name):
            raise UserError(
                f"init_from: {path} holds a {checkpoint[KEY]['class_path']} whose {name} is "
                f"{saved.get(name, 'absent')}, and here it is {own.get(name, 'absent')}. Keep the "
                "algorithm, its sizes and extensions, normalize_obs and the spaces' shapes."
            )
    require_same_meaning(model, checkpoint)
    for name, declared in arguments_of(type(model)).items():
        if declared.is_skipped_by_init_from and is_chosen_anew(model, checkpoint, name):
            raise UserError(
                f"{name} can have no effect with init_from, which starts where that "
                "schedule ends. Leave it out, or as the checkpoint has it."
            )
        if (weight := declared.initializes) in fresh and is_chosen_anew(model, checkpoint, name):
            weights[weight] = fresh[weight]
    model.load_state_dict(weights)
    header: dict[str, Any] = checkpoint[KEY]
    return header


def refuse_new_beginnings(model: LightningModule, checkpoint: dict[str, Any]) -> None:
    """Refuse what would only count at the start of a run, for a model that resumes one."""
    require_same_meaning(model, checkpoint)
    for name in ["init_from", *names_where(arguments_of(type(model)), lambda one: one.initializes)]:
        if is_chosen_anew(model, checkpoint, name):
            raise UserError(
                f"{name} counts only when a run begins, and this one has begun. "
                "Leave it out, or start a new run with init_from in place of ckpt_path."
            )


def is_chosen_anew(model: LightningModule, checkpoint: dict[str, Any], argument: str) -> bool:
    """Whether it is neither the default nor what the checkpoint's run had."""
    default = defaults_of(arguments_of(type(model))).get(argument)
    saved = checkpoint.get("hyper_parameters", {}).get(argument, default)
    return model.hparams.get(argument, default) not in (default, saved)


def require_same_meaning(model: LightningModule, checkpoint: dict[str, Any]) -> None:
    """Refuse a new value of an argument under which the weights would load, and mean nothing."""
    arguments, stored = arguments_of(type(model)), checkpoint.get("hyper_parameters", {})
    for name in names_where(arguments, lambda one: one.binds_weights):
        now = model.hparams.get(name, arguments[name].default)
        if now != (saved := stored.get(name, arguments[name].default)):
            raise UserError(
                f"The checkpoint's weights were learned with {name} {saved}, and mean nothing "
                f"with {now}. Keep {name} {saved}, or start without them."
            )


def standardises_a_log(path: str) -> bool:
    """Whether it learned from a log with ``normalize_obs``, which a copy then needs too."""
    with suppress(UserError):  # loading its weights says what is wrong
        saved = read_checkpoint(path)["hyper_parameters"]
        return "dataset" in saved and bool(saved["normalize_obs"])
    return False
