"""How a search shares its time between trials and the fresh seeds that confirm them."""

from dataclasses import dataclass

MOST_FINALISTS, FRESH_SEEDS = 3, 3


@dataclass(frozen=True)
class Plan:
    seconds: float
    """What the user allows, which may be infinite."""
    trial_seconds: float
    jobs: int

    @property
    def finalists(self) -> int:
        """As many as half the time holds beside the starting point, but at least one."""
        fitting = range(2, MOST_FINALISTS + 1)
        return max((n for n in fitting if self._to_confirm(n) <= self.seconds / 2), default=1)

    @property
    def deadline(self) -> float:
        """After this no trial begins."""
        rest = self.trial_seconds + self._to_confirm(self.finalists)
        return max(self.seconds - rest, self.seconds / 2)

    @property
    def trials(self) -> float:
        return 1 + max(0.0, self.deadline / self.trial_seconds - 1) * self.jobs

    @property
    def in_all(self) -> float:
        return self.deadline + self.trial_seconds + self._to_confirm(self.finalists)

    def _to_confirm(self, finalists: int) -> float:
        return (1 + finalists) * FRESH_SEEDS * self.trial_seconds / self.jobs
