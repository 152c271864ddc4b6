"""The size of each rollout, and of the step taken from it, following the returns."""

import statistics
from collections.abc import Iterable
from typing import Any

from lit_rl.algorithms.trpo.settings import Adapt
from lit_rl.experience.rollout_size import RolloutSize

WINDOW = 10
MARGIN = {"adaptive": 0.0, "margin": 0.05}
LARGE_BATCH = {"adaptive": 20_000, "margin": 10_000}
SMALL_BATCH = 1_200
SMALL_KL, LARGE_KL = 0.001, 0.01


class AdaptiveRolloutSize(RolloutSize):
    def __init__(self, settings: Adapt, batch_size: int, max_kl: float) -> None:
        self.batch_size = batch_size
        self.settings, self.max_kl = settings, max_kl
        self.initial = {"batch_size": batch_size, "max_kl": max_kl}
        self.iterations = 0
        self.returns: list[float] = []
        self.earlier_mean: float | None = None

    def iterations_until_change(self) -> int:
        return WINDOW - self.iterations % WINDOW

    def record(self, returns: Iterable[float]) -> None:
        self.returns += returns
        self.iterations += 1
        if self.iterations % WINDOW or not self.returns:
            return
        mean, earlier = statistics.fmean(self.returns), self.earlier_mean
        margin = MARGIN[self.settings.method]
        self._adapt(improving=earlier is None or mean >= earlier + margin * abs(earlier))
        self.returns, self.earlier_mean = [], mean

    def _adapt(self, improving: bool) -> None:
        batch_size, batch_step = self.batch_size, self.settings.batch_step
        max_kl, kl_step = self.max_kl, self.settings.kl_step
        if improving:
            batch_size -= batch_step * (batch_size > SMALL_BATCH)
            max_kl += kl_step * (max_kl < LARGE_KL)
        else:
            batch_size += batch_step * (batch_size < LARGE_BATCH[self.settings.method])
            max_kl -= kl_step * (max_kl > SMALL_KL)
        max_kl = round(max_kl, 12)  # else rounding errors carry it one step past a limit
        if batch_size > 0:
            self.batch_size = batch_size
        if max_kl > 0:
            self.max_kl = max_kl

    def state_dict(self) -> dict[str, Any]:
        names = ("initial", "batch_size", "max_kl", "iterations", "returns", "earlier_mean")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not state:  # saved without adapt
            return
        self.iterations, self.returns = state["iterations"], list(state["returns"])
        self.earlier_mean = state["earlier_mean"]
        for name, value in self.initial.items():
            if value == state["initial"][name]:  # else the user overrides it
                setattr(self, name, state[name])
