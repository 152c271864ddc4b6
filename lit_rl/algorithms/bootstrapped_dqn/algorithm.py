"""Bootstrapped DQN (Osband et al. 2016), with episodic backward update and OB2I."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from lit_rl.algorithms.bootstrapped_dqn import ensemble
from lit_rl.algorithms.bootstrapped_dqn.backward_sampler import BackwardSampler, Targeted
from lit_rl.algorithms.bootstrapped_dqn.backward_update import (
    backward_targets,
    double_backward_targets,
)
from lit_rl.algorithms.bootstrapped_dqn.ensemble import at_actions
from lit_rl.algorithms.bootstrapped_dqn.optimism import Disagreement
from lit_rl.algorithms.bootstrapped_dqn.q_heads import QHeads, WithPrior, burn_in_of
from lit_rl.algorithms.bootstrapped_dqn.settings import BootstrappedDQNSettings
from lit_rl.algorithms.cea.augmented import Augmented
from lit_rl.algorithms.module import Metrics
from lit_rl.experience.replay.lookback import Lookback
from lit_rl.experience.replay.n_step import gather
from lit_rl.experience.replay.sampler import BatchSource
from lit_rl.experience.replay.storage import Replay
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.functional.distributions import masked
from lit_rl.networks.image_torso import Motion, is_large_image
from lit_rl.networks.target import Target
from lit_rl.settings.arguments import takes
from lit_rl.settings.declaration import turned_on
from lit_rl.settings.extensions import Recurrent
from lit_rl.storage.progress import crossed
from lit_rl.support.messages import UserError, say
from lit_rl.support.named_arrays import mask_of

STEPS_VALUED_AT_ONCE = 128
# Adam makes a full step of any gradient above its epsilon, and a still background gives many
# tiny ones that all push the same way.
EPSILON_FOR_LARGE_IMAGES = 1.5e-4


class BootstrappedDQN(Augmented):
    """Bootstrapped DQN: Q heads whose disagreement drives exploration, for Discrete actions."""

    serves: ClassVar[set[str]] = {"one agent", "vectors", "images", "discrete", "masks"}
    builds_on_encoders = True
    _settings: BootstrappedDQNSettings

    @takes(BootstrappedDQNSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.num_heads = settings.num_heads
        self.action_selection = settings.action_selection
        self.uncertainty_scale = settings.uncertainty_scale
        self.double_q = settings.double_q
        self.prior_scale = settings.prior_scale
        self.huber_delta = settings.huber_delta
        self.target_update_every = settings.target_update_every
        self.exploration_fraction = settings.exploration_fraction
        self.final_epsilon = settings.final_epsilon
        self.eval_epsilon = settings.eval_epsilon
        self.ebu = turned_on(settings.ebu)
        self.bonus = turned_on(settings.bonus)
        self.recurrent = turned_on(settings.recurrent)
        # The episode's head, counted from 1, so that 0 asks for a new draw.
        self.head_size = int(self.action_selection == "sample" and self.num_heads > 1)
        self.memory_size = self.head_size + (2 * self.recurrent.size if self.recurrent else 0)
        self.stores_memory = self.recurrent is not None
        if self.num_heads == 1 and (self.bonus or self.action_selection in ("ucb", "ids")):
            say("One head has none to disagree with, so bonus, ucb and ids have no effect.")
        q = self._make_heads(1 / self.num_heads if settings.gradient_norm else 1.0, self.recurrent)
        self.q = WithPrior(q, self._make_heads(), self.prior_scale) if self.prior_scale else q
        self.target_q = Target(self.q)
        if bonus := self.bonus:
            backward = self.ebu is not None
            self.reward_bonus = Disagreement(bonus.reward_scale, bonus.normalize_reward, backward)
            self.next_bonus = Disagreement(bonus.next_scale, bonus.normalize_next, backward)
        shapes = (one.shape for one in self.spaces.observations.pictures.values())
        eps = EPSILON_FOR_LARGE_IMAGES if any(map(is_large_image, shapes)) else 1e-8
        self.add_optimizer("q", self.q, lr=settings.lr, eps=eps)
        self.add_cea()

    def _motion(self) -> Motion | None:
        if not (gain := self._settings.motion_gain):
            return None
        if self.has_encoder or not (image := self.spaces.observations.pictures.get("image")):
            raise UserError(
                "motion_gain needs an observation that is one image and nothing else, with no "
                "encoder, action_masks or flat image_layout. Leave motion_gain out."
            )
        if image.frames < 2:
            raise UserError(
                "motion_gain needs a stack of frames along the first axis. Add the wrapper "
                "gymnasium.wrappers.FrameStackObservation, or leave motion_gain out."
            )
        return Motion(gain, image.frames)

    def _make_heads(
        self, torso_gradient: float = 1.0, recurrent: Recurrent | None = None
    ) -> QHeads:
        image = self.spaces.observations.pictures.get("image")
        return QHeads(
            (self.obs_size,) if self.has_encoder else self.spaces.obs_shape,
            self.hidden_sizes,
            self.action_size,
            num_heads=self.num_heads,
            brightest=image.brightest if image and not self.normalize_obs else 1.0,
            motion=self._motion(),
            encoder=self.make_encoder(),
            activation=self.make_activation,
            torso_gradient=torso_gradient,
            recurrent=recurrent,
        )

    @property
    def epsilon(self) -> float:
        done = self.progress.fraction_done()
        if done >= self.exploration_fraction or self.init_from:
            return self.final_epsilon
        return 1 + (self.final_epsilon - 1) * done / self.exploration_fraction

    def _scheduled_level(self) -> float:
        return self.epsilon

    def act_with_memory(self, obs: Any, memory: Tensor, explore: bool) -> tuple[Tensor, Tensor]:
        head, state = memory[:, : self.head_size], memory[:, self.head_size :]
        q, state = self.q.step(obs, state) if self.recurrent else (self.q(obs), state)
        if not explore:
            return ensemble.by_vote(q), torch.cat([head, state], 1)
        if self.head_size:
            head = torch.where(head > 0, head, 1 + torch.randint_like(head, self.num_heads))
            action = ensemble.by_head(q, head[:, 0].long() - 1)
        elif self.action_selection == "ucb":
            action = ensemble.by_upper_bound(q, self.uncertainty_scale)
        elif self.action_selection == "ids":
            action = ensemble.by_information(q, self.uncertainty_scale)
        else:
            action = ensemble.by_vote(q)
        action = self._sometimes_random(action, self._exploration_level(), mask_of(obs))
        return action, torch.cat([head, state], 1)

    def _as_evaluated(self, action: np.ndarray, obs: Any) -> np.ndarray:
        if not self.eval_epsilon:
            return action
        chosen = self._sometimes_random(torch.as_tensor(action), self.eval_epsilon, mask_of(obs))
        return chosen.numpy(force=True)

    def _sometimes_random(self, action: Tensor, epsilon: float | Tensor, mask: Any) -> Tensor:
        random = torch.rand(action.shape, device=action.device) < epsilon
        if mask is None:
            return torch.where(random, torch.randint_like(action, self.action_size), action)
        draws = torch.rand(mask.shape, device=action.device)
        return torch.where(random, masked(draws, torch.as_tensor(mask)).argmax(-1), action)

    def begin_round(self, steps_before: int) -> dict[str, float]:
        if crossed(steps_before, self.progress.steps, self.target_update_every):
            self.target_q.follow()
        return {"dqn/epsilon": self.epsilon}

    def update(self, batch: Transitions | Targeted) -> Metrics:
        q = self.q(batch.obs)  # [head, batch, action]
        with torch.no_grad():
            target = batch.target if isinstance(batch, Targeted) else self.td_targets(batch, q)
        value = at_actions(q, batch.action)
        losses = huber_loss(value, target, reduction="none", delta=self.huber_delta).sum(0)
        loss = (losses if isinstance(batch, Targeted) else batch.weight * losses).mean()
        self.optimize("q", loss)
        value = value.detach()
        return {"loss/q": loss, "dqn/q": value.mean(), "td_error": value - target}

    def td_targets(self, batch: Transitions, q: Tensor) -> Tensor:
        """Each head bootstraps from its own target head. [head, batch]."""
        next_q = self.target_q(batch.next_obs)
        next_action = (self.q(batch.next_obs) if self.double_q else next_q).argmax(-1)
        reward, next_value = batch.reward, at_actions(next_q, next_action)
        if self.bonus:
            reward = reward + self.reward_bonus(q, batch.action)
            next_value = next_value + self.next_bonus(next_q, next_action)
        return reward + batch.discount * next_value

    @torch.no_grad()
    def episode_targets(self, replay: Replay, episodes: Sequence[np.ndarray]) -> Tensor:
        """The backward pass over each episode's positions, laid end to end. [head, time]."""
        assert self.ebu is not None
        positions = np.concatenate(episodes)
        lasts = np.concatenate([episode == episode[-1] for episode in episodes])
        is_last = torch.as_tensor(lasts, device=self.device)

        def steps_at(some: np.ndarray) -> Iterator[Transitions]:
            for piece in np.array_split(some, -(-len(some) // STEPS_VALUED_AT_ONCE)):
                yield self.prepare(gather(replay, piece, np.ones(0, np.float32), self.gamma))

        pieces = []
        for steps in steps_at(positions):
            next_q = self.target_q(steps.next_obs)
            online_q = self.q(steps.next_obs) if self.double_q or self.bonus else next_q
            outcome = steps.action[None], steps.reward[None], steps.discount[None]
            pieces.append((*outcome, next_q, online_q))
        action, reward, discount, next_q, online_q = (
            torch.cat(parts, 1) for parts in zip(*pieces, strict=True)
        )
        choosing_q = online_q if self.double_q else next_q
        bonus = torch.zeros_like(next_q[..., 0])
        if self.bonus:
            # Each step starts where the last one led, so only the first ones are still to value.
            q, firsts = online_q.roll(1, 1), steps_at(positions[np.roll(lasts, 1)])
            q[:, is_last.roll(1)] = torch.cat([self.q(steps.obs) for steps in firsts], 1)
            reward = reward + self.reward_bonus(q, action[0])
            bonus = self.next_bonus(next_q, choosing_q.argmax(-1))
        played = action[0], reward[0], discount[0], self.ebu.beta, bonus, is_last
        if self.double_q:
            return double_backward_targets(next_q, choosing_q, *played)
        return backward_targets(next_q, *played)

    def sampling(self, replay: Replay) -> dict[str, Any]:
        if not (own := self.recurrent):
            return super().sampling(replay)
        history = Lookback(burn_in_of(own) + own.sequence_length, 2 * own.size)
        return super().sampling(replay) | {"history": history}

    def make_batch_source(self, replay: Replay, generator: np.random.Generator) -> BatchSource:
        if not self.ebu:
            return super().make_batch_source(replay, generator)
        return BackwardSampler(
            replay,
            generator,
            batch_size=self.batch_size,
            max_length=self.ebu.max_length,
            targets_for=self.episode_targets,
            shuffle=self.ebu.shuffle,
        )

    def obstacle_to_ranks(self) -> str | None:
        if self.ebu:
            return "With ebu each rank would update when it holds a whole episode"
        return super().obstacle_to_ranks()

    def extension_names(self) -> list[str]:
        names: list[str] = [self.action_selection] * (self.action_selection != "sample")
        names += [name for name in ("double_q", "ebu", "bonus", "recurrent") if getattr(self, name)]
        return super().extension_names() + names + ["prior"] * bool(self.prior_scale)
