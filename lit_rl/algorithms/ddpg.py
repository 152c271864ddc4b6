"""Deep deterministic policy gradient (Lillicrap et al. 2016), with counterfactual augmentation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_rl.algorithms.deterministic import DeterministicActorCritic
from lit_rl.algorithms.transition_model import load_pretrained
from lit_rl.arguments import extension
from lit_rl.messages import UserError
from lit_rl.networks.transition_vae import TransitionVAE
from lit_rl.replay.augmentation import CEA, AugmentedSampler
from lit_rl.replay.sampler import BatchSource
from lit_rl.replay.storage import Replay
from lit_rl.replay.transitions import Transitions

UPDATES_BETWEEN_MODEL_SCORES = 250


class DDPG(DeterministicActorCritic):
    """Deep deterministic policy gradient: one actor and one critic, for Box actions."""

    def __init__(
        self,
        *,
        cea: bool | CEA = False,
        actor_lr: float = 2e-4,
        critic_lr: float = 2e-4,
        noise_std: float = 0.01,
        gamma: float = 0.98,
        hidden_sizes: Sequence[int] = (128,),
        batch_size: int = 128,
        buffer_size: int = 50_000,
        learning_starts: int = 5_000,
        **kwargs: Any,
    ) -> None:
        """DDPG, with the defaults of the counterfactual augmentation experiments.

        Args:
            cea: Add imagined transitions for actions that were not taken.
        """
        super().__init__(
            actor_lr=actor_lr,
            critic_lr=critic_lr,
            noise_std=noise_std,
            gamma=gamma,
            hidden_sizes=hidden_sizes,
            batch_size=batch_size,
            buffer_size=buffer_size,
            learning_starts=learning_starts,
            **kwargs,
        )
        self.cea = extension("cea", cea, CEA)
        if self.cea:
            if "images" in self.spaces.needs():
                raise UserError(
                    "cea models changes of vector observations, not images. Leave it off."
                )
            sizes = self.spaces.obs_shape[0], self.action_size, self.cea.model_hidden_size
            self.transition_model = TransitionVAE(*sizes)
            self.add_optimizer("transition_model", self.transition_model, lr=self.cea.model_lr)

    def next_value(self, next_obs: Tensor) -> Tensor:
        values: Tensor = self.target_critics(next_obs, self.target_actor(next_obs))
        return values[0]

    def make_batch_source(self, replay: Replay, generator: np.random.Generator) -> BatchSource:
        if not self.cea:
            return super().make_batch_source(replay, generator)
        path = self.cea.model_path
        # A checkpoint holds the model too, so a resume does not need the file.
        if path and (self.transition_model.scale.count == 0 or Path(path).exists()):
            load_pretrained(self.transition_model, path, self.spaces)
        return AugmentedSampler(
            replay,
            generator,
            settings=self.cea,
            model=self.transition_model,
            buffer_size=self.buffer_size,
            make_priorities=self.make_priorities,
            batch_size=self.batch_size,
            gamma=self.gamma,
            n_step=self.n_step,
        )

    def learn(self, batch: Transitions) -> Mapping[str, Tensor | float]:
        metrics = super().learn(batch)
        return {**metrics, **self._learn_transitions(self.cea)} if self.cea else metrics

    def _learn_transitions(self, cea: CEA) -> dict[str, Tensor | float]:
        model, sampler = self.transition_model, self.training_run.experience.source
        metrics = {"cea/generated_share": sampler.generated_share}
        if (
            not cea.model_path
            and sampler.is_growing
            and self.progress.updates % cea.model_every == 0
        ):
            action, change = (part.to(self.device) for part in sampler.model_batch())
            model.scale.observe(change)
            metrics["loss/transition_model"] = model.loss(action, change)
            self.optimize("transition_model", metrics["loss/transition_model"])
        if self.progress.updates % UPDATES_BETWEEN_MODEL_SCORES == 0:
            action, change = (part.to(self.device) for part in sampler.held_out_batch())
            if len(action):
                with torch.no_grad():
                    metrics["cea/held_out_error"] = model.error(action, change)
        return metrics

    def obstacle_to_ranks(self) -> str | None:
        return "With cea each rank would train its model at other moments" if self.cea else None

    def extension_names(self) -> list[str]:
        return super().extension_names() + ["cea"] * bool(self.cea)
