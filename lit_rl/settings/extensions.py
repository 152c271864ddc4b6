"""The settings of the extensions that several algorithms have."""

from collections.abc import Sequence
from typing import Literal

from lit_rl.settings.declaration import Settings, setting, settings
from lit_rl.support.messages import UserError


@settings
class Prioritized(Settings):
    """Proportional prioritized replay."""

    alpha: float = setting(
        0.6, "Transitions are drawn in proportion to (|TD error| + epsilon) ** alpha.", at_most=1
    )
    beta: float = setting(
        0.4,
        "Exponent of the importance weights at the start. It rises to 1 over the run.",
        at_most=1,
    )
    epsilon: float = setting(
        1e-6, "Keeps a transition without error from never being drawn again.", above=0
    )


@settings
class HER(Settings):
    """Hindsight replay."""

    share: float = setting(
        0.8, "Of each batch, the transitions that get another goal.", above=0, at_most=1
    )
    strategy: Literal["future", "final", "episode"] = setting(
        "future",
        "That goal was achieved later in the episode (future), at its end (final), or anywhere "
        "in it (episode).",
    )
    info_keys: Sequence[str] | None = setting(
        None,
        "The entries of info that compute_reward needs. By default those that it looks for in a "
        "short trial.",
    )


@settings
class Demonstrations(Settings):
    """Transitions that someone else collected."""

    source: str = setting("", "A local Minari dataset's id, or the folder of an off-policy run.")
    share: float = setting(0.5, "Of each batch, the part that comes from them.", above=0, at_most=1)

    def check(self) -> None:
        if self.share == 1:
            raise UserError(
                "demonstrations.share must be below 1, or nothing else is learned from."
            )
        if not self.source:
            raise UserError(
                "demonstrations needs a source: a Minari dataset's id, or a run's folder."
            )


@settings
class Recurrent(Settings):
    """An LSTM."""

    size: int = setting(64, "Its width.", at_most=4_096, is_size=True)
    sequence_length: int = setting(
        16, "Steps that gradients pass back through.", at_least=2, at_most=16_384, is_size=True
    )


@settings
class GSDE(Settings):
    """Generalised state-dependent exploration."""

    resample_every: int = setting(4, "Steps for which each environment keeps its noise matrix.")
