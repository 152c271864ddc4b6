"""On-policy experience: each process plays a whole rollout with its own copy of the policy."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lit_rl.data.adaptation import FixedPace
from lit_rl.data.collector import restore_envs
from lit_rl.data.statistics import diverged
from lit_rl.data.stream import Experience, Round
from lit_rl.envs.episodes import Episode
from lit_rl.envs.group import EnvGroup
from lit_rl.envs.workers import WorkerPool
from lit_rl.functional.advantages import running_returns
from lit_rl.networks.array_policies import ArrayPolicy
from lit_rl.runs.progress import Progress
from lit_rl.seeding import stream

Ending = tuple[int, int, Episode]
"""An episode, after the time step and the environment in which it ended."""


class Rollout(NamedTuple):
    """Consecutive steps of every environment. Tensors are [time, env, ...]."""

    obs: Tensor
    action: Tensor
    """As it was sampled, before it was clipped to the bounds."""
    reward: Tensor
    next_obs: Tensor
    """Where the action led: the final observation if the episode is done."""
    terminated: Tensor
    done: Tensor
    running_return: Tensor
    """The discounted sum of the episode's rewards so far."""
    episodes: list[Episode]
    seconds: float

    def to(self, device: torch.device) -> "Rollout":
        return Rollout._make(part.to(device) if isinstance(part, Tensor) else part for part in self)


def play(
    group: EnvGroup, policy: ArrayPolicy, length: int, seed: int, steps_before: int
) -> tuple[list[np.ndarray], list[Ending]]:
    """Step a group ``length`` times. Returns ``Rollout``'s first six fields, and the episodes.

    An environment's noise follows from its index and the step alone, so it has no state to
    save, and is the same in whichever process the environment lives.
    """
    draws = math.ceil(length / policy.noise_lasts)
    generators = (stream(seed, "exploration", steps_before, index) for index in group.indices)
    noise = np.stack([policy.draw_noise(generator, draws) for generator in generators], axis=1)
    obs, rows = group.observe(), []
    endings: list[Ending] = []
    for t in range(length):
        steps = steps_before + t * group.plan.num_envs
        output = policy(obs, noise[t // policy.noise_lasts])
        if not np.isfinite(output).all():  # else the environment would get the blame
            raise diverged("the policy's action", steps)
        action = output.argmax(-1) if policy.discrete else output
        step = group.step(action, steps)
        rows.append((obs, action, step.reward, step.next_obs, step.terminated, step.done))
        if step.episodes:
            ended = zip(step.done.nonzero()[0], step.episodes, strict=True)
            endings += [(t, group.indices[env], episode) for env, episode in ended]
        obs = step.obs
    return [np.array(column) for column in zip(*rows, strict=True)], endings


@dataclass
class RolloutExperience(Experience):
    """A round is one rollout, which is learned from and then dropped."""

    envs: EnvGroup | WorkerPool
    num_envs: int
    newest_policy: Callable[[], ArrayPolicy]
    pace: FixedPace
    progress: Progress
    seed: int
    gamma: float
    num_ranks: int = 1
    running_return: Tensor = field(init=False)

    @property
    def steps_per_round(self) -> int:
        return self._length * self.num_envs * self.num_ranks

    @property
    def _length(self) -> int:
        return math.ceil(self.pace.batch_size / self.num_envs)

    def rounds_until_resize(self) -> int | None:
        return self.pace.iterations_until_change()

    def begin(self) -> None:
        self.envs.begin()
        self.running_return = torch.zeros(self.num_envs)

    def next_round(self) -> Round:
        began, steps = time.perf_counter(), self.steps_per_round
        request = (self.newest_policy(), self._length, self.seed, self.progress.steps)
        arrays, endings = zip(*self.envs.map(play, *request), strict=True)
        obs, action, reward, next_obs, terminated, done = (
            torch.from_numpy(np.concatenate(parts, axis=1)) for parts in zip(*arrays, strict=True)
        )
        episodes = [episode for *_, episode in sorted(one for part in endings for one in part)]
        returns = running_returns(reward, done, self.running_return, self.gamma)
        self.running_return = torch.where(done[-1], 0.0, returns[-1])
        self.progress.steps += steps
        outcome = (reward, next_obs, terminated, done, returns)
        rollout = Rollout(obs, action, *outcome, episodes, time.perf_counter() - began)
        return Round(steps, episodes, [rollout])

    def state_dict(self) -> dict[str, Any]:
        return {
            "envs": self.envs.state_dict(),
            "running_return": self.running_return,
            "pace": self.pace.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.running_return = state["running_return"].cpu()
        self.running_return[restore_envs(self.envs, state["envs"])] = 0
        self.pace.load_state_dict(state["pace"])
