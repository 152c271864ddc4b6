"""Twin delayed DDPG (Fujimoto et al. 2018)."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from lit_rl.algorithms.deterministic_update import actor_and_critics, deterministic_update
from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.off_policy import OffPolicy
from lit_rl.algorithms.td3.settings import TD3Settings
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.networks.actors import with_noise
from lit_rl.networks.target import Target
from lit_rl.settings.arguments import takes


class TD3(OffPolicy):
    """DDPG with two critics, a smoothed target and a delayed actor, for Box actions."""

    serves: ClassVar[set[str]] = OffPolicy.serves | {"critic_only"}
    builds_on_encoders = True
    _settings: TD3Settings

    @takes(TD3Settings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.tau = settings.tau
        self.noise_std = settings.noise_std
        self.policy_delay = settings.policy_delay
        self.target_noise_std = settings.target_noise_std
        self.target_noise_clip = settings.target_noise_clip
        self.actor, self.critics = actor_and_critics(self, members=2)
        self.target_actor, self.target_critics = Target(self.actor), Target(self.critics)
        self.add_optimizer("critic", self.critics, lr=settings.critic_lr)
        self.add_optimizer("actor", self.actor, lr=settings.actor_lr)

    def act(self, obs: Tensor, explore: bool) -> Tensor:
        action: Tensor = self.actor(obs)
        return with_noise(action, self.noise_std) if explore else action

    def next_value(self, next_obs: Tensor) -> Tensor:
        action = self.target_actor(next_obs)
        noise = self.target_noise_std * torch.randn_like(action)
        smoothed = action + noise.clamp(-self.target_noise_clip, self.target_noise_clip)
        values: Tensor = self.target_critics(next_obs, smoothed.clamp(-1, 1))
        return values.amin(0)

    def _run_critics(self, obs: Any, action: Tensor) -> None:
        self.critics(obs, action)

    def update_options(self) -> dict[str, Any]:
        return {"actor_too": (self.progress.updates + 1) % self.policy_delay == 0}

    def update(self, batch: Transitions, actor_too: bool = True) -> Metrics:
        return deterministic_update(self, batch, actor_too)
