"""Counterfactual experience augmentation, as a base that adds it to an off-policy algorithm."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from lit_rl.algorithms.cea.imagination import MATCHED_AT_ONCE, Real
from lit_rl.algorithms.cea.outcome_model import OutcomeModel
from lit_rl.algorithms.cea.pretraining import load_pretrained
from lit_rl.algorithms.cea.sampler import AugmentedSampler
from lit_rl.algorithms.cea.settings import CEA, AugmentedSettings
from lit_rl.algorithms.cea.transition_vae import TransitionVAE
from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.off_policy import OffPolicy
from lit_rl.algorithms.rehearsal import blank, require_room_for
from lit_rl.experience.replay.sampler import BatchSource
from lit_rl.experience.replay.storage import Replay
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.settings.declaration import turned_on
from lit_rl.support.messages import UserError

UPDATES_BETWEEN_MODEL_SCORES = 250


class Augmented(OffPolicy):
    """A subclass's settings extend ``AugmentedSettings``, and its constructor calls ``add_cea``."""

    _settings: AugmentedSettings

    def add_cea(self) -> None:
        """Build the models and their optimizers, if ``cea`` is on."""
        self.cea = cea = turned_on(self._settings.cea)
        if not cea:
            return
        if "images" in self.spaces.needs():
            raise UserError("cea models changes of vector observations, not images. Leave it off.")
        if self.spaces.has_mask:
            raise UserError("cea cannot imagine which actions a state allows. Leave it off.")
        sizes = self.spaces.obs_shape[0], self.action_size, cea.model_hidden_size
        self.transition_model = TransitionVAE(*sizes, cea.condition_on_state)
        self.add_optimizer("transition_model", self.transition_model, lr=cea.model_lr)
        self.outcome_model = OutcomeModel(*sizes) if cea.reward == "learned" else None
        if self.outcome_model is not None:
            self.add_optimizer("outcome_model", self.outcome_model, lr=cea.model_lr)

    def takes_images_of_any_type(self) -> bool:
        return super().takes_images_of_any_type() and not self._settings.cea

    def make_batch_source(self, replay: Replay, generator: np.random.Generator) -> BatchSource:
        if not self.cea:
            return super().make_batch_source(replay, generator)
        _require_room_for_augmentation(self, self.cea, replay.capacity)
        path = self.cea.model_path
        # A checkpoint holds the model too, so a resume does not need the file.
        if path and (self.transition_model.scale.count == 0 or Path(path).exists()):
            load_pretrained(self.transition_model, path, self.spaces)
        return AugmentedSampler(
            replay,
            generator,
            settings=self.cea,
            model=self.transition_model,
            outcomes=self.outcome_model,
            buffer_size=self.buffer_size,
            make_priorities=self.make_priorities,
            **self.sampling(replay),
        )

    def learn(self, batch: Transitions) -> Mapping[str, Tensor | float]:
        metrics = super().learn(batch)
        return {**metrics, **self._learn_transitions(self.cea)} if self.cea else metrics

    def _learn_transitions(self, cea: CEA) -> dict[str, Tensor | float]:
        model, outcomes, source = self.transition_model, self.outcome_model, self.batch_source
        sampler = cast(AugmentedSampler, getattr(source, "own", source))  # beside demonstrations
        metrics: dict[str, Any] = {"cea/generated_share": sampler.generated_share}
        is_due = sampler.is_growing and self.progress.updates % cea.model_every == 0
        if is_due and (outcomes is not None or not cea.model_path):
            real = sampler.model_batch().to(self.device)
            if not cea.model_path:
                model.observe(real.change, real.obs)
                metrics["loss/transition_model"] = loss = model.loss(*real[:3])
                self.optimize("transition_model", loss)
            if outcomes is not None:
                outcomes.observe(inputs := real.side_by_side, real.reward)
                loss = outcomes.loss(inputs, real.reward, real.terminated)
                self.optimize("outcome_model", loss)
                metrics["loss/outcome_model"] = loss
        if self.progress.updates % UPDATES_BETWEEN_MODEL_SCORES == 0:
            metrics |= self._score_models(sampler.held_out_batch().to(self.device))
        return metrics

    @torch.no_grad()
    def _score_models(self, real: Real) -> Metrics:
        if not len(real.action):
            return {}
        errors = {"cea/held_out_error": self.transition_model.error(*real[:3])}
        if self.outcome_model is not None:
            error = self.outcome_model.error(real.side_by_side, real.reward)
            errors["cea/held_out_reward_error"] = error
        return errors

    def obstacle_to_ranks(self) -> str | None:
        return "With cea each rank would train its model at other moments" if self.cea else None

    def extension_names(self) -> list[str]:
        return super().extension_names() + ["cea"] * bool(self.cea)


def _require_room_for_augmentation(model: Any, cea: CEA, capacity: int) -> None:
    """For a step of CEA's models, and for its candidates."""
    held = capacity if cea.lifetime else min(capacity, model.learning_starts + cea.every)
    others = model.action_size - 1 if model.spaces.actions.choices else cea.num_actions
    candidates = min(cea.num_samples, held) * others
    obs_size, action_size = model.spaces.obs_shape[0], model.action_size

    def transitions(rows: int) -> Real:
        parts = (blank(rows, size) for size in (action_size, obs_size, obs_size))
        return Real._make([*parts, blank(rows), blank(rows)])

    def augment(copy: Any) -> None:
        vae, outcomes, real = copy.transition_model, copy.outcome_model, transitions(candidates)
        with torch.no_grad():
            change = vae.sample(real.action, real.obs)
            if outcomes is None:
                torch.cdist(change, blank(min(MATCHED_AT_ONCE, held), obs_size))
            else:
                outcomes.predict(real.side_by_side)
        real = transitions(cea.model_batch_size)
        if not cea.model_path:
            copy.optimize("transition_model", vae.loss(*real[:3]))
        if outcomes is not None:
            copy.optimize("outcome_model", outcomes.loss(real.side_by_side, *real[3:]))

    distances = candidates * MATCHED_AT_ONCE // cea.model_hidden_size
    require_room_for("cea", model, max(candidates, distances, cea.model_batch_size), augment)
