"""A module that a checkpoint alone can rebuild."""

import inspect
import os
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.parsing import collect_init_args

from lit_rl.arguments import as_plain_data, import_path, parameters_of
from lit_rl.envs.registry import import_object
from lit_rl.messages import UserError
from lit_rl.runs.checkpoint import FORMAT_VERSION, KEY, read_checkpoint
from lit_rl.runs.folder import RunFolder
from lit_rl.runs.launch import Launch
from lit_rl.seeding import claim_seed, globals_untouched
from lit_rl.training.trainer_setup import is_parallel, lift_epoch_cap, refuse_unsupported

_being_loaded: ContextVar[dict[str, Any] | None] = ContextVar("being_loaded", default=None)


class StoredModule(LightningModule):
    """Records its constructor's arguments, its subclasses' too, and its seed."""

    def __init__(self) -> None:
        super().__init__()
        self.seed = claim_seed()
        self.launch = Launch()
        self.run_dir: Path | None = None
        """The folder of the run that this model was last trained in or loaded from."""
        self._record_arguments()

    @LightningModule.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Any) -> None:
        LightningModule.trainer.fset(self, trainer)  # type: ignore[attr-defined]
        if trainer is not None:
            lift_epoch_cap(trainer)

    def obstacle_to_ranks(self) -> str | None:
        """Why this model cannot be trained data-parallel, if it cannot."""
        return f"{type(self).__name__} trains in one process"

    def refuse_unsupported(self, trainer: Any) -> None:
        refuse_unsupported(trainer)
        if is_parallel(trainer) and (obstacle := self.obstacle_to_ranks()):
            raise UserError(f"{obstacle}. Set trainer.devices and num_nodes to 1.")

    def _record_arguments(self) -> None:
        given: dict[str, Any] = {}
        frame: Any = inspect.currentframe()
        for arguments in collect_init_args(frame.f_back, [], classes=(StoredModule,)):
            given.update(arguments)
        accepted = parameters_of(type(self))
        if not isinstance(given.get("env", ""), str):
            given["env"] = None  # a function cannot be stored
        stored = {name: as_plain_data(name, given[name]) for name in accepted if name in given}
        self._set_hparams(stored)
        self._hparams_initial = dict(stored)

    @staticmethod
    def header_being_loaded() -> dict[str, Any] | None:
        """Our part of the checkpoint, while a constructor runs for ``load_from_checkpoint``."""
        return _being_loaded.get()

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | os.PathLike[str],
        map_location: str | torch.device | None = None,
        *,
        strict: bool = True,
        weights_only: bool = True,
        **overrides: Any,
    ) -> Self:
        """Rebuild the model, on the CPU unless ``map_location`` names a device.

        ``overrides`` replace saved arguments. Loading is always weights-only.
        """
        return cls._rebuild(
            read_checkpoint(checkpoint_path), Path(checkpoint_path), overrides, strict
        ).to(map_location or "cpu")

    @classmethod
    def _rebuild(
        cls, checkpoint: dict[str, Any], path: Path, overrides: dict[str, Any], strict: bool = True
    ) -> Self:
        cls._check_class(checkpoint)
        token = _being_loaded.set(checkpoint[KEY])
        try:
            with globals_untouched():
                model = cls(**{**checkpoint.get("hyper_parameters", {}), **overrides})
        finally:
            _being_loaded.reset(token)
        model.seed, model.strict_loading = checkpoint[KEY]["seed"], strict
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"], strict=strict)
        model.note_origin(path)
        return model

    def note_origin(self, checkpoint: Path) -> None:
        folder = RunFolder.holding(checkpoint)
        self.run_dir = folder.path if folder else checkpoint.parent

    @classmethod
    def _check_class(cls, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint[KEY]["class_path"].rpartition(".")[2]
        if saved not in (base.__name__ for base in cls.__mro__):
            raise UserError(
                f"The checkpoint holds a {saved}, not a {cls.__name__}. "
                "Leave out --model, or use lit_rl.load."
            )

    def config(self) -> dict[str, Any]:
        """What ``fit --config`` needs to repeat this run."""
        trainer = self.launch.trainer
        if not trainer and self._trainer is not None and self.trainer.precision != "32-true":
            trainer = {"precision": self.trainer.precision}
        return {
            "seed_everything": self.seed,
            **({"name": self.launch.name} if self.launch.name else {}),
            "model": {"class_path": import_path(type(self)), "init_args": dict(self.hparams)},
            **({"trainer": trainer} if trainer else {}),
        }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        config = self.config()
        checkpoint[KEY] = {
            "format": FORMAT_VERSION,
            "class_path": config["model"]["class_path"],
            "seed": self.seed,
            "name": self.launch.name,
            "trainer": config.get("trainer", {}),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._check_class(checkpoint)
        saved, own = (
            {name: getattr(value, "shape", None) for name, value in state.items()}
            for state in (checkpoint["state_dict"], self.state_dict())
        )
        if self.strict_loading and saved != own:
            raise self.conflict_with(checkpoint, "the networks' shapes")

    def conflict_with(self, checkpoint: dict[str, Any], what: str) -> UserError:
        saved = checkpoint.get("hyper_parameters", {})
        changes = [
            f"{name} (saved as {saved[name]!r}, now {value!r})"
            for name, value in self.hparams.items()
            if saved.get(name, value) != value and name != "total_steps"
        ]
        return UserError(
            f"This would change {what} from the checkpoint's. "
            f"Changed: {', '.join(changes) or 'the code of the model or environment'}. "
            "Keep the saved value, or start a new run."
        )


def stored_class(class_path: str) -> type[StoredModule]:
    cls = import_object(class_path, "The checkpoint")
    if not (isinstance(cls, type) and issubclass(cls, StoredModule)):
        raise UserError(f"The checkpoint names {class_path}, which is no lit_rl algorithm.")
    return cls


def load(path: str | os.PathLike[str], **overrides: Any) -> Any:
    """Load any algorithm from its checkpoint, on the CPU and without its environment."""
    checkpoint = read_checkpoint(path)
    return stored_class(checkpoint[KEY]["class_path"])._rebuild(checkpoint, Path(path), overrides)
