"""The LightningModule that all our models are. It learns; a driver owns the run."""

import dataclasses
import inspect
import os
from abc import ABCMeta, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NoReturn, Self, cast

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.accelerators import CUDAAccelerator
from lightning.pytorch.callbacks import BackboneFinetuning
from torch import Tensor, nn
from torch.utils.data import DataLoader

from lit_rl.algorithms.hyperparameters import (
    call_constructor,
    conflict,
    function_names,
    given_arguments,
    note_assignment,
    storable_arguments,
)
from lit_rl.driver.learner import Learner, Origin
from lit_rl.driver.lightning.callback import Driver, Scoring
from lit_rl.driver.lightning.fit import Fit
from lit_rl.envs.adapters.environment import Spaces
from lit_rl.experience.stream import Experience, Round, loader_over
from lit_rl.integration.module import HOOK_NAME, record_hparams, trainer_of
from lit_rl.integration.trainer import has_callback
from lit_rl.optim.optimizers import Optimizers
from lit_rl.optim.plan import Declared, OptimizerPlan
from lit_rl.settings.arguments import arguments_of, refuse_unknown, settings_class_of, takes
from lit_rl.settings.checks import checked
from lit_rl.settings.common import COMMON, NAMING_CODE
from lit_rl.settings.declaration import declared_in
from lit_rl.settings.learning import OptimizerSettings
from lit_rl.settings.stored_forms import from_stored, to_stored
from lit_rl.storage import trust
from lit_rl.storage.checkpoints import FORMAT_VERSION, KEY, brought_up_to_date, read_checkpoint
from lit_rl.storage.folder import RunFolder
from lit_rl.storage.launch import Launch
from lit_rl.storage.progress import Progress
from lit_rl.storage.python_calls import load_call
from lit_rl.support.imports import import_object, import_path
from lit_rl.support.messages import UserError
from lit_rl.support.ranks import Ranks
from lit_rl.support.seeding import claim_seed, globals_untouched

Metrics = dict[str, Tensor]


class FinishesBuilding(ABCMeta):
    """Tells a model when its outermost constructor has returned."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        model = super().__call__(*args, **kwargs)
        model._is_built = True
        model.finish_building()
        return model

    @property
    def __signature__(cls) -> inspect.Signature:
        """Without it, ``help`` and notebooks would show that of ``__call__``."""
        _, *parameters = inspect.signature(cast(Any, cls).__init__).parameters.values()
        return inspect.Signature(parameters)


class LearningModule(LightningModule, metaclass=FinishesBuilding):
    """A subclass completes the ``Learner`` protocol. A checkpoint alone can rebuild it."""

    spaces: Any
    environments: Any = None
    """None for a model that learns from stored data."""
    saved_spaces: Spaces | None = None
    """Set before the constructor runs, for a model that is being loaded."""
    unvetted: Mapping[str, Any] = MappingProxyType({})
    """Arguments that came from a checkpoint, and that nothing has needed yet."""
    _settings: OptimizerSettings
    """The checked arguments. Those that may be assigned to later are attributes too."""
    _loaded_from = Path()
    _is_built = False
    keeps_latest = False
    """Whether best.ckpt is always the newest, since no figure of the run tells better."""
    has_opposed_sides = False

    # These belong to a run, and no copy of the model has them.
    run_driver: Driver | None = None
    left_off: Origin | None = None
    _optimizers: Optimizers | None = None
    _captured_update: Any = None
    _vitals: Any = None

    @takes(OptimizerSettings)
    def __init__(self, **arguments: Any) -> None:
        known, ours = arguments_of(type(self)), declared_in(cls := settings_class_of(type(self)))
        refuse_unknown(type(self).__name__, arguments, known | ours)
        super().__init__()
        self._settings = settings = cls(**{k: v for k, v in arguments.items() if k in ours})
        self.automatic_optimization = False
        self.seed, self.launch, self.progress = claim_seed(), Launch(), Progress()
        self.run_dir: Path | None = None
        """The folder of the run that this model was last trained in or loaded from."""
        self.optimizer_plan = OptimizerPlan(settings.optimizer, settings.lr_scheduler)
        given = given_arguments(self, inspect.currentframe())
        self._function_names = function_names(given)
        for name, value in arguments.items():
            if name in ours and given[name] is value and ours[name].is_plain:
                given[name] = getattr(settings, name)  # such as 1000 for 1e3
        record_hparams(self, storable_arguments(known, given))

    def finish_building(self) -> None:
        """Called after the outermost constructor, when all the networks exist."""

    # What a subclass calls, and what it defines.

    def add_optimizer(
        self,
        name: str,
        *modules: nn.Module,
        lr: float,
        eps: float = 1e-8,
        max_grad_norm: float | None = None,
    ) -> None:
        """Declare an optimizer over these modules' trainable parameters, for ``optimize``."""
        parameters = [p for module in modules for p in module.parameters() if p.requires_grad]
        norm = self._settings.max_grad_norm if max_grad_norm is None else max_grad_norm
        checked("max_grad_norm", norm, COMMON["max_grad_norm"])
        frozen = [p for module in modules for p in module.parameters() if not p.requires_grad]
        self.optimizer_plan.declared[name] = Declared(parameters, lr, eps, norm, modules, frozen)

    def optimize(self, name: str, loss: Tensor) -> None:
        """Backward, clip and step, under any precision."""
        if self._optimizers is None:
            raise UserError("optimize works only while Trainer.fit runs.")
        self._optimizers.step(name, loss)

    @abstractmethod
    def open_experience(self, ranks: Ranks, seed: int) -> AbstractContextManager[Experience]: ...

    @contextmanager
    def open_training(
        self, optimizers: Optimizers, ranks: Ranks, seed: int
    ) -> Iterator[Experience]:
        self._optimizers = optimizers
        try:
            with self.open_experience(ranks, seed) as experience:
                yield experience
        finally:
            self._optimizers = self._captured_update = self._vitals = None

    def changed_tasks(self) -> list[str]:
        return []

    def has_users_code(self) -> bool:
        return True

    def stuck_for(self) -> float:
        return 0.0

    def begin_round(self, steps_before: int) -> Mapping[str, float]:
        return {}

    @property
    def is_finished(self) -> bool:
        return cast(Learner, self).reached_limit() is not None

    # Lightning's hooks, which each hand on to the driver. It hears the others as a callback.

    @LightningModule.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Trainer | None) -> None:
        LightningModule.trainer.fset(self, trainer)  # type: ignore[attr-defined]
        if trainer is not None and trainer.state.fn in ("fit", "validate", "test"):
            self.vet_stored_names()
            kind = Fit if trainer.state.fn == "fit" else Scoring
            self.run_driver = kind(trainer, cast(Learner, self), self)
            self.run_driver.cleanup.callback(setattr, self, "run_driver", None)

    def configure_optimizers(self) -> Any:
        # BackboneFinetuning adds what it thaws, and sets the rate of the last group.
        thaws = (trainer := trainer_of(self)) and has_callback(trainer, BackboneFinetuning)
        return self.optimizer_plan.build(with_frozen=not thaws)

    def train_dataloader(self) -> DataLoader[Round]:
        return loader_over(cast(Fit, self.run_driver).next_epoch())

    def training_step(self, round: Round, batch_idx: int) -> None:
        cast(Fit, self.run_driver).training_step(round)

    def val_dataloader(self) -> DataLoader[int]:
        return loader_over([1])  # a whole evaluation is one batch

    def validation_step(self, batch: int, batch_idx: int) -> dict[str, float]:
        return cast(Driver, self.run_driver).evaluation_step()

    test_dataloader, test_step = val_dataloader, validation_step

    def predict_step(self, *args: Any) -> NoReturn:
        raise UserError(
            "Trainer.predict does not apply to lit_rl. Call model.predict(observation)."
        )

    predict_dataloader = predict_step

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # a round's batches move one by one, in learn

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.write_header(checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Before the weights are loaded, which would fail in torch's words."""
        self._refuse_misfit(brought_up_to_date(checkpoint, "The checkpoint"))

    # An ordinary object.

    def __setattr__(self, name: str, value: Any) -> None:
        if name == HOOK_NAME:  # nn.Module's way is slow
            self.__dict__[name] = value
            return
        if self._is_built and name in self.hparams and self.run_driver is None:
            note_assignment(self, name, value)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        of_a_run = ("run_driver", "left_off", "_optimizers", "_captured_update", "_vitals")
        return {k: v for k, v in super().__getstate__().items() if k not in of_a_run}

    # Storing and rebuilding.

    def config(self) -> dict[str, Any]:
        trainer, attached = self.launch.trainer, trainer_of(self)
        if not trainer and attached is not None:
            trainer = _settings_to_repeat(attached)
        return {
            "seed_everything": self.seed,
            **({"name": self.launch.name} if self.launch.name else {}),
            "model": {"class_path": import_path(type(self)), "init_args": to_stored(self.hparams)},
            **({"trainer": trainer} if trainer else {}),
        }

    def vet_stored_names(self) -> None:
        """Refuse what a checkpoint may not name. Call it before an environment is opened."""
        _vet(type(self), self.unvetted, self._loaded_from)

    def write_header(self, checkpoint: dict[str, Any]) -> None:
        config = self.config()
        checkpoint["hyper_parameters"] = config["model"]["init_args"]
        checkpoint.setdefault(KEY, {}).update(
            format=FORMAT_VERSION,
            class_path=config["model"]["class_path"],
            seed=self.seed,
            name=self.launch.name,
            functions=self._function_names,
            trainer=config.get("trainer", {}),
            spaces=self.spaces.to_data(),
            progress=dataclasses.asdict(self.progress),
        )

    def read_header(self, checkpoint: dict[str, Any], path: Path) -> None:
        self._refuse_misfit(checkpoint)
        self.progress = Progress(**checkpoint[KEY]["progress"])
        folder = RunFolder.holding(path)
        self.run_dir = folder.path if folder else path.parent

    def _refuse_misfit(self, checkpoint: dict[str, Any]) -> None:
        _check_class(type(self), checkpoint)
        if not self.spaces.fits(checkpoint[KEY]["spaces"]):
            raise self.conflict_with(checkpoint, "the environment's spaces")
        saved, own = (
            {name: getattr(value, "shape", None) for name, value in state.items()}
            for state in (checkpoint["state_dict"], self.state_dict())
        )
        if self.strict_loading and saved != own:
            name = min(name for name, _ in saved.items() ^ own.items())
            raise self.conflict_with(checkpoint, f"the networks' shapes, such as {name},")

    def conflict_with(self, checkpoint: dict[str, Any], what: str) -> UserError:
        return conflict(self, checkpoint.get("hyper_parameters", {}), what)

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
        checkpoint, path = read_checkpoint(checkpoint_path), Path(checkpoint_path)
        return cls._rebuild(checkpoint, path, overrides, strict).to(map_location or "cpu")

    @classmethod
    def _rebuild(
        cls, checkpoint: dict[str, Any], path: Path, overrides: dict[str, Any], strict: bool = True
    ) -> Self:
        _check_class(cls, checkpoint)
        model = cls.__new__(cls)  # a subclass's constructor need not pass anything on
        model.saved_spaces = Spaces.restore(checkpoint[KEY]["spaces"])
        saved = checkpoint.get("hyper_parameters", {})
        stored = {name: from_stored(saved[name]) for name in saved if name not in overrides}
        _vet(cls, {name: value for name, value in stored.items() if name == "encoder"}, path)
        with globals_untouched():
            call_constructor(partial(cls.__init__, model, **overrides), stored)
        model._loaded_from, model._is_built = path, True
        model.unvetted = {name: value for name, value in stored.items() if name in NAMING_CODE}
        model.seed, model.strict_loading = checkpoint[KEY]["seed"], strict
        model.launch.name = checkpoint[KEY]["name"] and str(checkpoint[KEY]["name"])
        model.on_load_checkpoint(checkpoint)
        model.read_header(checkpoint, path)
        model.load_state_dict(checkpoint["state_dict"], strict=strict)
        return model


def _settings_to_repeat(trainer: Trainer) -> dict[str, Any]:
    """Those of a Trainer from Python without which the command line would train otherwise."""
    settings: dict[str, Any] = (
        {"precision": trainer.precision} if trainer.precision != "32-true" else {}
    )
    if trainer.num_devices * trainer.num_nodes > 1:
        settings["accelerator"] = (
            "cuda" if isinstance(trainer.accelerator, CUDAAccelerator) else "cpu"
        )
        settings |= {"devices": trainer.num_devices, "num_nodes": trainer.num_nodes}
    return settings


def _vet(cls: type, stored: Mapping[str, Any], path: Path) -> None:
    reasons = {}
    for name, value in stored.items():
        try:
            trust.vet_argument(cls, name, value)
        except trust.Distrusted as reason:
            reasons[name] = reason
    if reasons:
        remedy = load_call(path, {name: stored[name] for name in reasons})
        raise trust.refusal(*next(iter(reasons.items())), remedy)


def stored_class(checkpoint: dict[str, Any], remedy: str) -> type[LearningModule]:
    """The class that a checkpoint names. ``remedy`` says how to pass one that is not trusted."""
    class_path = checkpoint[KEY]["class_path"]
    try:
        cls = trust.vet_class(class_path, LearningModule)
    except trust.Distrusted as reason:
        raise trust.refusal("model", reason, remedy) from None
    if cls is None:
        import_object(class_path, "model")  # which says what is missing
        raise UserError(f"The checkpoint names {class_path}, which is no lit_rl algorithm.")
    return cast(type[LearningModule], cls)


def _check_class(cls: type, checkpoint: dict[str, Any]) -> None:
    saved = checkpoint[KEY]["class_path"].rpartition(".")[2]
    if saved not in (base.__name__ for base in cls.__mro__):
        raise UserError(
            f"The checkpoint holds a {saved}, not a {cls.__name__}. "
            "Leave out --model, or use lit_rl.load."
        )


def load(path: str | os.PathLike[str], **overrides: Any) -> Any:
    """Load any algorithm from its checkpoint, on the CPU and without its environment."""
    checkpoint = read_checkpoint(path)
    named = f"pkgutil.resolve_name({checkpoint[KEY]['class_path']!r})"
    remedy = f"import pkgutil; model = {named}.load_from_checkpoint({str(path)!r})"
    return stored_class(checkpoint, remedy)._rebuild(checkpoint, Path(path), overrides)
