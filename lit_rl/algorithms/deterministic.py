"""The deterministic policy gradient with target networks (Lillicrap et al. 2016)."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from lit_rl.algorithms.base import Metrics
from lit_rl.algorithms.off_policy import OffPolicy
from lit_rl.arguments import layer_sizes, positive, within
from lit_rl.networks.actors import DeterministicActor
from lit_rl.networks.critics import Critics
from lit_rl.networks.target import Target
from lit_rl.replay.transitions import Transitions


class DeterministicActorCritic(OffPolicy):
    """The update of DDPG and TD3, which differ in how they value the next state."""

    num_critics: ClassVar[int] = 1
    policy_delay = 1

    def __init__(
        self,
        *,
        actor_lr: float = 3e-4,
        critic_lr: float = 3e-4,
        tau: float = 0.005,
        noise_std: float = 0.1,
        critic_hidden_sizes: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        """A deterministic actor and its critics.

        Args:
            actor_lr: Learning rate of the actor.
            critic_lr: Learning rate of the critics.
            tau: Share of the way that the target networks move at each of the actor's updates.
            noise_std: Deviation of the exploration noise, with actions scaled to [-1, 1].
            critic_hidden_sizes: Widths of the critics' hidden layers. By default hidden_sizes,
                twice over if that is a single layer.
        """
        super().__init__(**kwargs)
        self.tau = positive("tau", tau, 1)
        self.noise_std = within("noise_std", noise_std)
        if critic_hidden_sizes is None:
            critic_hidden_sizes = self.hidden_sizes * (2 if len(self.hidden_sizes) == 1 else 1)
        self.actor = DeterministicActor(
            self.obs_size, self.hidden_sizes, self.action_size, encoder=self.make_encoder()
        )
        self.critics = Critics(
            self.obs_size + self.action_size,
            layer_sizes("critic_hidden_sizes", critic_hidden_sizes),
            members=self.num_critics,
            encoder=self.make_encoder(),
        )
        self.target_actor, self.target_critics = Target(self.actor), Target(self.critics)
        self.add_optimizer("critic", self.critics, lr=positive("critic_lr", critic_lr))
        self.add_optimizer("actor", self.actor, lr=positive("actor_lr", actor_lr))

    def act(self, obs: Tensor, explore: bool) -> Tensor:
        action: Tensor = self.actor(obs)
        if explore:
            return action.add(torch.randn_like(action), alpha=self.noise_std).clamp(-1, 1)
        return action

    @abstractmethod
    def next_value(self, next_obs: Tensor) -> Tensor:
        """By the target networks, [batch]."""

    def update_options(self) -> dict[str, Any]:
        return {"actor_too": (self.progress.updates + 1) % self.policy_delay == 0}

    def update(self, batch: Transitions, actor_too: bool = True) -> Metrics:
        with torch.no_grad():
            target = batch.reward + batch.discount * self.next_value(batch.next_obs)
        losses, td_error = self.critics.loss(batch.obs, batch.action, target)  # [critic, batch]
        critic_loss = (batch.weight * losses).mean()
        self.optimize("critic", critic_loss)
        metrics = {"loss/critic": critic_loss, "td_error": td_error}

        if actor_too:
            metrics["loss/actor"] = -self.critics.first(batch.obs, self.actor(batch.obs)).mean()
            self.optimize("actor", metrics["loss/actor"])
            self.target_actor.follow(self.tau)
            self.target_critics.follow(self.tau)
        return metrics
