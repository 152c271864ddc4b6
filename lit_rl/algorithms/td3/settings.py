"""TD3's arguments."""

from collections.abc import Sequence

from lit_rl.settings.declaration import inherited, setting, settings
from lit_rl.settings.learning import DeterministicSettings


@settings
class TD3Settings(DeterministicSettings):
    """DDPG with two critics, a smoothed target and a delayed actor, for Box actions."""

    actor_lr: float = inherited(3e-4)
    critic_lr: float = inherited(3e-4)
    tau: float = inherited(0.005)
    noise_std: float = inherited(0.1)
    critic_hidden_sizes: Sequence[int] | None = inherited(None)
    policy_delay: int = setting(
        2, "Updates of the critics for each one of the actor and the targets."
    )
    target_noise_std: float = setting(0.2, "Deviation of the noise on the target's action.")
    target_noise_clip: float = setting(0.5, "That noise is clipped to plus or minus this.")
