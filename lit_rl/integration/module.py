"""A LightningModule's own fields."""

from typing import Any

from lightning import LightningModule, Trainer

from lit_rl.settings.stored_forms import simplified

HOOK_NAME = "_current_fx_name"
"""Lightning sets this attribute twenty times a round."""
TRAINER = "_trainer"


def trainer_of(module: LightningModule) -> Trainer | None:
    return module._trainer


def record_hparams(module: LightningModule, values: dict[str, Any]) -> None:
    """For checkpoints, and for loggers, which may take only what JSON can hold."""
    module._set_hparams(values)
    vars(module)["_hparams_initial"] = simplified(module.hparams)
    module._log_hyperparams = True
