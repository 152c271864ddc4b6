"""Acting in the training environments: the one collector, for replays and for rollouts."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from lit_rl.envs.batch.episodes import Episode
from lit_rl.envs.batch.protocol import BatchFeedback, EnvBatch
from lit_rl.experience.actor import Actor, Policy
from lit_rl.experience.ahead import Ahead, Place, Played
from lit_rl.experience.backlog import Backlog
from lit_rl.experience.replay.transitions import TimeStep
from lit_rl.experience.statistics import diverged
from lit_rl.support.devices import library_of, on_host, send
from lit_rl.support.messages import SayOnce
from lit_rl.support.named_arrays import concatenate, stack
from lit_rl.support.seeding import generator_for

BACKLOG_DEPTH = 32


def forget(memory: Any, done: Any, terminated: Any) -> Any:
    """Zero the memory where an episode, or a life, has ended."""
    if not memory.shape[1]:
        return memory
    ended = done | terminated.reshape(len(done), -1).all(1)
    return library_of(memory).where(ended[:, None], 0.0, memory)


class Collector:
    """With a simulator, all that it holds and gives are tensors on that device."""

    def __init__(self, envs: EnvBatch, memory_size: int) -> None:
        self.envs = envs
        self.memory = self.placed(np.zeros((len(envs.indices), memory_size), np.float32))
        self.at_episode_start = self.placed(np.ones(len(envs.indices), bool))
        self.backlog = Backlog(BACKLOG_DEPTH, len(envs.indices))
        self.ahead = Ahead()
        self._chosen: tuple[np.ndarray, np.ndarray] | None = None
        """Actions and the next memory, until the environments have taken them."""
        self._is_rewound = False
        self._say_once = SayOnce(on_any_rank=True)

    def placed(self, values: Any) -> Any:
        """An array or a tensor, as these environments have theirs."""
        return on_host(values) if self.envs.device is None else send(values, self.envs.device)

    def begin(self) -> None:
        self.envs.begin()
        self.obs = self.envs.observe()

    def step(self, policy: Policy, steps_before: int) -> tuple[TimeStep, list[Episode]]:
        """One transition from each environment."""
        if self.envs.spends_steps_on_resets:
            episodes = self._fill(self.backlog, 1, policy, steps_before)
            return self.backlog.take(), episodes
        time_step, feedback = self.advance(policy, steps_before, marks=True)
        return time_step, feedback.episodes

    def advance(
        self, policy: Policy, steps_before: int, marks: bool = False
    ) -> tuple[TimeStep, BatchFeedback]:
        obs, memory = self.obs, self.memory
        try:
            action, next_memory = self._chosen = self._chosen or policy(obs, memory)
            if self.envs.device is not None:  # its ledger checks them
                action, next_memory = self.placed(action), self.placed(next_memory)
            elif 0 in np.isfinite(action).tobytes():  # else the environment would get the blame
                raise FloatingPointError
        except FloatingPointError:
            raise diverged("the policy's action", steps_before) from None
        result, self._chosen = self.envs.step(action, steps_before, marks), None
        self.obs, self.at_episode_start = result.obs, result.done
        self.memory = forget(next_memory, result.done, result.terminated)
        next_obs, _, reward, terminated, done, *_ = result
        return TimeStep(
            obs, action, reward, terminated, done, next_obs, memory, next_memory
        ), result

    def _fill(self, backlog: Backlog, count: int, policy: Policy, steps: int) -> list[Episode]:
        episodes = []
        while backlog.counts.min() < count:
            time_step, feedback = self.advance(policy, steps)
            backlog.add(time_step, ~np.asarray(feedback.was_reset))
            episodes += feedback.episodes
        return episodes

    def play(self, policy: Policy, length: int, steps_before: int) -> Played:
        stride = self.envs.num_envs
        if self.envs.spends_steps_on_resets:  # what is left over would be stale by the next one
            episodes = self._fill(backlog := Backlog(length, stride), length, policy, steps_before)
            return backlog.rows, [episodes]
        steps, ended = [], []
        for time in range(length):
            time_step, feedback = self.advance(policy, steps_before + time * stride)
            steps.append(time_step)
            ended.append(feedback.episodes)
        return TimeStep._make(map(stack, zip(*steps, strict=True))), ended

    def start_playing(self, actor: Actor, *request: Any) -> Callable[[], Played]:
        """Each process plays its own environments to the end, and answers once.

        ``request`` is as ``_play_share`` takes it. Returns a function that waits for the steps.
        """
        return partial(
            self._join_shares, self.envs.start(_play_share, actor, self.memory, *request)
        )

    def _join_shares(self, wait: Callable[[], list[Any]]) -> Played:
        steps, episodes, obs, memory = zip(*wait(), strict=True)
        joined = TimeStep._make(concatenate(parts, 1) for parts in zip(*steps, strict=True))
        self.obs, self.memory = concatenate(obs), concatenate(memory)
        self.at_episode_start = joined.done[-1].copy()
        return joined, [list(chain(*parts)) for parts in zip(*episodes, strict=True)]

    def mark(self) -> Place:
        """Note this place, to ``rewind`` to if an environment fails."""
        self.envs.mark()
        return self.memory, self.at_episode_start

    def rewind(self, place: Place | None = None) -> bool:
        """If an environment has failed, make the state that of a place, or of before that step."""
        self._is_rewound = self.envs.has_failed()
        if place := self.ahead.place if self.ahead.error else place:
            (self.memory, self.at_episode_start), self._chosen = place, None
        return self._is_rewound

    def restart(self, envs: list[int]) -> None:
        """Take note that these environments have begun new episodes out of turn."""
        self.ahead.settle()
        self.ahead.cut(envs)
        self.at_episode_start, self.memory = deepcopy((self.at_episode_start, self.memory))
        self.at_episode_start[envs], self.memory[envs] = True, 0
        self.backlog.cut(on_host(self.at_episode_start))
        self.obs, self._chosen = self.envs.observe(), None if envs else self._chosen

    def state_dict(self) -> dict[str, Any]:
        self.ahead.settle()
        if self.ahead.error and not self.rewind():
            raise self.ahead.error
        return {
            "ahead": self.ahead.state_dict(),
            "envs": self.envs.state_dict(at_mark=self._is_rewound),
            "memory": on_host(self.memory).copy(),
            "at_episode_start": on_host(self.at_episode_start).copy(),
            "backlog": self.backlog.state_dict(),
            "chosen": self._chosen,
        }

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        """Returns the environments that had to begin a new episode, for ``restart``."""
        self.at_episode_start = self.placed(state["at_episode_start"])
        if state["memory"].shape == self.memory.shape:
            self.memory, self._chosen = self.placed(state["memory"]), state["chosen"]
        self.ahead.load_state_dict(state["ahead"])
        self.backlog.load_state_dict(state["backlog"])
        if restarted := self.envs.load_state_dict(state["envs"]):
            self._say_once(
                "The environment could not be brought back to the middle of its episode. That "
                "episode is closed as truncated and nothing stored is lost, but the run will "
                "differ from one that was never stopped."
            )
        return restarted


def _play_share(
    envs: EnvBatch,
    actor: Actor,
    memory: np.ndarray,
    noise_lasts: int,
    seed: int,
    length: int,
    steps_before: int,
    marks: bool,
) -> tuple[TimeStep, list[list[Episode]], Any, np.ndarray]:
    """An environment's noise follows from its index and the step, so it has no state to save."""
    if marks:
        envs.mark()
    generators = [generator_for(seed, "exploration", steps_before, i) for i in envs.indices]
    collector = Collector(envs, 0)
    collector.obs, collector.memory = envs.observe(), memory[envs.indices]
    policy = actor.seeded_policy(generators, length, noise_lasts)
    return *collector.play(policy, length, steps_before), collector.obs, collector.memory
