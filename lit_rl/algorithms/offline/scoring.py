"""Scoring a policy on a log's held-out episodes, and in an environment if there is one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lit_rl.driver.learner import Scorer
from lit_rl.evaluation.scoring import EvaluationRequest


@dataclass
class LogScorer(Scorer):
    on_held_out: Callable[[], dict[str, float]]
    on_episodes: Any

    def score(self, request: EvaluationRequest) -> dict[str, float] | None:
        played = self.on_episodes.score(request) if self.on_episodes else {}
        return None if played is None else self.on_held_out() | played

    def settings(self, scores: dict[str, float] | None = None) -> dict[str, Any]:
        return dict(self.on_episodes.settings(scores)) if self.on_episodes else {}

    def close(self) -> None:
        if self.on_episodes:
            self.on_episodes.close()
