"""Bootstrapped DQN (Osband et al. 2016), with episodic backward update and OB2I."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.off_policy import OffPolicy
from lit_rl.arguments import choice, count, extension, positive, within
from lit_rl.functional import ensemble
from lit_rl.functional.backward_update import backward_targets
from lit_rl.functional.distributions import masked
from lit_rl.functional.ensemble import at_actions
from lit_rl.messages import UserError
from lit_rl.named_arrays import mask_of
from lit_rl.networks.memory import Recurrent
from lit_rl.networks.optimism import Bonus, Disagreement
from lit_rl.networks.q_heads import QHeads, WithPrior, burn_in_of, is_large_image
from lit_rl.networks.target import Target
from lit_rl.replay.episodes import EBU, BackwardSampler, Targeted
from lit_rl.replay.lookback import Lookback
from lit_rl.replay.n_step import gather
from lit_rl.replay.sampler import BatchSource
from lit_rl.replay.storage import Replay
from lit_rl.replay.transitions import Transitions
from lit_rl.runs.progress import crossed

STEPS_VALUED_AT_ONCE = 128
# Adam makes a full step of any gradient above its epsilon, and a still background gives many
# tiny ones that all push the same way.
EPSILON_FOR_LARGE_IMAGES = 1.5e-4
NOT_WITH_EBU = {
    "double_q": "its backward pass takes the maximum of the target heads' own table",
    "n_step": "its targets already carry rewards back through the whole episode",
    "prioritized": "it samples whole episodes, not single transitions",
    "her": "a new goal would have to hold for a whole episode",
    "demonstrations": "its batches run through one episode after another",
    "recurrent": "its backward pass values each observation on its own",
}


class BootstrappedDQN(OffPolicy):
    """Bootstrapped DQN: Q heads whose disagreement drives exploration, for Discrete actions."""

    serves: ClassVar[set[str]] = {"one agent", "vectors", "images", "discrete", "masks"}

    def __init__(
        self,
        *,
        lr: float = 2.5e-4,
        num_heads: int = 10,
        action_selection: str = "sample",
        uncertainty_scale: float = 0.1,
        double_q: bool = False,
        prior_scale: float = 0.0,
        gradient_norm: bool = True,
        max_grad_norm: float | None = 10.0,
        target_update_every: int = 10_000,
        exploration_fraction: float = 0.05,
        final_epsilon: float = 0.1,
        eval_epsilon: float = 0.0,
        ebu: bool | EBU = False,
        bonus: bool | Bonus = False,
        recurrent: bool | Recurrent = False,
        total_steps: int = 5_000_000,
        hidden_sizes: Sequence[int] = (512,),
        batch_size: int = 32,
        learning_starts: int = 50_000,
        train_freq: int = 4,
        updates_per_step: float = 0.25,
        eval_every: int = 100_000,
        **kwargs: Any,
    ) -> None:
        """Bootstrapped DQN. The last of hidden_sizes is each head's own; the rest are shared.

        Args:
            lr: Learning rate.
            num_heads: Q functions on the shared torso; 1 is plain DQN.
            action_selection: How to act in training: sample (one head for each episode), vote,
                ucb or ids. Evaluation always votes.
            uncertainty_scale: Weight of the heads' standard deviation in ucb and ids.
            double_q: Pick the next action with the online head (van Hasselt et al. 2016).
            prior_scale: Add this times a frozen random network to Q (Osband et al. 2018); 3 is
                usual.
            gradient_norm: Scale the torso's gradient by 1 / num_heads.
            target_update_every: Steps between copies to the target network.
            exploration_fraction: Share of the run over which epsilon falls from 1.
            final_epsilon: Chance of a random action after that.
            eval_epsilon: Chance of a random action in evaluation.
            ebu: Learn from whole episodes, backward (Lee et al. 2019).
            bonus: Be optimistic where the heads disagree; with ebu this is OB2I (Bai et al. 2021).
            recurrent: Remember, through an LSTM between the torso and the heads.
        """
        super().__init__(
            max_grad_norm=max_grad_norm,
            total_steps=total_steps,
            hidden_sizes=hidden_sizes,
            batch_size=batch_size,
            learning_starts=learning_starts,
            train_freq=train_freq,
            updates_per_step=updates_per_step,
            eval_every=eval_every,
            **kwargs,
        )
        self.num_heads = count("num_heads", num_heads)
        rules = ("sample", "vote", "ucb", "ids")
        self.action_selection = choice("action_selection", action_selection, rules)
        self.uncertainty_scale = within("uncertainty_scale", uncertainty_scale)
        self.double_q, self.prior_scale = double_q, within("prior_scale", prior_scale)
        self.target_update_every = count("target_update_every", target_update_every)
        self.exploration_fraction = within("exploration_fraction", exploration_fraction, 0, 1)
        self.final_epsilon = within("final_epsilon", final_epsilon, 0, 1)
        self.eval_epsilon = within("eval_epsilon", eval_epsilon, 0, 1)
        self.ebu, self.bonus = extension("ebu", ebu, EBU), extension("bonus", bonus, Bonus)
        self.recurrent = extension("recurrent", recurrent, Recurrent)
        for name, reason in NOT_WITH_EBU.items():
            if self.ebu and (self.n_step > 1 if name == "n_step" else getattr(self, name)):
                raise UserError(f"{name} does not combine with ebu: {reason}. Turn one off.")
        # The episode's head, counted from 1, so that 0 asks for a new draw.
        self.head_size = int(self.action_selection == "sample" and self.num_heads > 1)
        self.memory_size = self.head_size + (2 * self.recurrent.size if self.recurrent else 0)
        self.stores_memory = self.recurrent is not None
        q = self._make_heads(1 / self.num_heads if gradient_norm else 1.0, self.recurrent)
        self.q = WithPrior(q, self._make_heads(), self.prior_scale) if self.prior_scale else q
        self.target_q = Target(self.q)
        if settings := self.bonus:
            backward = self.ebu is not None
            self.reward_bonus = Disagreement(
                settings.reward_scale, settings.normalize_reward, backward
            )
            self.next_bonus = Disagreement(settings.next_scale, settings.normalize_next, backward)
        shapes = (one.shape for one in self.spaces.observations.pictures.values())
        eps = EPSILON_FOR_LARGE_IMAGES if any(map(is_large_image, shapes)) else 1e-8
        self.add_optimizer("q", self.q, lr=positive("lr", lr), eps=eps)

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

    def evaluation_policy(self, obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        action, memory = self.policy(obs, memory)
        chosen = self._sometimes_random(torch.from_numpy(action), self.eval_epsilon, mask_of(obs))
        return chosen.numpy(), memory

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
        losses = huber_loss(value, target, reduction="none").sum(0)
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
    def episode_targets(self, replay: Replay, positions: np.ndarray) -> Tensor:
        """The backward pass over one episode. [head, time]."""
        assert self.ebu is not None
        pieces = []
        for piece in np.array_split(positions, -(-len(positions) // STEPS_VALUED_AT_ONCE)):
            steps = self.prepare(gather(replay, piece, np.ones(0, np.float32), self.gamma))
            next_q = self.target_q(steps.next_obs)
            q = self.q(steps.obs) if self.bonus else next_q
            pieces.append((steps.action[None], steps.reward[None], steps.discount[None], q, next_q))
        action, reward, discount, q, next_q = (
            torch.cat(parts, 1) for parts in zip(*pieces, strict=True)
        )
        bonus = torch.zeros_like(next_q[..., 0])
        if self.bonus:
            reward = reward + self.reward_bonus(q, action[0])
            bonus = self.next_bonus(next_q, next_q.argmax(-1))
        return backward_targets(next_q, action[0], reward[0], discount[0], self.ebu.beta, bonus)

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
            max_length=int(self.ebu.max_length),
            targets_for=self.episode_targets,
        )

    def obstacle_to_ranks(self) -> str | None:
        return "With ebu each rank would update when it holds a whole episode" if self.ebu else None

    def extension_names(self) -> list[str]:
        names = [self.action_selection] * (self.action_selection != "sample")
        names += [name for name in ("double_q", "ebu", "bonus", "recurrent") if getattr(self, name)]
        return super().extension_names() + names + ["prior"] * bool(self.prior_scale)
