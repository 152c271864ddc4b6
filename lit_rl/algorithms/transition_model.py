"""Pretraining counterfactual augmentation's transition model on earlier runs."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback
from torch import Tensor
from torch.utils.data import DataLoader

from lit_rl.algorithms.stored import StoredModule
from lit_rl.arguments import count, positive
from lit_rl.data.saved_replay import SavedReplay
from lit_rl.data.stream import loader_over
from lit_rl.envs.environment import Spaces
from lit_rl.messages import UserError
from lit_rl.networks.transition_vae import TransitionVAE
from lit_rl.replay.augmentation import actions_and_changes, is_held_out
from lit_rl.runs.checkpoint import KEY
from lit_rl.seeding import seed_globals, stream
from lit_rl.training.adam import Adam
from lit_rl.training.descent import Descent
from lit_rl.training.pretraining import prepare_for_pretraining

BATCHES_IN_A_STEP = 50  # Lightning's cost for a step is a third of one of these small updates


class TransitionModel(StoredModule):
    """The model of DDPG's cea, pretrained on the replay of earlier runs."""

    def __init__(
        self,
        *,
        runs: Sequence[str] = (),
        epochs: int = 150,
        hidden_size: int = 128,
        lr: float = 1e-4,
        batch_size: int = 128,
    ) -> None:
        """A conditional VAE of the change of state, given the action.

        Args:
            runs: Folders of off-policy runs on one environment, whose replays it learns from.
            epochs: Passes over their transitions.
            hidden_size: Width of the hidden layer of the encoder and of the decoder.
            lr: Learning rate.
            batch_size: Transitions in each update.
        """
        super().__init__()
        self.runs = [runs] if isinstance(runs, str | Path) else list(runs)
        self.epochs, self.batch_size = count("epochs", epochs), count("batch_size", batch_size)
        self.lr = positive("lr", lr)
        if header := self.header_being_loaded():
            self.spaces: Any = Spaces.restore(header["spaces"])
        elif not self.runs:
            raise UserError("Name the runs to learn from: --model.runs '[RUN, ...]'.")
        else:
            self.spaces = SavedReplay(self.runs[0]).spaces
        if not {"one agent", "vectors", "bounded"} <= self.spaces.needs():
            raise UserError("runs: a transition model needs vector observations and Box actions.")
        sizes = self.spaces.obs_shape[0], self.spaces.actions.size
        self.network = TransitionVAE(*sizes, count("hidden_size", hidden_size))
        self.automatic_optimization = False
        self.epochs_done, self.best_loss = 0, math.inf

    def configure_callbacks(self) -> list[Callback]:
        if self.trainer.state.fn != "fit":
            raise UserError("A TransitionModel can only be fitted; its score is in metrics.csv.")
        prepare_for_pretraining(self.trainer)
        return []

    def setup(self, stage: str) -> None:
        actions, changes = [], []
        for run in self.runs:
            saved = SavedReplay(run)
            if saved.spaces.to_data() != self.spaces.to_data():
                raise UserError(f"runs: {run} has other spaces than {self.runs[0]}. Leave it out.")
            replay, self.env_name = saved.load(), saved.env_name
            action, change = actions_and_changes(replay, np.arange(replay.first, replay.count))
            actions.append(action)
            changes.append(change)
        data = torch.cat(actions), torch.cat(changes)
        held_out = torch.from_numpy(is_held_out(np.arange(len(data[0]))))
        if not held_out.any():
            raise UserError(f"runs: {len(held_out)} transitions are too few. Train them longer.")
        self.training_data = [part[~held_out] for part in data]
        self.held_out_data = [part[held_out] for part in data]
        if self.network.scale.count == 0:
            self.network.scale.observe(self.training_data[1])

    def configure_optimizers(self) -> Adam:
        self.adam, self.descent = Adam(self.network.parameters(), self.lr), Descent(self.trainer)
        return self.adam

    def train_dataloader(self) -> DataLoader[Any]:
        """Seeded by the epoch, so a resume repeats it."""
        generator = stream(self.seed, "epoch", self.epochs_done)
        seed_globals(generator)
        order = torch.from_numpy(generator.permutation(len(self.training_data[0])))
        action, change = (
            part[order].split(self.batch_size * BATCHES_IN_A_STEP) for part in self.training_data
        )
        return loader_over(list(zip(action, change, strict=True)))

    def on_train_epoch_start(self) -> None:
        self.losses: list[Tensor] = []

    def training_step(self, batches: tuple[Tensor, Tensor], batch_idx: int) -> None:
        for action, change in zip(*(part.split(self.batch_size) for part in batches), strict=True):
            loss = self.network.loss(action, change)
            self.descent.step(self.adam, loss)
            self.losses.append(loss.detach())

    def finish_epoch(self) -> dict[str, float]:
        self.epochs_done += 1
        action, change = (part.to(self.device) for part in self.held_out_data)
        with torch.no_grad():
            seed_globals(stream(self.seed, "held out"))  # the same noise makes epochs comparable
            return {
                "loss/transition_model": torch.stack(self.losses).mean().item(),
                "cea/held_out_loss": self.network.loss(action, change).item(),
                "cea/held_out_error": self.network.error(action, change).item(),
            }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        progress = {"epochs": self.epochs_done, "best_loss": self.best_loss}
        checkpoint[KEY].update(spaces=self.spaces.to_data(), progress=progress)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        progress = checkpoint[KEY]["progress"]
        self.epochs_done, self.best_loss = progress["epochs"], progress["best_loss"]
        checkpoint.pop("loops", None)


def load_pretrained(network: TransitionVAE, path: str, spaces: Spaces) -> None:
    """Give the network a TransitionModel's weights, if that was made for these spaces."""
    try:
        pretrained = TransitionModel.load_from_checkpoint(path)
    except UserError as error:
        raise UserError(f"cea.model_path must be a TransitionModel's checkpoint. {error}") from None
    if pretrained.spaces.to_data() != spaces.to_data():
        raise UserError(
            f"cea.model_path: {path} was trained on {pretrained.spaces}, not on {spaces}."
        )
    if (width := pretrained.network.decoder.trunk.out_size) != network.decoder.trunk.out_size:
        raise UserError(f"cea.model_hidden_size must be {width}, as in {path}.")
    network.load_state_dict(pretrained.network.state_dict())
