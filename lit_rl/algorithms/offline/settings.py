"""The arguments of the algorithms that learn from a log."""

from collections.abc import Callable
from typing import Any, Literal

from lit_rl.settings.declaration import Between, Role, dropped, inherited, setting, settings
from lit_rl.settings.extensions import Dataset
from lit_rl.settings.learning import AlgorithmSettings


@settings
class OfflineSettings(AlgorithmSettings):
    """The log. Intervals such as eval_every count updates."""

    dataset: str | Dataset | None = setting(
        None,
        "A CSV, Parquet or .npz file, a run's folder or a Minari dataset's id; in Python also a "
        "mapping of arrays or a DataFrame. Or a mapping of source and its columns.",
        role=Role.TASK,
    )
    env: str | Callable[..., Any] | None = inherited(
        None, help="An environment to evaluate on, which also gives the spaces. None is needed."
    )
    total_updates: int = setting(
        100_000, "Train for this many updates. Raise it on a resume to go on.", role=Role.BUDGET
    )
    held_out_share: float = setting(
        0.1, "Of the episodes, those that are scored and not learned from.", at_most=0.5
    )
    lr: float = setting(3e-4, "Learning rate.", above=0, search=Between(1e-4, 5e-3))
    normalize_obs: bool = inherited(
        True, help="Standardise observations by the log's mean and deviation.", search=None
    )
    gamma: float = inherited(0.99, search=None)
    eval_every: int = inherited(5_000)
    total_steps: int = dropped()
    total_episodes: int | None = dropped()
    num_envs: int = dropped()
    num_workers: int = dropped()
    train_wrappers: Any = dropped()


@settings
class BCSettings(OfflineSettings):
    """Behaviour cloning: a copy of whatever made a log, for Box or Discrete actions."""


@settings
class IQLSettings(OfflineSettings):
    """Implicit Q-learning: a better policy than a log's own, for Box or Discrete actions."""

    expectile: float = setting(
        0.7,
        "From the log's average action at 0.5 towards its best at 1.",
        at_least=0.5,
        at_most=1,
        search=(0.7, 0.8, 0.9),
    )
    beta: float = setting(
        3.0,
        "The actor copies an action with the weight exp(beta * advantage), at most 100.",
        search=Between(0.5, 10.0),
    )
    scale_by: Literal["returns", "advantages"] = setting(
        "returns",
        "With returns, as published, rewards are scaled by the range of the episodes' returns. "
        "With advantages, beta counts in their standard deviations, whatever the units.",
    )
    tau: float = setting(
        0.005, "Share of the way that the target critics move at each update.", above=0, at_most=1
    )
    n_step: int = setting(1, "Rewards summed in a target before it bootstraps.", at_most=10_000)
