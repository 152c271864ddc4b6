"""Soft Actor-Critic (Haarnoja et al. 2018)."""

from typing import Any

import torch
from torch import Tensor

from lit_rl.algorithms.base import Metrics
from lit_rl.algorithms.off_policy import OffPolicy
from lit_rl.arguments import positive, within
from lit_rl.networks.actors import SquashedGaussianActor
from lit_rl.networks.critics import Critics
from lit_rl.networks.target import Target
from lit_rl.networks.temperature import FixedTemperature, LearnedTemperature
from lit_rl.replay.transitions import Transitions


class SAC(OffPolicy):
    """Soft Actor-Critic: a stochastic actor and two critics, for Box actions."""

    def __init__(
        self,
        *,
        actor_lr: float = 3e-4,
        critic_lr: float = 3e-4,
        tau: float = 0.005,
        alpha: float | None = None,
        initial_alpha: float = 1.0,
        target_entropy: float | None = None,
        **kwargs: Any,
    ) -> None:
        """Soft Actor-Critic.

        Args:
            actor_lr: Learning rate of the actor and of alpha.
            critic_lr: Learning rate of the critics.
            tau: Share of the way that the target critics move to the critics at each update.
            alpha: A fixed weight of the entropy bonus; null learns it.
            initial_alpha: Where a learned alpha starts.
            target_entropy: The entropy that a learned alpha aims for. By default minus the
                number of action dimensions.
        """
        super().__init__(**kwargs)
        self.tau = positive("tau", tau, 1)
        self.actor = SquashedGaussianActor(self.obs_size, self.hidden_sizes, self.action_size)
        self.critics = Critics(self.obs_size + self.action_size, self.hidden_sizes, members=2)
        self.target_critics = Target(self.critics)
        if target_entropy is None:
            target_entropy = -self.action_size
        self.alpha = (
            LearnedTemperature(positive("initial_alpha", initial_alpha), target_entropy)
            if alpha is None
            else FixedTemperature(within("alpha", alpha))
        )
        self.add_optimizer("critic", self.critics, lr=positive("critic_lr", critic_lr))
        self.add_optimizer("actor", self.actor, self.alpha, lr=positive("actor_lr", actor_lr))

    def act(self, obs: Tensor, explore: bool) -> Tensor:
        return self.actor.act(obs, explore)

    def update(self, batch: Transitions) -> Metrics:
        alpha = self.alpha()
        with torch.no_grad():
            next_action, next_log_prob = self.actor.sample(batch.next_obs)
            next_value = self.target_critics(batch.next_obs, next_action).amin(0)
            target = batch.reward + batch.discount * (next_value - alpha * next_log_prob)

        td_error = self.critics(batch.obs, batch.action) - target  # [critic, batch]
        critic_loss = (batch.weight * td_error * td_error).mean()
        self.optimize("critic", critic_loss)

        action, log_prob = self.actor.sample(batch.obs)
        entropy = -log_prob.mean()
        actor_loss = -self.critics(batch.obs, action).min(0).values.mean() - alpha * entropy
        self.optimize("actor", actor_loss + self.alpha.loss(entropy.detach()))

        self.target_critics.follow(self.tau)
        return {
            "loss/critic": critic_loss,
            "loss/actor": actor_loss,
            "sac/alpha": alpha,
            "sac/entropy": entropy,
            "td_error": td_error,
        }
