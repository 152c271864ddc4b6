"""Pretraining counterfactual augmentation's transition model on earlier runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lit_rl.algorithms.cea.settings import TransitionModelSettings
from lit_rl.algorithms.cea.stored_transitions import StoredTransitions, read_transitions
from lit_rl.algorithms.cea.transition_vae import TransitionVAE
from lit_rl.algorithms.module import LearningModule, Metrics
from lit_rl.driver.learner import Scorer
from lit_rl.envs.adapters.environment import Spaces
from lit_rl.evaluation.scoring import EvaluationRequest
from lit_rl.experience.saved_replay import SavedReplay
from lit_rl.settings.arguments import takes
from lit_rl.support.messages import UserError
from lit_rl.support.ranks import Ranks
from lit_rl.support.seeding import generator_for, globals_untouched, seed_globals


class TransitionModel(LearningModule):
    """The model of cea, pretrained on the replay of earlier runs."""

    step_unit, monitor, monitor_mode = "epochs", "cea/held_out_loss", "min"
    eval_every = log_every = 1
    checkpoint_every = snapshot_every = lr_decay = 0
    total_episodes = None
    _settings: TransitionModelSettings

    @takes(TransitionModelSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.runs = [settings.runs] if isinstance(settings.runs, str) else list(settings.runs)
        self.epochs = settings.epochs
        self.batch_size = settings.batch_size
        if not self.runs and self.saved_spaces is None:
            raise UserError("Name the runs to learn from: --model.runs '[RUN, ...]'.")
        self.spaces = self.saved_spaces or SavedReplay(self.runs[0]).spaces
        if not self.spaces.needs() <= {
            "one agent",
            "vectors",
            "bounded",
            "discrete",
            "critic_only",
        }:
            raise UserError("runs: a transition model needs one agent, vectors, and no masks.")
        sizes = self.spaces.obs_shape[0], self.spaces.actions.size
        self.network = TransitionVAE(*sizes, settings.hidden_size, settings.condition_on_state)
        self.add_optimizer("network", self.network, lr=settings.lr)

    @contextmanager
    def open_experience(self, ranks: Ranks, seed: int) -> Iterator[StoredTransitions]:
        data = read_transitions(self.runs, self.spaces, held_out=False)
        if self.network.scale.count == 0:
            self.network.observe(*(part.to(self.device) for part in data[1:]))
        yield StoredTransitions(data, self.batch_size, self.progress, self.seed)

    def learn(self, batch: tuple[Tensor, ...]) -> Metrics:
        loss = self.network.loss(*(part.to(self.device) for part in batch))
        self.optimize("network", loss)
        return {"loss/transition_model": loss}

    def open_scorer(self, may_render: bool) -> "HeldOutScorer":
        data = read_transitions(self.runs, self.spaces, held_out=True)
        return HeldOutScorer(self.network, [part.to(self.device) for part in data], self.seed)

    @property
    def total_steps(self) -> int:
        return self.epochs

    def reached_limit(self) -> tuple[str, int] | None:
        return ("epochs", self.progress.steps) if self.progress.steps >= self.epochs else None

    def obstacle_to_ranks(self) -> str:
        return "TransitionModel trains in one process"

    def thread_count(self) -> int:
        return 1

    def folder_names(self) -> tuple[str, str]:
        return SavedReplay(self.runs[-1]).env_name, self.launch.name or type(self).__name__

    def how_to_use(self, best: Path) -> str:
        return f"Use it as cea.model_path: {best}"


@dataclass
class HeldOutScorer(Scorer):
    network: TransitionVAE
    data: list[Tensor]
    seed: int

    @torch.no_grad()
    @globals_untouched()
    def score(self, request: EvaluationRequest) -> dict[str, float]:
        seed_globals(generator_for(self.seed, "held out"))  # the same noise makes epochs comparable
        return {
            "cea/held_out_loss": self.network.loss(*self.data).item(),
            "cea/held_out_error": self.network.error(*self.data).item(),
        }

    def close(self) -> None:
        pass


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
    if (sees_state := pretrained.network.obs_scale is not None) != (network.obs_scale is not None):
        raise UserError(f"cea.condition_on_state must be {str(sees_state).lower()}, as in {path}.")
    network.load_state_dict(pretrained.network.state_dict())
