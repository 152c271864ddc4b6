"""Off-policy experience: collect a little, then sample the replay."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from lit_rl.envs.batch.episodes import Episode
from lit_rl.experience.actor import Policy
from lit_rl.experience.collector import Collector
from lit_rl.experience.explorer import Explorer
from lit_rl.experience.horizon import LONG_N_STEP, Horizon
from lit_rl.experience.replay.in_tensors import TensorReplay
from lit_rl.experience.replay.lost_endings import without_lost
from lit_rl.experience.replay.sampler import BatchSource
from lit_rl.experience.replay.storage import Replay
from lit_rl.experience.replay.transitions import TimeStep
from lit_rl.experience.stream import Experience, Round
from lit_rl.storage.progress import Progress, crossed
from lit_rl.support.devices import on_host, where
from lit_rl.support.messages import say
from lit_rl.support.named_arrays import each

MOST_STEPS_UNREAD = 256


@dataclass
class ReplayExperience(Experience):
    collector: Collector
    policy: Policy
    store: Replay
    source: BatchSource
    progress: Progress
    train_freq: int
    learning_starts: int
    updates_per_step: float
    num_ranks: int = 1
    gamma: float = 1.0
    explorer: Explorer | None = None
    """With ``overlap``: it collects each round ahead, once updates have begun."""
    observe: Callable[[Any], None] | None = None
    """Gets the observations that are acted on."""
    observe_returns: Callable[[np.ndarray], None] | None = None
    """Gets each environment's discounted return so far, at every step."""
    is_over: Callable[[], bool] = bool
    """Whether the run's budget is spent, so that nothing may wait for a later round."""
    horizon: Horizon | None = None
    log_every: Callable[[], int] = int
    owed: float = 0.0
    """Updates earned and not yet made."""

    def __post_init__(self) -> None:
        self.replay = self.store
        # Of the round under way. Only an environment's error leaves any between two rounds.
        self._steps_taken = 0
        self._episodes: list[Episode] = []
        self._returns = self._as_stored(
            np.zeros((self.store.num_envs, *self.store.layout.reward_shape), np.float32)
        )

    def _as_stored(self, values: Any) -> Any:
        is_on_device = isinstance(self.store, TensorReplay)
        return self.collector.placed(values) if is_on_device else on_host(values)

    @property
    def steps_per_round(self) -> int:
        return self.train_freq * self.store.num_envs * self.num_ranks

    def begin(self) -> None:
        self.collector.begin()

    def next_round(self) -> Round:
        stride = self.store.num_envs * self.num_ranks
        self.progress.steps += self._steps_taken * stride
        if self.collector.ahead:
            self._store_those_taken_ahead()
        while self._steps_taken < self.train_freq:
            self._store(*self.collector.step(self._act, self.progress.steps))
        if self.explorer and self.progress.steps >= self.learning_starts:
            self.explorer.start_ahead(self.train_freq, self.progress.steps)
        taken, episodes = self._steps_taken, self._episodes
        if self.collector.envs.device is not None and self._may_wait(taken * stride):
            episodes += self.collector.envs.late_episodes()
        self._steps_taken, self._episodes = 0, []
        # Counted in the replay, so that one being refilled warms up again.
        earning = min(taken * stride, self.store.count * self.num_ranks - self.learning_starts)
        self.owed += max(earning, 0) * self.updates_per_step
        has_ended = bool(episodes) or self.is_over()
        updates = self.source.release(int(self.owed + 1e-6), taken, has_ended)
        self.owed -= updates
        return Round(taken * stride, episodes, self.source.batches(updates))

    def _may_wait(self, steps: int) -> bool:
        """For a simulator's device: when a row is logged, which waits for it anyway."""
        now, longest = self.progress.steps, MOST_STEPS_UNREAD * self.store.num_envs
        is_due = any(crossed(now - steps, now, every) for every in (self.log_every(), longest))
        return is_due or self.is_over() or self.collector.envs.device.type == "cpu"

    def _act(self, obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.observe is not None:
            self.observe(obs)
        return self.policy(obs, memory)

    def _store(self, time_step: TimeStep, ended: list[Episode]) -> None:
        stored = time_step
        if (envs := self.collector.envs).device is not None:
            stored = time_step = TimeStep._make(each(self._as_stored, one) for one in time_step)
            if envs.lost is not None:
                stored = without_lost(time_step, self._as_stored(envs.lost), self.store)
        self.store.add(stored)
        if self.observe_returns is not None:
            self.observe_returns(returns := self.gamma * self._returns + time_step.reward)
            self._returns = where(time_step.done, 0.0, returns)
        self.progress.steps += self.store.num_envs * self.num_ranks
        self._steps_taken += 1
        self._episodes += ended
        if self.horizon and not self.horizon.longer_gamma:
            self.horizon.see(time_step)
            self._follow_horizon()

    def _follow_horizon(self) -> None:
        if gamma := self.horizon and self.horizon.longer_gamma:
            self.gamma = gamma
            self.source.look_further(gamma, LONG_N_STEP)
            say(
                f"adapt_horizon: the policy earned early in its episodes and then stalled, so "
                f"gamma is now {gamma:.5g}, and n_step at least {LONG_N_STEP}."
            )

    def _store_those_taken_ahead(self) -> None:
        steps, ended = self.collector.ahead.take()
        for time, episodes in enumerate(ended):
            time_step = TimeStep._make(each(itemgetter(time), part) for part in steps)
            if self.observe is not None:
                self.observe(time_step.obs)
            self._store(time_step, episodes)

    def rewind(self) -> bool:
        """The round's steps so far stay in the replay, but count only once it is complete."""
        if has_failed := self.collector.rewind():
            self.progress.steps -= self._steps_taken * self.store.num_envs * self.num_ranks
        return has_failed

    def restart(self, envs: list[int]) -> None:
        self.collector.restart(envs)
        if self.collector.ahead:  # the episodes end among those steps
            return
        all_stored = self.collector.backlog.counts == 0
        self.store.end_episodes(on_host(self.collector.at_episode_start) & all_stored)
        self._returns[envs] = 0

    def state_dict(self) -> dict[str, Any]:
        return {
            "collector": self.collector.state_dict(),
            "source": self.source.state_dict(),
            "owed": self.owed,
            **({"horizon": self.horizon.state_dict()} if self.horizon else {}),
            "returns": on_host(self._returns).copy(),
            "steps_taken": self._steps_taken,
            "episodes": [list(episode) for episode in self._episodes],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.owed, self._steps_taken = state["owed"], state["steps_taken"]
        self._returns[:] = self._as_stored(state["returns"])
        self._episodes = [Episode(*episode) for episode in state["episodes"]]
        self.restart(self.collector.load_state_dict(state["collector"]))
        self.source.load_state_dict(state["source"])
        if self.horizon and "horizon" in state:
            self.horizon.load_state_dict(state["horizon"])
            self._follow_horizon()
