"""How far a run has come."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Progress:
    steps: int = 0
    updates: int = 0
    episodes: int = 0
    longest_episode: int = 0
    """Of those that training has seen end."""
    seconds: float = 0.0
    schedule_steps: int = 0
    """The budget at the first start. Schedules keep this length when the budget is raised."""
    schedule_episodes: int = 0
    """The same in episodes, where there was such a budget too."""
    evaluated_at: int = -1
    evaluation: dict[str, float] = field(default_factory=dict)
    evaluation_failed_at: int = -1
    best_at: int = -1
    best_value: float | None = None
    """Of the monitored metric."""
    best_eval_return: float | None = None
    best_settings: dict[str, Any] = field(default_factory=dict)
    """Of the evaluation that gave it. A score under others does not compare."""
    monitor: str = ""
    began_by_imitating: bool = False
    """Whether its actor was first fitted to a policy from a log, and its critics were not."""
    compiles: bool | None = None
    """What ``compile: null`` came to on a CPU, once that has been decided."""
    eager_because: str = ""
    """Why a run that asked for graphs stopped using them, if it has."""

    def fraction_done(self) -> float:
        """From 0 to 1 over whichever first budget is nearer its end, and 1 from then on."""
        return self.fraction_of(self.schedule_steps, self.schedule_episodes)

    def fraction_of(self, steps: int, episodes: int | None) -> float:
        """The same over these budgets."""
        budgets = (self.steps, steps), (self.episodes, episodes)
        return min(1.0, max(spent / budget if budget else 0.0 for spent, budget in budgets))

    def count_episodes(self, lengths: list[int]) -> None:
        self.episodes += len(lengths)
        self.longest_episode = max([self.longest_episode, *lengths])

    def record_evaluation(self, metrics: dict[str, float]) -> None:
        self.evaluated_at, self.evaluation = self.steps, metrics

    def offer_best(self, value: float, mode: str, settings: dict[str, Any]) -> None:
        """The monitored metric's value now. A tie goes to the later policy."""
        choose = max if mode == "max" else min
        if self.best_value is None or choose(value, self.best_value) == value:
            self.best_at, self.best_value, self.best_settings = self.steps, value, settings
            self.best_eval_return = self.evaluation.get("eval/return")

    def forget_best(self) -> None:
        self.best_at, self.best_value, self.best_eval_return = -1, None, None
        self.best_settings = {}


def crossed(before: int, now: int, every: int) -> bool:
    """Whether a multiple of ``every`` lies in (before, now]. Never, if ``every`` is 0."""
    return every > 0 and now // every > before // every
