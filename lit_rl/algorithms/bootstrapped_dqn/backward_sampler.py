"""Whole episodes from the replay, and batches that run through them backward."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lit_rl.experience.replay.n_step import as_input
from lit_rl.experience.replay.sampler import BatchSource
from lit_rl.experience.replay.storage import Replay

# Short episodes share a pass, whose cost is mostly fixed. This bounds its tables.
STEPS_IN_ONE_PASS = 4096


class Targeted(NamedTuple):
    """A batch whose targets, [head, batch], are already known."""

    obs: Any
    action: Tensor
    target: Tensor


class EpisodeIndex:
    """The first and last position of each episode that the replay holds whole.

    A termination ends one, as at a lost life; so does ``max_length``.
    """

    def __init__(self, replay: Replay, max_length: int) -> None:
        self.replay = replay
        # At most half the ring, so that a whole one is always there.
        self.max_length = max(1, min(max_length, replay.capacity // replay.num_envs // 2))
        self.episodes: deque[tuple[int, int]] = deque()
        self.starts = list(range(replay.num_envs))
        self.scanned = 0

    def refresh(self) -> None:
        replay, envs = self.replay, self.replay.num_envs
        stop = max(self.scanned, replay.count - envs)  # a resume may yet close the newest step
        for position in range(max(self.scanned, replay.first), stop):
            slot, start = position % replay.slots, self.starts[position % envs]
            full = position - start >= (self.max_length - 1) * envs
            if full or replay.done[slot] or replay.terminated[slot]:
                self.episodes.append((start, position))
                self.starts[position % envs] = position + envs
        self.scanned = stop
        while self.episodes and self.episodes[0][0] < replay.first:
            self.episodes.popleft()

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        """One episode's positions in order, each episode as likely as any other."""
        while True:
            start, last = self.episodes[generator.integers(len(self.episodes))]
            if start >= self.replay.first:  # they are listed by their ends, not their starts
                return np.arange(start, last + 1, self.replay.num_envs)

    def state_dict(self) -> dict[str, Any]:
        episodes = np.array(self.episodes, np.int64)
        return {"episodes": episodes, "starts": list(self.starts), "scanned": self.scanned}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes = deque((start, last) for start, last in state["episodes"].tolist())
        self.starts, self.scanned = list(state["starts"]), state["scanned"]


class BackwardSampler(BatchSource):
    """``targets_for`` takes some episodes' positions, and gives their targets end to end.

    With ``shuffle``, episodes of that many steps in all are valued at once, and mixed.
    """

    def __init__(
        self,
        replay: Replay,
        generator: np.random.Generator,
        *,
        batch_size: int,
        max_length: int,
        targets_for: Callable[[Replay, list[np.ndarray]], Tensor],
        shuffle: int = 0,
    ) -> None:
        self.replay, self.generator, self.shuffle = replay, generator, shuffle
        self.batch_size, self.targets_for = batch_size, targets_for
        self.index = EpisodeIndex(replay, max_length)
        # Still to be used, in order: each episode from its end to its start.
        self.positions = np.zeros(0, np.int64)
        self.targets = np.zeros((0, 0), np.float32)

    def release(self, owed: int, steps_per_env: int, episode_ended: bool) -> int:
        self.index.refresh()
        return owed if self.index.episodes else 0

    def batches(self, count: int) -> Iterator[Targeted]:
        for _ in range(count):
            yield self._next_batch()

    def _next_batch(self) -> Targeted:
        replay, size = self.replay, self.batch_size
        if len(self.positions) and self.positions.min() < replay.first:
            held = self.positions >= replay.first
            self.positions, self.targets = self.positions[held], self.targets[held]
        if len(self.positions) < size:
            self._value_more_episodes()
        chosen, self.positions = np.split(self.positions, [size])
        target, self.targets = np.split(self.targets, [size])
        action = torch.from_numpy(replay.action[chosen % replay.slots])
        return Targeted(as_input(replay.obs.at(chosen)), action, torch.tensor(target.T))

    def _value_more_episodes(self) -> None:
        positions, targets = [self.positions], [self.targets]
        while (missing := max(self.batch_size, self.shuffle) - sum(map(len, positions))) > 0:
            episodes = self._draw(min(missing, STEPS_IN_ONE_PASS))[::-1]  # read from the end below
            positions.append(np.concatenate(episodes)[::-1])
            targets.append(self.targets_for(self.replay, episodes).T.cpu().numpy()[::-1])
        self.positions = np.concatenate(positions)
        self.targets = np.concatenate([some for some in targets if len(some)])
        if self.shuffle:
            order = self.generator.permutation(len(self.positions))
            self.positions, self.targets = self.positions[order], self.targets[order]

    def _draw(self, steps: int) -> list[np.ndarray]:
        episodes = []
        while steps > 0:
            episodes.append(self.index.draw(self.generator))
            steps -= len(episodes[-1])
        return episodes

    def state_dict(self) -> dict[str, Any]:
        return {
            "generator": self.generator.bit_generator.state,
            "index": self.index.state_dict(),
            "positions": self.positions,
            "targets": self.targets,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.generator.bit_generator.state = state["generator"]
        if "index" in state:  # else ebu was switched on at this resume
            self.index.load_state_dict(state["index"])
            self.positions, self.targets = state["positions"], state["targets"]
