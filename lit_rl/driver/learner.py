"""What a driver asks of the thing that it trains."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor

from lit_rl.evaluation.scoring import EvaluationRequest
from lit_rl.experience.replay.storage import Replay
from lit_rl.experience.stream import Experience
from lit_rl.optim.optimizers import Optimizers
from lit_rl.optim.plan import OptimizerPlan
from lit_rl.storage.launch import Launch
from lit_rl.storage.progress import Progress
from lit_rl.support.ranks import Ranks


class Scorer(Protocol):
    def score(self, request: EvaluationRequest) -> dict[str, float] | None:
        """None if it was interrupted."""

    def settings(self, scores: dict[str, float] | None = None) -> dict[str, Any]:
        """What a score depends on besides the weights: any score, or just these ``scores``."""
        return {}

    def close(self) -> None: ...


@dataclass(frozen=True)
class Origin:
    """Where a fit starts from."""

    path: Path
    checkpoint: dict[str, Any] | None = None
    """None until it is needed, if the file holds it."""
    replay: Replay | None = None
    """Only where nothing was saved to disk."""


class Learner(Protocol):
    seed: int
    launch: Launch
    progress: Progress
    optimizer_plan: OptimizerPlan
    run_dir: Path | None
    left_off: Origin | None
    """Where its last fit ended, for the next one."""

    # Read as the run goes, so a callback may change them.
    step_unit: str
    total_steps: int
    total_episodes: int | None
    eval_every: int
    log_every: int
    checkpoint_every: int
    snapshot_every: int
    monitor: str
    monitor_mode: str
    keeps_latest: bool
    has_opposed_sides: bool
    lr_decay: float

    def folder_names(self) -> tuple[str, str]:
        """Those of its environment and of itself."""

    def reached_limit(self) -> tuple[str, int] | None:
        """The argument whose budget is spent, and the count that it limits."""

    def obstacle_to_ranks(self) -> str | None:
        """Why it cannot be trained data-parallel, if it cannot."""

    def changed_tasks(self) -> list[str]:
        """Of env and eval_env, those that no longer play as they did in the run so far."""

    def has_users_code(self) -> bool:
        """Whether its own code may look at the Trainer, or change the model, during a round."""

    def stuck_for(self) -> float:
        """Seconds for which an environment seems to have hung. Another thread asks."""

    def thread_count(self) -> int: ...

    def open_scorer(self, may_render: bool) -> Scorer: ...

    def open_training(
        self, optimizers: Optimizers, ranks: Ranks, seed: int
    ) -> AbstractContextManager[Experience]: ...

    def begin_round(self, steps_before: int) -> Mapping[str, float]:
        """Do what goes by the clock and not by updates, and return what to log."""

    def learn(self, batch: Any) -> Mapping[str, Tensor | float]:
        """Update from one batch of a round, and return what to log."""

    def config(self) -> dict[str, Any]:
        """What ``fit --config`` needs to repeat this run."""

    def write_header(self, checkpoint: dict[str, Any]) -> None:
        """Add all that the weights and hyperparameters lack to rebuild it."""

    def read_header(self, checkpoint: dict[str, Any], path: Path) -> None:
        """Refuse a checkpoint that does not fit, and take its progress."""

    def conflict_with(self, checkpoint: dict[str, Any], what: str) -> Exception: ...

    def how_to_use(self, best: Path) -> str: ...
