"""A run's best.ckpt and last.ckpt, as Lightning and its loggers look for them."""

from collections.abc import Callable
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from lit_rl.storage.folder import RunFolder


class RunCheckpoint(ModelCheckpoint):
    """Names the files, for ``ckpt_path="best"`` and the like. The driver writes them."""

    state_key = "RunCheckpoint"
    needs_every_round = False

    def __init__(self) -> None:
        super().__init__(save_last=True, mode="max", every_n_epochs=0)
        self.folder: RunFolder | None = None
        self.search: Callable[[], RunFolder | None] | None = None
        """Finds an earlier run of the model, for a Trainer that has not fitted it."""

    def point_at(self, folder: RunFolder) -> None:
        self.folder, self.dirpath = folder, str(folder.checkpoints)

    def _path_of(self, name: str) -> str:
        folder = self.folder or (self.search and self.search())
        return str(path) if folder and (path := getattr(folder, name)).exists() else ""

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        pass

    best_model_path = property(lambda self: self._path_of("best"), _ignore)
    last_model_path = property(lambda self: self._path_of("last"), _ignore)
    setup = on_train_batch_end = on_train_epoch_end = on_validation_end = on_train_end = _ignore

    def state_dict(self) -> dict[str, Any]:
        return {}

    def _find_last_checkpoints(self, trainer: Trainer) -> set[str]:
        return {self.last_model_path}
