"""The evaluations between a run's rounds: when one is due, and whether it is the best so far."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import SupportsFloat

from lit_rl.driver.learner import Learner, Scorer
from lit_rl.storage.progress import crossed
from lit_rl.support.messages import SayOnce, say, type_and_last_line
from lit_rl.support.ranks import Ranks

Scores = dict[str, float]


@dataclass
class Evaluations:
    learner: Learner
    scorer: Scorer
    ranks: Ranks
    save_after_failure: Callable[[str], None]
    """Saves the run, and is told what failed."""
    say_once: SayOnce = field(default_factory=SayOnce)

    def is_due(self, ending: bool) -> bool:
        steps, last = self.learner.progress.steps, self.learner.progress.evaluated_at
        ending = ending or self.learner.reached_limit() is not None
        return steps > last and (ending or crossed(last, steps, self.learner.eval_every))

    def play(self, score: Callable[[], Scores | None]) -> Scores | None:
        """The first rank's scores, or None if a signal stopped any rank.

        Every rank plays, so that none waits out a timeout.
        """
        progress = self.learner.progress
        try:
            of_ranks: list[Scores | None] = self.ranks.together(score)
        except Exception as error:
            if self.ranks.size > 1:
                raise
            if progress.evaluation_failed_at == progress.steps:
                say(f"This evaluation fails again ({type_and_last_line(error)}), and is left out.")
                return {}
            progress.evaluation_failed_at = progress.steps
            self.save_after_failure("An evaluation")
            raise
        return None if None in of_ranks else of_ranks[0]

    def record(self, scores: Scores, latest: Mapping[str, SupportsFloat]) -> None:
        """Keep the scores, and note a new best. ``latest`` has the metrics of training too."""
        progress, monitor = self.learner.progress, self.learner.monitor
        progress.record_evaluation(scores)
        is_left_out = monitor.startswith("eval/") and not scores  # latest has an earlier one's
        if is_left_out or (value := scores.get(monitor, latest.get(monitor))) is None:
            return
        if not monitor.startswith("train/"):
            now = self.scorer.settings()
            if changed := [k for k, then in progress.best_settings.items() if now.get(k) != then]:
                self.say_once(f"{', '.join(changed)} changed, so the best score starts anew.")
                progress.forget_best()
        if self.learner.keeps_latest:
            progress.forget_best()
        progress.offer_best(float(value), self.learner.monitor_mode, self.scorer.settings(scores))
