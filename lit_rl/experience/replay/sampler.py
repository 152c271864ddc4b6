"""Turning owed updates into batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from lit_rl.experience.replay.hindsight import Hindsight
from lit_rl.experience.replay.lookback import Lookback
from lit_rl.experience.replay.n_step import gather, gather_arrays
from lit_rl.experience.replay.priorities import Priorities, Uniform
from lit_rl.experience.replay.recency import WholeReplay, Window
from lit_rl.experience.replay.storage import Replay
from lit_rl.experience.replay.transitions import Transitions


class BatchSource(ABC):
    """Where an off-policy algorithm's batches come from."""

    def release(self, owed: int, steps_per_env: int, episode_ended: bool) -> int:
        """How many of the owed updates to make after this round; the rest stay owed."""
        return owed

    @abstractmethod
    def batches(self, count: int) -> Iterator[Any]:
        """Made lazily, so that each sees what the update before it reported."""

    def report(self, td_error: Tensor) -> None:  # noqa: B027 - only priorities listen
        """Take the TD errors of the latest batch, [..., batch]."""

    def look_further(self, gamma: float, n_step: int) -> None:
        """From now on discount by this, and sum at least so many rewards."""
        raise NotImplementedError(f"{type(self).__name__} cannot follow adapt_horizon.")

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Sampler(BatchSource):
    """Independent transitions: a window of the replay, priorities within it, n steps ahead."""

    def __init__(
        self,
        replay: Replay,
        generator: np.random.Generator,
        *,
        batch_size: int,
        gamma: float,
        n_step: int = 1,
        priorities: Priorities | None = None,
        window: Window | None = None,
        hindsight: Hindsight | None = None,
        history: Lookback | None = None,
    ) -> None:
        self.replay, self.generator = replay, generator
        self.batch_size, self.gamma, self.n_step = batch_size, gamma, n_step
        self.priorities = priorities or Uniform()
        self.window = window or WholeReplay()
        self.hindsight, self.history = hindsight, history
        self.drawn = np.zeros(0, np.int64)
        self.gives_arrays = False
        """Whether batches stay NumPy's, for a compiled update that copies them anyway."""

    def release(self, owed: int, steps_per_env: int, episode_ended: bool) -> int:
        if self.hindsight:
            self.hindsight.verify_newest(steps_per_env * self.replay.num_envs)
        return owed if self.window.is_open(steps_per_env, episode_ended) else 0

    def batches(self, count: int) -> Iterator[Transitions]:
        replay = self.replay
        for k in range(1, count + 1):
            self.priorities.admit(replay.first, replay.count)
            yield self.sample(replay.count - self.window.size(len(replay), k, count))

    def sample(self, start: int) -> Transitions:
        """A batch of the transitions from position ``start`` on."""
        self.drawn = self.priorities.draw(self.generator, start, self.replay.count, self.batch_size)
        weight = self.priorities.weights(self.priorities.of(self.drawn))
        return self.gather(self.drawn, weight)

    def gather(self, positions: np.ndarray, weight: np.ndarray) -> Transitions:
        goals = self.hindsight and self.hindsight.choose(positions, self.generator)
        outcome = goals.outcome if goals else None
        batch = (gather_arrays if self.gives_arrays else gather)(
            self.replay, positions, weight, self.gamma, self.n_step, outcome, self.history
        )
        if goals:
            goals.write_into(batch.obs)
            goals.write_into(batch.next_obs)
        return batch

    def report(self, td_error: Tensor) -> None:
        if self.priorities.learns:
            errors = td_error.detach().abs().reshape(-1, self.batch_size).mean(0)
            self.update_priorities(errors.cpu().numpy())

    def look_further(self, gamma: float, n_step: int) -> None:
        self.gamma, self.n_step = gamma, max(n_step, self.n_step)

    def update_priorities(self, errors: np.ndarray) -> None:
        self.priorities.update(self.drawn, errors)

    def state_dict(self) -> dict[str, Any]:
        return {
            "generator": self.generator.bit_generator.state,
            "priorities": self.priorities.state_dict(),
            "window": self.window.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.generator.bit_generator.state = state["generator"]
        self.priorities.load_state_dict(state.get("priorities", {}))
        self.window.load_state_dict(state.get("window", {}))
