"""Counterfactual experience augmentation: imagined transitions, kept apart from the real ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from lit_rl.algorithms.cea.imagination import HELD_OUT_ONE_IN, Real, imagine, is_held_out
from lit_rl.algorithms.cea.outcome_model import OutcomeModel
from lit_rl.algorithms.cea.settings import CEA
from lit_rl.algorithms.cea.transition_vae import TransitionVAE
from lit_rl.experience.replay.priorities import Priorities
from lit_rl.experience.replay.sampler import Sampler
from lit_rl.experience.replay.storage import Replay
from lit_rl.experience.replay.transitions import Transitions

HELD_OUT_SCORED = 1024


class AugmentedSampler(Sampler):
    """Draws from the replay and the generated store, each in proportion to its total priority."""

    def __init__(
        self,
        replay: Replay,
        generator: np.random.Generator,
        *,
        settings: CEA,
        model: TransitionVAE,
        buffer_size: int,
        make_priorities: Callable[[int], Priorities],
        outcomes: OutcomeModel | None = None,
        **sampling: Any,
    ) -> None:
        super().__init__(replay, generator, priorities=make_priorities(replay.capacity), **sampling)
        self.settings, self.model, self.buffer_size = settings, model, buffer_size
        self.make_priorities, self.outcomes = make_priorities, outcomes
        self.generated: dict[str, np.ndarray] = {}
        self.num_generated = 0
        self.made_at = np.zeros(0, np.int64)
        """The replay's count when each was generated."""
        self.generated_priorities = make_priorities(1)
        self.expanded = np.zeros(0, np.int64)
        self.drawn_generated = np.zeros(0, np.int64)

    @property
    def is_growing(self) -> bool:
        has_room = len(self.replay) + self.num_generated < self.buffer_size
        return has_room or self.settings.lifetime is not None

    @property
    def generated_share(self) -> float:
        return self.num_generated / (self.num_generated + len(self.replay))

    def release(self, owed: int, steps_per_env: int, episode_ended: bool) -> int:
        now, every = self.replay.count, self.settings.every
        due = now // every > (now - steps_per_env * self.replay.num_envs) // every
        models = [self.model.scale, *([self.outcomes.reward_scale] if self.outcomes else [])]
        if due and self.is_growing and all(one.count > 0 for one in models):  # have they learned?
            self.augment()
        return super().release(owed, steps_per_env, episode_ended)

    def augment(self) -> None:
        replay, lifetime = self.replay, self.settings.lifetime
        fresh = np.setdiff1d(np.arange(replay.first, replay.count), self.expanded)
        chosen = self.generator.choice(fresh, min(self.settings.num_samples, len(fresh)), False)
        if lifetime is None:  # else a better model may try them again
            self.expanded = np.concatenate([self.expanded, chosen])
        new = imagine(replay, chosen, self.model, self.settings, self.outcomes)

        aged = 0 if lifetime is None else int((self.made_at <= replay.count - lifetime).sum())
        self.made_at = np.append(self.made_at[aged:], [replay.count] * len(new["reward"]))
        joined = {
            k: np.concatenate([self.generated.get(k, v[:0])[aged:], v]) for k, v in new.items()
        }
        if priorities := self.generated_priorities.state_dict():
            priorities |= {"priorities": priorities["priorities"][aged:]}
            priorities["stop"] -= aged
        self._hold(joined, priorities)

    def _hold(self, generated: dict[str, np.ndarray], priorities: dict[str, Any]) -> None:
        self.generated, self.num_generated = generated, len(generated.get("reward", ()))
        self.generated_priorities = self.make_priorities(max(self.num_generated, 1))
        self.generated_priorities.load_state_dict(priorities)
        self.generated_priorities.admit(0, self.num_generated)

    def sample(self, start: int) -> Transitions:
        if not self.num_generated:
            return super().sample(start)
        real, imagined, generator = self.priorities, self.generated_priorities, self.generator
        masses = real.mass(start, self.replay.count), imagined.mass(0, self.num_generated)
        size = generator.binomial(self.batch_size, self.settings.share or masses[1] / sum(masses))
        self.drawn = real.draw(generator, start, self.replay.count, self.batch_size - size)
        self.drawn_generated = rows = imagined.draw(generator, 0, self.num_generated, size)
        # Under a fixed share, a priority counts against its own store's mean.
        means = masses[0] / (self.replay.count - start), masses[1] / self.num_generated
        theirs = imagined.of(rows) * (means[0] / means[1] if self.settings.share else 1)
        weight = real.weights(np.concatenate([real.of(self.drawn), theirs]))

        batch = self.gather(self.drawn, weight)
        extra = {name: field[rows] for name, field in self.generated.items()}
        extra["discount"] = np.float32(self.gamma) * ~extra.pop("terminated")
        joined = {k: torch.cat([getattr(batch, k), torch.from_numpy(v)]) for k, v in extra.items()}
        return batch._replace(**joined)

    def update_priorities(self, errors: np.ndarray) -> None:
        real, imagined = self.priorities, self.generated_priorities
        real.update(self.drawn, errors[: len(self.drawn)])
        imagined.update(self.drawn_generated, errors[len(self.drawn) :])
        real.largest = imagined.largest = max(real.largest, imagined.largest)

    def model_batch(self) -> Real:
        """Real transitions, never held-out ones."""
        replay = self.replay
        drawn = self.generator.integers(replay.first, replay.count, self.settings.model_batch_size)
        neighbour = np.where(
            drawn > replay.first, drawn - 1, np.minimum(drawn + 1, replay.count - 1)
        )
        return Real.at(
            replay, np.where(is_held_out(drawn), neighbour, drawn), self.model.action_size
        )

    def held_out_batch(self) -> Real:
        """The newest of the real transitions that the model is never trained on."""
        oldest = max(self.replay.first, self.replay.count - HELD_OUT_SCORED * HELD_OUT_ONE_IN)
        positions = np.arange(oldest, self.replay.count)
        return Real.at(self.replay, positions[is_held_out(positions)], self.model.action_size)

    def state_dict(self) -> dict[str, Any]:
        return {
            **super().state_dict(),
            "generated": self.generated,
            "generated_priorities": self.generated_priorities.state_dict(),
            "expanded": self.expanded,
            "made_at": self.made_at,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.expanded = state["expanded"]
        self._hold(state["generated"], state["generated_priorities"])
        self.made_at = state["made_at"]
