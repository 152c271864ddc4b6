"""Episodes and losses, gathered between two log rows."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from lit_rl.envs.batch.episodes import Episode
from lit_rl.support.messages import SayOnce, UserError

RECENT_EPISODES = 100


def episode_columns(episodes: Iterable[Episode], say_once: SayOnce) -> dict[str, list[float]]:
    columns = defaultdict(list)
    for episode in episodes:
        for name, value in {"return": episode.score, "length": episode.length}.items():
            columns[name].append(float(value))
        for name, value in episode.details.items():
            if math.isnan(value):  # leaving it out would turn one success in ten into 100%
                say_once(
                    f"log_info_keys: an episode's last info has no '{name}'. Such episodes count "
                    "as 0 in its mean."
                )
            columns[name].append(0.0 if math.isnan(value) else value)
    return columns


class TrainingStatistics:
    """A GPU's tensors are only left here, so that no update waits for the device."""

    def __init__(self) -> None:
        self.episodes: list[Episode] = []
        self.recent_returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._tensors: dict[str, list[Tensor]] = defaultdict(list)
        self._totals: dict[str, float] = defaultdict(float)
        self._counts: dict[str, int] = defaultdict(int)
        self.say_once = SayOnce()
        self.latest: dict[str, float] = {}
        """The newest value of each metric of episodes."""

    def add_episodes(self, episodes: list[Episode]) -> None:
        self.episodes += episodes
        self.recent_returns.extend(episode.score for episode in episodes)

    def add(self, values: Mapping[str, Tensor | float]) -> None:
        for name, value in values.items():
            if type(value) is float:  # first, since asking whether it is a tensor is slow
                self._totals[name] += value
                self._counts[name] += 1
            elif isinstance(value, Tensor) and value.is_cpu:
                # Scalars that are kept split the heap's free blocks, which makes it grow.
                self._add_sum(name, value.item(), 1)
            elif isinstance(value, Tensor):
                self._tensors[name].append(value.detach())
            else:
                self._add_sum(name, value, 1)

    def _add_sum(self, name: str, total: float, count: int) -> None:
        self._totals[name] += total
        self._counts[name] += count

    def check_finite(self, step: int) -> None:
        for name, tensors in self._tensors.items():
            self._add_sum(name, torch.stack(tensors).cpu().double().sum().item(), len(tensors))
        self._tensors.clear()
        for name, total in self._totals.items():
            if not math.isfinite(total):
                raise diverged(name, step)

    def take_row(self, step: int) -> dict[str, float]:
        """The means since the last row."""
        self.check_finite(step)
        columns = episode_columns(self.episodes, self.say_once)
        row = {f"train/{name}": fmean(values) for name, values in columns.items()}
        if self.episodes:
            row["train/return_avg100"] = fmean(self.recent_returns)
        self.latest |= row
        row |= {name: self._totals.pop(name) / self._counts.pop(name) for name in [*self._totals]}
        self.episodes = []
        return row

    def state_dict(self) -> dict[str, Any]:
        """Call ``check_finite`` first."""
        return {
            "episodes": [list(episode) for episode in self.episodes],
            "recent_returns": list(self.recent_returns),
            "sums": {name: (total, self._counts[name]) for name, total in self._totals.items()},
            "latest": dict(self.latest),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes = [Episode(*episode) for episode in state["episodes"]]
        self.recent_returns.extend(state["recent_returns"])
        self.latest = dict(state["latest"])
        for name, (total, count) in state["sums"].items():
            self._totals[name], self._counts[name] = total, count


def diverged(what: str, step: int) -> UserError:
    return UserError(
        f"Training diverged: {what} is NaN or infinite at step {step}. The last checkpoint is "
        "from before that. Try a lower learning rate, smaller rewards, or normalize_obs."
    )
