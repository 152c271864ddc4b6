"""Deep deterministic policy gradient (Lillicrap et al. 2016), with counterfactual augmentation."""

from typing import Any, ClassVar

from torch import Tensor

from lit_rl.algorithms.cea.augmented import Augmented
from lit_rl.algorithms.ddpg.settings import DDPGSettings
from lit_rl.algorithms.deterministic_update import actor_and_critics, deterministic_update
from lit_rl.algorithms.module import Metrics
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.networks.actors import with_noise
from lit_rl.networks.target import Target
from lit_rl.settings.arguments import takes


class DDPG(Augmented):
    """Deep deterministic policy gradient: one actor and one critic, for Box actions."""

    serves: ClassVar[set[str]] = Augmented.serves | {"critic_only"}
    builds_on_encoders = True
    _settings: DDPGSettings

    @takes(DDPGSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.tau = settings.tau
        self.noise_std = settings.noise_std
        self.actor, self.critics = actor_and_critics(self, members=1)
        self.target_actor, self.target_critics = Target(self.actor), Target(self.critics)
        self.add_optimizer("critic", self.critics, lr=settings.critic_lr)
        self.add_optimizer("actor", self.actor, lr=settings.actor_lr)
        self.add_cea()

    def act(self, obs: Tensor, explore: bool) -> Tensor:
        action: Tensor = self.actor(obs)
        return with_noise(action, self.noise_std) if explore else action

    def next_value(self, next_obs: Tensor) -> Tensor:
        values: Tensor = self.target_critics(next_obs, self.target_actor(next_obs))
        return values[0]

    def _run_critics(self, obs: Any, action: Tensor) -> None:
        self.critics(obs, action)

    def update_options(self) -> dict[str, Any]:
        return {"actor_too": True}  # so that one override of update serves TD3 as well

    def update(self, batch: Transitions, actor_too: bool = True) -> Metrics:
        return deterministic_update(self, batch, actor_too)
