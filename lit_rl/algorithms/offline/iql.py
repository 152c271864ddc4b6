"""Implicit Q-learning (Kostrikov et al. 2021)."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.offline.base import Offline
from lit_rl.algorithms.offline.settings import IQLSettings
from lit_rl.experience.logs.steps import Steps
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.networks.critics import Critics
from lit_rl.networks.mlp import MLP
from lit_rl.networks.target import Target
from lit_rl.settings.arguments import takes
from lit_rl.settings.common import HELD_OUT
from lit_rl.support.messages import UserError

LARGEST_WEIGHT = 100.0


class CriticsOfChoices(nn.Module):
    """Each has an output for each Discrete action."""

    def __init__(self, encoder: nn.Module, net: MLP) -> None:
        super().__init__()
        self.encoder, self.net = encoder, net

    def forward(self, obs: Any, action: Tensor) -> Tensor:
        """[critic, batch]"""
        values: Tensor = self.net(self.encoder(obs))
        return values.gather(-1, action.expand(values.shape[:-1]).unsqueeze(-1)).squeeze(-1)


class IQL(Offline):
    """Implicit Q-learning: a better policy than a log's own, for Box or Discrete actions."""

    serves: ClassVar[set[str]] = Offline.serves | {"critic_only"}
    _settings: IQLSettings
    reward_factor: Tensor
    """0 until a log has been seen."""

    @takes(IQLSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.expectile, self.beta = settings.expectile, settings.beta
        self.tau, self.n_step, self.scale_by = settings.tau, settings.n_step, settings.scale_by
        size, widths, actions = self.critic_obs_size, self.hidden_sizes, self.action_size
        layers: Any = {"activation": self.make_activation}
        self.critics: nn.Module
        if self.spaces.actions.choices:
            net = MLP(size, widths, actions, members=2, **layers)
            self.critics = CriticsOfChoices(self.make_critic_encoder(), net)
        else:
            encoder = self.make_critic_encoder()
            self.critics = Critics(size + actions, widths, members=2, encoder=encoder, **layers)
        self.value = nn.Sequential(self.make_critic_encoder(), MLP(size, widths, 1, **layers))
        self.target_critics = Target(self.critics)
        self.register_buffer("reward_factor", torch.zeros(()))
        self.add_optimizer("all", self.actor, self.critics, self.value, lr=settings.lr)

    @property
    def keeps_latest(self) -> bool:  # type: ignore[override]
        """The held-out figure's weights move as it learns, so an earlier one does not compare."""
        return self.monitor == HELD_OUT

    def take_scales(self, steps: Steps) -> None:
        if not self.log_of_dataset.has_rewards:
            raise UserError("IQL needs rewards. Name their column as dataset.rewards, or use BC.")
        if not self.reward_factor:
            self.reward_factor.fill_(reward_factor(steps, self.scale_by, self.gamma))

    def _advantages(self, batch: Transitions) -> Tensor:
        with torch.no_grad():
            q = self.target_critics(batch.obs, batch.action).amin(0)
        advantage: Tensor = q - self.value(batch.obs).squeeze(-1)
        return advantage

    def _weights(self, advantage: Tensor) -> Tensor:
        if self.scale_by == "advantages":
            advantage = advantage / (advantage.square().mean().sqrt() + 1e-8)
        return (self.beta * advantage).clamp(max=math.log(LARGEST_WEIGHT)).exp()

    def copying_weights(self, batch: Transitions) -> Tensor:
        return self._weights(self._advantages(batch)).clamp(min=1e-30)

    def update(self, batch: Transitions) -> Metrics:
        advantage = self._advantages(batch)
        side = torch.where(advantage > 0, self.expectile, 1 - self.expectile)
        with torch.no_grad():
            next_value = self.value(batch.next_obs).squeeze(-1)
            target = self.reward_factor * batch.reward + batch.discount * next_value
        log_prob = self.actor(batch.obs).log_prob(batch.action)
        losses = {
            "loss/value": (side * advantage.square()).mean(),
            "loss/critic": (self.critics(batch.obs, batch.action) - target).square().mean(),
            "loss/actor": -(self._weights(advantage.detach()) * log_prob).mean(),
        }
        # The three share no parameter, so one backward pass serves them all.
        self.optimize("all", losses["loss/value"] + losses["loss/critic"] + losses["loss/actor"])
        self.target_critics.follow(self.tau)
        return losses


def reward_factor(steps: Steps, scale_by: str, gamma: float) -> float:
    """As published, the best and the worst episode are then 1 apart for each step of the longest.

    Otherwise, and where no two episodes differ, discounted returns vary by about 1.
    """
    longest = np.diff(steps.ends, prepend=0).max()
    if scale_by == "returns" and (spread := np.ptp(steps.returns())):
        return float(longest / spread)
    reach = min(longest, 1 / max(1 - gamma, 1e-9))
    size = np.hypot(steps.reward.std() * reach**0.5, steps.reward.mean() * reach / 10)
    return 1 / (float(size) or 1.0)
