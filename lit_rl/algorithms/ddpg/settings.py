"""DDPG's arguments."""

from collections.abc import Sequence

from lit_rl.algorithms.cea.settings import AugmentedSettings
from lit_rl.settings.declaration import inherited, settings
from lit_rl.settings.learning import DeterministicSettings


@settings
class DDPGSettings(AugmentedSettings, DeterministicSettings):
    """Deep deterministic policy gradient: one actor and one critic, for Box actions."""

    actor_lr: float = inherited(2e-4)
    critic_lr: float = inherited(2e-4)
    tau: float = inherited(0.005)
    noise_std: float = inherited(0.01)
    critic_hidden_sizes: Sequence[int] | None = inherited(None)
    gamma: float = inherited(0.98)
    hidden_sizes: Sequence[int] = inherited((128,))
    batch_size: int = inherited(128)
    buffer_size: int = inherited(50_000)
    learning_starts: int = inherited(5_000)
