"""Earlier runs' transitions as experience. A round, and a step, is one pass over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_rl.algorithms.cea.imagination import Real, is_held_out
from lit_rl.experience.saved_replay import SavedReplay
from lit_rl.experience.stream import Experience, Round
from lit_rl.storage.progress import Progress
from lit_rl.support.messages import UserError
from lit_rl.support.seeding import generator_for, seed_globals


def read_transitions(runs: Sequence[str], spaces: Any, held_out: bool) -> list[Tensor]:
    """Actions, changes and states: those that are learned from, or those that are not."""
    parts = []
    for run in runs:
        saved = SavedReplay(run)
        if saved.spaces.to_data() != spaces.to_data():
            raise UserError(f"runs: {run} has other spaces than {runs[0]}. Leave it out.")
        replay = saved.load()
        parts.append(
            Real.at(replay, np.arange(replay.first, replay.count), spaces.actions.size)[:3]
        )
    action, change, obs = map(torch.cat, zip(*parts, strict=True))
    kept_apart = torch.from_numpy(is_held_out(np.arange(len(action))))
    if not kept_apart.any():
        raise UserError(f"runs: {len(action)} transitions are too few. Train them longer.")
    return [part[kept_apart == held_out] for part in (action, change, obs)]


@dataclass
class StoredTransitions(Experience):
    data: list[Tensor]
    batch_size: int
    progress: Progress
    seed: int

    @property
    def steps_per_round(self) -> int:
        return 1

    def next_round(self) -> Round:
        self.progress.steps += 1
        return Round(1, [], self._batches(self.progress.steps - 1))

    def _batches(self, epoch: int) -> Iterator[tuple[Tensor, ...]]:
        """Seeded by the epoch, so there is no state to save."""
        seed_globals(generator := generator_for(self.seed, "epoch", epoch))
        order = torch.from_numpy(generator.permutation(len(self.data[0])))
        yield from zip(*(part[order].split(self.batch_size) for part in self.data), strict=True)

    def state_dict(self) -> dict[str, Any]:
        return {}
