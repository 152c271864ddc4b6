"""A Trainer's connectors and loops."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy

from lit_rl.support.messages import UserError


def callbacks_of(trainer: Trainer) -> list[Callback]:
    """The list itself. Lightning leaves it out of its annotations."""
    callbacks: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
    return callbacks


def set_callbacks(trainer: Trainer, callbacks: list[Callback]) -> None:
    """A new list, since Lightning may be going through the old one."""
    trainer.callbacks = callbacks  # type: ignore[attr-defined]


def has_callback(trainer: Trainer, kind: type) -> bool:
    return any(isinstance(one, kind) for one in callbacks_of(trainer))


def argument_of(trainer: Trainer, name: str) -> Any:
    """A constructor argument, wherever the Trainer keeps it."""
    if name == "sync_batchnorm":
        return trainer._accelerator_connector._layer_sync is not None
    if name == "use_distributed_sampler":
        return trainer._accelerator_connector.use_distributed_sampler
    return trainer._model_registry if name == "model_registry" else getattr(trainer, name)


def is_dry_run(trainer: Trainer) -> bool:
    return bool(trainer.fast_dev_run)  # type: ignore[attr-defined]


def default_checkpoint(trainer: Trainer) -> Callback | None:
    """The ModelCheckpoint that Lightning added by itself, until the Trainer first runs."""
    added = trainer._callback_connector._pending_litmodels_tip
    found = [one for one in trainer.checkpoint_callbacks if type(one) is ModelCheckpoint]
    return found[0] if added and found else None


def has_other_data(trainer: Trainer, module: LightningModule) -> bool:
    """Whether this call was given dataloaders or a datamodule."""
    loops = trainer.fit_loop, trainer.validate_loop, trainer.test_loop
    return any(loop._data_source.instance is not module for loop in loops)


def leave_gradients_to_us(trainer: Trainer, cleanup: ExitStack) -> None:
    if isinstance(trainer.strategy, DDPStrategy):
        trainer.strategy.configure_ddp = lambda: None  # type: ignore[method-assign]
        cleanup.callback(delattr, trainer.strategy, "configure_ddp")
        lend(cleanup, trainer._accelerator_connector, use_distributed_sampler=False)


def lend(cleanup: ExitStack, owner: object, **values: Any) -> None:
    """Set these attributes until the cleanup."""
    for name, value in values.items():
        cleanup.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)


@contextmanager
def reading_first(
    trainer: Trainer, choose: Callable[[], Path | None], read: Callable[[dict[str, Any]], None]
) -> Iterator[None]:
    """``read`` gets a checkpoint before any hook. Callbacks get only some, and only in a fit.

    ``choose`` replaces Lightning's hpc_ckpt, which goes to any later job under the same root.
    """
    connector = trainer._checkpoint_connector

    def parse(state_fn: Any, ckpt_path: Any, *args: Any, **kwargs: Any) -> Any:
        given = choose() or ckpt_path
        try:
            path = type(connector)._parse_ckpt_path(connector, state_fn, given, *args, **kwargs)
        except ValueError as error:
            if given != "best" or "not configured to save the best" not in str(error):
                raise
            raise UserError(
                "ckpt_path best: no run with these settings has saved one. Give the file's path."
            ) from error
        return None if given is None and path == connector._hpc_resume_path else path

    def resume_start(*args: Any, **kwargs: Any) -> None:
        type(connector).resume_start(connector, *args, **kwargs)
        if connector._loaded_checkpoint:
            read(connector._loaded_checkpoint)

    vars(connector).update(resume_start=resume_start, _parse_ckpt_path=parse)
    try:
        yield
    finally:
        del vars(connector)["resume_start"], vars(connector)["_parse_ckpt_path"]


def inspect_training_step_once(trainer: Trainer, cleanup: ExitStack) -> None:
    """Lightning reads its signature at every round, for a fiftieth of a small network's step."""
    loop = trainer.fit_loop.epoch_loop
    names = list(loop._build_kwargs(OrderedDict(), None, 0))
    lend(
        cleanup, loop, _build_kwargs=lambda _, *given: OrderedDict(zip(names, given, strict=False))
    )


def slurm_plugin(trainer: Trainer) -> SLURMEnvironment | None:
    plugin = trainer._accelerator_connector.cluster_environment
    return plugin if isinstance(plugin, SLURMEnvironment) else None


def dump_checkpoint(trainer: Trainer) -> dict[str, Any]:
    """What ``save_checkpoint`` would write, after all the hooks."""
    return trainer._checkpoint_connector.dump_checkpoint(weights_only=False)


def skip_training(trainer: Trainer, cleanup: ExitStack) -> None:
    lend(cleanup, trainer, limit_train_batches=0)
    trainer.fit_loop.max_batches = float("inf")  # at 0 it would report a lack of batches
