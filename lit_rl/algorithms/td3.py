"""Twin delayed DDPG (Fujimoto et al. 2018)."""

from typing import Any

import torch
from torch import Tensor

from lit_rl.algorithms.deterministic import DeterministicActorCritic
from lit_rl.arguments import count, within


class TD3(DeterministicActorCritic):
    """DDPG with two critics, a smoothed target and a delayed actor, for Box actions."""

    num_critics = 2

    def __init__(
        self,
        *,
        policy_delay: int = 2,
        target_noise_std: float = 0.2,
        target_noise_clip: float = 0.5,
        **kwargs: Any,
    ) -> None:
        """Twin delayed DDPG.

        Args:
            policy_delay: Updates of the critics for each one of the actor and the targets.
            target_noise_std: Deviation of the noise on the target's action.
            target_noise_clip: That noise is clipped to plus or minus this.
        """
        super().__init__(**kwargs)
        self.policy_delay = count("policy_delay", policy_delay)
        self.target_noise_std = within("target_noise_std", target_noise_std)
        self.target_noise_clip = within("target_noise_clip", target_noise_clip)

    def next_value(self, next_obs: Tensor) -> Tensor:
        action = self.target_actor(next_obs)
        noise = self.target_noise_std * torch.randn_like(action)
        smoothed = action + noise.clamp(-self.target_noise_clip, self.target_noise_clip)
        values: Tensor = self.target_critics(next_obs, smoothed.clamp(-1, 1))
        return values.amin(0)
