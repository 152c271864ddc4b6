"""``adapt_horizon``: noticing a policy that its discount has made short-sighted."""

from typing import Any

import numpy as np

from lit_rl.experience.replay.transitions import TimeStep

EPISODES_JUDGED = 8
HORIZONS_IN_AN_EPISODE = 5
"""A shorter one leaves too little beyond the discount's reach to judge by."""
STALLED_SHARE, STANDARD_ERRORS = 0.25, 3.0
LONG_N_STEP = 10


class Horizon:
    """Compares the reward for a step within the discount's reach of the start with that beyond.

    A policy that takes what is near and then stalls until the time limit needs to look further.
    """

    def __init__(self, gamma: float, num_envs: int) -> None:
        self.reach = round(1 / max(1 - gamma, 1e-9))
        self.sums, self.lengths = np.zeros((num_envs, 2)), np.zeros(num_envs, np.int64)
        self.rates: list[list[float]] = []
        """Of the newest episodes that ran out of time: the mean reward early, and late."""
        self.longer_gamma: float | None = None
        """One that reaches over a whole episode, once that has been found necessary."""

    def see(self, step: TimeStep) -> None:
        is_late = (self.lengths >= self.reach).astype(int)
        self.sums[np.arange(len(is_late)), is_late] += step.reward
        self.lengths += 1
        for env in step.done.nonzero()[0]:
            length = int(self.lengths[env])
            if not step.terminated[env] and length >= HORIZONS_IN_AN_EPISODE * self.reach:
                self._judge(self.sums[env] / [self.reach, length - self.reach], length)
            self.sums[env], self.lengths[env] = 0, 0

    def _judge(self, rates: np.ndarray, length: int) -> None:
        self.rates = [*self.rates, rates.tolist()][-EPISODES_JUDGED:]
        if len(self.rates) == EPISODES_JUDGED:
            early, late = np.transpose(self.rates)
            lead = STALLED_SHARE * early - late
            if min(map(_lower_bound, (early, lead))) > 0:
                self.longer_gamma = 1 - 1 / length

    def state_dict(self) -> dict[str, Any]:
        counts = {"sums": self.sums.copy(), "lengths": self.lengths.copy()}
        return {**counts, "rates": self.rates, "longer_gamma": self.longer_gamma}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def _lower_bound(values: np.ndarray) -> float:
    return float(values.mean() - STANDARD_ERRORS * values.std(ddof=1) / len(values) ** 0.5)
