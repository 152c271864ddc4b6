"""A log as a run's experience. A round, and a step, is one update."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lit_rl.experience.logs.steps import Steps
from lit_rl.experience.replay.priorities import Uniform
from lit_rl.experience.replay.sampler import Sampler
from lit_rl.experience.stream import Experience, Round
from lit_rl.storage.progress import Progress
from lit_rl.support.seeding import generator_for

FEWEST_STRETCHES = 10


class Among(Uniform):
    """Uniform over some stretches of a log's rows."""

    def __init__(self, starts: np.ndarray, lengths: np.ndarray) -> None:
        self.ends = lengths.cumsum()
        self.offsets, self.count = starts - (self.ends - lengths), int(lengths.sum())

    def at(self, indices: np.ndarray) -> np.ndarray:
        """The positions of these rows, counted from the first of the first stretch."""
        positions: np.ndarray = indices + self.offsets[np.searchsorted(self.ends, indices, "right")]
        return positions

    def spread(self, most: int) -> np.ndarray:
        """All the positions, or so many that are drawn alike each time."""
        return self.at(np.sort(generator_for(0).choice(self.count, min(most, self.count), False)))

    def draw(self, generator: np.random.Generator, start: int, stop: int, size: int) -> np.ndarray:
        return self.at(generator.integers(self.count, size=size))


def split(steps: Steps, held_out_share: float) -> tuple[Among, Among]:
    """Whole episodes to learn from, and those that are held out. Every seed has the same."""
    bounds = steps.stretches(FEWEST_STRETCHES)
    starts, lengths = bounds[:-1], np.diff(bounds)
    count = (
        min(max(1, round(held_out_share * len(starts))), len(starts) - 1) if held_out_share else 0
    )
    is_held_out = generator_for(0, "held out").permutation(len(starts)) < count
    return Among(starts[~is_held_out], lengths[~is_held_out]), Among(
        starts[is_held_out], lengths[is_held_out]
    )


@dataclass
class LogExperience(Experience):
    source: Sampler
    progress: Progress

    @property
    def steps_per_round(self) -> int:
        return 1

    def next_round(self) -> Round:
        self.progress.steps += 1
        return Round(1, [], self.source.batches(1))

    def state_dict(self) -> dict[str, Any]:
        return {"source": self.source.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.source.load_state_dict(state["source"])
