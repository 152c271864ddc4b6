"""Trainer settings and callbacks that cannot do here what they do in supervised learning."""

from lightning import LightningModule, Trainer
from lightning.pytorch import callbacks
from lightning.pytorch.strategies import DDPStrategy

from lit_rl.integration.devices import takes_all_devices_unasked
from lit_rl.integration.trainer import argument_of, callbacks_of, is_dry_run
from lit_rl.support.messages import UserError, say

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
EVALUATION = "Evaluation is timed in environment steps: set eval_every on the model."
CLIPPING = "Set max_grad_norm on the model."
SETTINGS = {
    "val_check_interval": ((1.0,), EVALUATION),
    "check_val_every_n_epoch": ((1,), EVALUATION),
    "gradient_clip_val": ((None, 0), CLIPPING),
    "gradient_clip_algorithm": ((None, "norm"), CLIPPING),
    "accumulate_grad_batches": ((1,), "Raise batch_size on the model."),
    "overfit_batches": ((0,), "Every round collects new experience. Try a small total_steps."),
    "model_registry": ((None,), "Upload best.ckpt, or give a logger log_model."),
}
"""The values that are accepted, and what to do in place of any other."""
LIMITS = {
    "limit_train_batches": "Lower total_steps on the model.",
    "limit_val_batches": "An evaluation is one batch: set eval_episodes on the model.",
    "limit_test_batches": "An evaluation is one batch: set eval_episodes on the model.",
}
WITHOUT_EFFECT = {
    "limit_val_batches": ((0, 1), LIMITS["limit_val_batches"]),
    "limit_test_batches": ((0, 1), LIMITS["limit_test_batches"]),
    "limit_predict_batches": ((1,), "Call model.predict(observation)."),
    "num_sanity_val_steps": ((0, 2), "A run begins with a whole evaluation."),
    "reload_dataloaders_every_n_epochs": ((0, 1), "Every round collects new experience."),
    "use_distributed_sampler": ((True,), "Each rank collects its own experience."),
    "sync_batchnorm": ((False,), "An encoder stays in eval mode. Use layer_norm."),
}
CALLBACKS = {
    callbacks.BatchSizeFinder: "Compare values of batch_size with a sweep.",
    callbacks.LearningRateFinder: "A loss says little of a policy. Compare rates with a sweep.",
    callbacks.GradientAccumulationScheduler: "Raise batch_size on the model.",
    callbacks.StochasticWeightAveraging: "It needs a fixed number of epochs. Use WeightAveraging.",
    callbacks.SpikeDetection: "There is no single loss. Use EarlyStopping on one of loss/*.",
    callbacks.BasePredictionWriter: "Call model.predict(observation), and write what it returns.",
}


def is_parallel(trainer: Trainer) -> bool:
    """Known before the processes are started, unlike ``world_size``."""
    return trainer.num_devices * trainer.num_nodes > 1


def refuse_settings(trainer: Trainer, obstacle_to_ranks: str | None) -> None:
    if trainer.precision not in PRECISIONS:
        raise UserError(
            f"trainer.precision must be one of {', '.join(PRECISIONS)}, not {trainer.precision}."
        )
    if takes_all_devices_unasked(trainer):
        raise UserError(
            f"This Trainer would take all {trainer.num_devices} GPUs, as Lightning does by "
            "default. Pass devices=1, or --trainer.devices 1. To train data-parallel, import the "
            f"algorithm before you make the Trainer, and pass devices={trainer.num_devices}."
        )
    if is_parallel(trainer) and obstacle_to_ranks:
        raise UserError(f"{obstacle_to_ranks}. Set trainer.devices and num_nodes to 1.")
    if is_parallel(trainer) and not isinstance(trainer.strategy, DDPStrategy):
        raise UserError(f"trainer.strategy must be ddp, not {type(trainer.strategy).__name__}.")
    if "://" in trainer.default_root_dir:
        raise UserError(
            f"trainer.default_root_dir must be a local folder, not {trainer.default_root_dir}: a "
            "run locks and replaces its files. Copy the run there afterwards."
        )
    for name, (accepted, instead) in SETTINGS.items():
        if argument_of(trainer, name) not in accepted:
            raise UserError(f"trainer.{name} does not apply to lit_rl. {instead}")
    for name, instead in LIMITS.items():
        if 0 < argument_of(trainer, name) < 1:
            raise UserError(f"trainer.{name} cannot be a fraction in lit_rl. {instead}")


def refuse_automatic_optimization(module: LightningModule) -> None:
    if module.automatic_optimization:
        raise UserError("automatic_optimization must stay off: an update steps with self.optimize.")


def refuse_callbacks(trainer: Trainer) -> None:
    for callback in callbacks_of(trainer):
        for kind, instead in CALLBACKS.items():
            if isinstance(callback, kind):
                raise UserError(f"{kind.__name__} does not work with lit_rl. {instead}")


def mention_what_has_no_effect(trainer: Trainer) -> None:
    for name, (usual, instead) in WITHOUT_EFFECT.items():
        value = argument_of(trainer, name)
        counts_batches = name.startswith("limit") and isinstance(value, int) and value > 0
        if (value not in usual or counts_batches) and not is_dry_run(trainer):
            say(f"trainer.{name} has no effect. {instead}")
