"""TRPO's arguments."""

from typing import Literal

from lit_rl.settings.declaration import Between, Settings, inherited, setting, settings
from lit_rl.settings.learning import OnPolicySettings


@settings
class Adapt(Settings):
    """Smaller batches and longer steps while returns rise, and the reverse when they do not."""

    method: Literal["adaptive", "margin"] = setting(
        "adaptive",
        "With adaptive, any window of 10 iterations that is no worse than the one before counts "
        "as improving. With margin it must be 5% better.",
    )
    batch_step: int = setting(300, "How much batch_size changes at a time.", at_least=0)
    kl_step: float = setting(0.0005, "How much max_kl changes at a time.")


@settings
class TRPOSettings(OnPolicySettings):
    """Trust Region Policy Optimization: natural-gradient steps, for any kind of action."""

    max_kl: float = setting(
        0.001,
        "The most that one step may move the policy: KL(old || new), averaged over the rollout's "
        "states.",
        above=0,
        search=Between(0.001, 0.05),
    )
    cg_damping: float = setting(1e-3, "Added to the diagonal of the Fisher matrix.")
    cg_iterations: int = setting(
        10, "Iterations of conjugate gradient for each step.", at_most=10_000
    )
    max_backtracks: int = setting(
        10,
        "How often the line search shortens a step before it gives up.",
        at_least=0,
        at_most=10_000,
    )
    backtrack_ratio: float = setting(
        0.8, "What the line search multiplies a rejected step by.", above=0, at_most=1
    )
    critic_lr: float = setting(
        1e-3, "Learning rate of the value network.", above=0, search=Between(1e-4, 5e-3)
    )
    adapt: bool | Adapt = setting(
        False, "Change batch_size and max_kl every 10 iterations, by whether returns rose."
    )
    total_steps: int = inherited(100_000)
    batch_size: int = inherited(1024)
    minibatch_size: int = inherited(128)
