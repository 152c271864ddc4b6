"""SAC's arguments."""

import math
from collections.abc import Sequence

from lit_rl.settings.declaration import (
    Between,
    Settings,
    setting,
    settings,
)
from lit_rl.settings.learning import OffPolicySettings
from lit_rl.settings.limits import DEEPEST, WIDEST
from lit_rl.support.messages import UserError


@settings
class ERE(Settings):
    """Emphasizing recent experience."""

    eta: float = setting(
        0.996,
        "How fast the window shrinks at the start. It rises to 1 (no shrinking) over the run.",
        above=0,
        at_most=1,
    )
    horizon: int = setting(500, "L in the window's size, N * eta ** (k * L / K) for update k of K.")
    min_window: int = setting(2500, "The window never holds fewer transitions than this.")
    max_wait: int = setting(
        1000, "Updates wait for an episode's end, but at most this many steps of each environment."
    )


@settings
class Munchausen(Settings):
    """A penalty on stored actions that the policy now finds unlikely."""

    scale: float = setting(0.9, "Weight of the term that is added to the reward.", at_most=1)
    temperature: float = setting(
        0.03, "Multiplies the log-probability before it is clipped.", above=0
    )
    clip: float = setting(1.0, "The term is clipped to [-clip, 0] before scaling.", above=0)


@settings
class IQN(Settings):
    """Implicit quantile critics."""

    num_quantiles: int = setting(
        32, "Quantile levels sampled for each estimate.", at_most=1_024, is_size=True
    )
    num_cosines: int = setting(
        64, "Cosine features that embed a level.", at_most=1_024, is_size=True
    )
    head_size: int = setting(
        64, "Width of the layers that run once for each level.", at_most=WIDEST, is_size=True
    )
    kappa: float = setting(1.0, "Where the Huber loss turns from quadratic to linear.", above=0)


@settings
class D2RL(Settings):
    """Deep dense networks."""

    depth: int = setting(
        4,
        "Hidden layers in all; the last of hidden_sizes is repeated to reach it.",
        at_least=2,
        at_most=DEEPEST,
        is_size=True,
    )

    def deepen(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        return sizes + sizes[-1:] * (self.depth - len(sizes))


@settings
class Atoms(Settings):
    """Categorical critics."""

    atoms: int = setting(
        51,
        "Evenly spaced returns that each critic gives a probability to.",
        at_least=2,
        at_most=1_024,
        is_size=True,
    )
    limit: float = setting(
        5.0, "They reach from minus this to this, in units of the scaled reward.", above=0
    )


@settings
class SACSettings(OffPolicySettings):
    """Soft Actor-Critic: a stochastic actor and two critics, for Box actions."""

    actor_lr: float = setting(
        3e-4, "Learning rate of the actor and of alpha.", above=0, search=Between(1e-4, 5e-3)
    )
    critic_lr: float = setting(
        3e-4, "Learning rate of the critics.", above=0, search=Between(1e-4, 5e-3)
    )
    tau: float = setting(
        0.005,
        "Share of the way that the target critics move to the critics at each update.",
        above=0,
        at_most=1,
        search=Between(0.002, 0.1),
    )
    alpha: float | None = setting(None, "A fixed weight of the entropy bonus; null learns it.")
    initial_alpha: float = setting(
        1.0,
        "Where a learned alpha starts.",
        above=0,
        initializes="alpha.log_value",
        search=Between(0.005, 1.0),
    )
    target_entropy: float | None = setting(
        None,
        "The entropy that a learned alpha aims for. By default entropy_per_action times the "
        "number of action dimensions.",
        at_least=-math.inf,
    )
    entropy_per_action: float = setting(
        -1.0,
        "Sets that default, for settings that several tasks share.",
        at_least=-math.inf,
        at_most=math.log(2),
    )
    critic_hidden_sizes: Sequence[int] | None = setting(
        None,
        "Widths of the critics' hidden layers. By default hidden_sizes.",
        at_most=WIDEST,
        is_size=True,
    )
    ere: bool | ERE = setting(
        False, "Update after each episode, from ever more recent data (Wang and Ross 2019)."
    )
    munchausen: bool | Munchausen = setting(
        False, "Add the scaled log-policy to the reward (Vieillard et al. 2020)."
    )
    iqn: bool | IQN = setting(
        False, "Critics that learn the return's distribution (Dabney et al. 2018)."
    )
    d2rl: bool | D2RL = setting(
        False, "Deeper networks whose every layer sees the input (Sinha et al. 2020)."
    )
    categorical: bool | Atoms = setting(
        False,
        "Critics that give probabilities to fixed returns (Bellemare et al. 2017). It implies "
        "normalize_reward.",
    )
    unit_weights: bool = setting(
        False, "Hidden layers without biases, whose units' weights keep a length of one."
    )
    policy_delay: int = setting(1, "Updates of the critics for each one of the actor and alpha.")
    noise_correlation: float = setting(
        0.0,
        "Between the exploration noise of one step and of the next.",
        at_most=1,
        search=(0.0, 0.5, 0.9),
    )
    adapt_horizon: bool = setting(
        False,
        "If the policy earns early in its episodes and then stalls until the time limit, raise "
        "gamma to reach over a whole episode, and n_step to 10.",
    )

    def check(self) -> None:
        super().check()
        if self.categorical and self.iqn:
            raise UserError("categorical and iqn are two kinds of critic. Turn one off.")
