"""A run's rounds. Each collects some steps, and then makes the updates that those earn."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from lit_rl.driver.learner import Learner
from lit_rl.driver.opening import OpenRun
from lit_rl.envs.simulators.ledger import SimulatorFault
from lit_rl.experience.stream import Round
from lit_rl.optim.adam import UPDATES_BETWEEN_ZEROINGS
from lit_rl.optim.optimizers import Optimizers
from lit_rl.support.messages import UserError
from lit_rl.support.ranks import Ranks


@dataclass
class Rounds:
    learner: Learner
    run: OpenRun
    optimizers: Optimizers
    ranks: Ranks
    save_after_failure: Callable[[str], None]
    """Saves the run, and is told what failed."""

    def count_until_pause(self) -> int:
        """How many come before the next evaluation, save, or change of a round's size."""
        learner, steps, experience = self.learner, self.learner.progress.steps, self.run.experience
        intervals = learner.eval_every, learner.checkpoint_every, learner.snapshot_every
        ends = [(steps // every + 1) * every for every in intervals if every]
        rounds = math.ceil((min([learner.total_steps, *ends]) - steps) / experience.steps_per_round)
        return max(1, min(rounds, experience.rounds_until_resize() or rounds))

    def collect(self) -> Round:
        """Step the environments, and set the learning rates for the updates that follow."""
        progress, lr_decay = self.learner.progress, self.learner.lr_decay
        taken_off = lr_decay and lr_decay * self._fraction_of_decay()
        try:
            round = self.run.experience.next_round()
        except Exception as error:
            if type(error) is not SimulatorFault and isinstance(error, UserError):
                # A loss would be the true cause.
                self.run.statistics.check_finite(progress.steps)
            if self.ranks.size == 1 and self.run.experience.rewind():
                self.save_after_failure("An environment")
            raise
        if episodes := self.ranks.join(round.episodes):
            progress.count_episodes([episode.length for episode in episodes])
            self.run.statistics.add_episodes(episodes)
        # Not in learn, so that a callback which comes between sees the rate that is used.
        self.optimizers.decay(1 - taken_off)
        return round

    def learn(self, round: Round) -> None:
        """Make one update from each of the round's batches."""
        learner, progress, statistics = self.learner, self.learner.progress, self.run.statistics
        steps_before, round.is_learned = progress.steps - round.steps, True
        self.optimizers.begin_round()
        statistics.add(learner.begin_round(steps_before))
        for batch in round.batches:
            statistics.add(learner.learn(batch))
            progress.updates += 1
            if progress.updates == 1:
                self.optimizers.mention_if_unused()
            if progress.updates % UPDATES_BETWEEN_ZEROINGS == 0:
                self.optimizers.zero_tiny_moments()

    def _fraction_of_decay(self) -> float:
        """How far ``lr_decay`` has gone.

        A rate that ends at zero falls over a raised budget, or it would stay at zero.
        """
        learner, progress = self.learner, self.learner.progress
        if learner.lr_decay < 1:
            return progress.fraction_done()
        episodes = learner.total_episodes and progress.schedule_episodes
        return progress.fraction_of(
            max(progress.schedule_steps, learner.total_steps),
            episodes and max(episodes, learner.total_episodes or 0),
        )
