"""On-policy experience: a whole rollout, which is learned from and then dropped."""

import itertools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lit_rl.envs.batch.episodes import Episode
from lit_rl.experience.ahead import Played
from lit_rl.experience.explorer import Explorer
from lit_rl.experience.replay.transitions import TimeStep
from lit_rl.experience.rollout_size import RolloutSize
from lit_rl.experience.stream import Experience, Round
from lit_rl.functional.advantages import running_returns
from lit_rl.storage.progress import Progress
from lit_rl.support.named_arrays import arrays_of, concatenate, each, put
from lit_rl.support.seeding import global_states, restore_global_states

PIECE_BYTES = 32 * 2**20
"""Larger rollouts are collected and valued in pieces, so that they are never held twice."""


class Rollout(NamedTuple):
    """Consecutive steps of every environment. Tensors are [time, env, ...]."""

    obs: Any
    action: Tensor
    """As it was sampled, before it was clipped to the bounds."""
    reward: Tensor
    terminated: Tensor
    done: Tensor
    final_obs: Any
    """Where the action led at each of ``ends``, in their order. Elsewhere that is the next row."""
    memory: Tensor
    next_memory: Tensor
    running_return: Tensor
    """The discounted sum of the episode's rewards so far."""
    episodes: list[Episode]
    seconds: float
    acted_with: Mapping[str, Tensor] = MappingProxyType({})
    """The model's tensors when it acted, if they have changed since."""

    @property
    def ends(self) -> Tensor:
        """Where an episode or the rollout does, [time, env]."""
        return torch.cat([self.done[:-1], torch.ones_like(self.done[:1])])

    @property
    def next_obs(self) -> Any:
        """Where each action led. It is a whole copy, so learning does without it."""
        following = each(lambda rows: rows.roll(-1, 0), self.obs)
        put(following, self.ends, self.final_obs)
        return following

    def to(self, device: torch.device) -> "Rollout":
        moved = [each(lambda tensor: tensor.to(device), part) for part in self[:-3]]
        return Rollout._make([*moved, *self[-3:]])


def rows_per_piece(obs: Any) -> int:
    """Of arrays or tensors whose first axis is cut."""
    return max(1, PIECE_BYTES // max(1, sum(part[:1].nbytes for part in arrays_of(obs))))


@dataclass
class RolloutExperience(Experience):
    explorer: Explorer
    rollout_size: RolloutSize
    progress: Progress
    gamma: float
    num_ranks: int = 1
    copy_weights: Callable[[], dict[str, Tensor]] | None = None
    """With ``overlap``: it gives the weights that collect the next rollout."""
    reward_shape: tuple[int, ...] = ()
    running_return: Tensor = field(init=False)

    def __post_init__(self) -> None:
        self.collector = self.explorer.collector
        self._acted_with: dict[str, Tensor] = {}
        self._data_device = self.collector.envs.device or torch.device("cpu")

    @property
    def steps_per_round(self) -> int:
        return self._length * len(self.collector.memory) * self.num_ranks

    @property
    def _length(self) -> int:
        return math.ceil(self.rollout_size.batch_size / len(self.collector.memory))

    def rounds_until_resize(self) -> int | None:
        return self.rollout_size.iterations_until_change()

    def begin(self) -> None:
        self.collector.begin()
        size = len(self.collector.memory)
        self.running_return = torch.zeros(size, *self.reward_shape, device=self._data_device)

    def next_round(self) -> Round:
        began, acted_with = time.perf_counter(), self._acted_with if self.collector.ahead else {}
        self._start = None if self.collector.ahead else self.collector.mark(), global_states()
        arrays, ended = self._take_ahead() if self.collector.ahead else self._play_in_pieces()
        steps = math.prod(arrays.done.shape) * self.num_ranks
        played = TimeStep._make(each(torch.as_tensor, part) for part in arrays)
        reward, done = torch.as_tensor(played.reward), torch.as_tensor(played.done)
        done = done[..., None].expand_as(reward) if self.reward_shape else done
        returns = running_returns(reward, done, self.running_return, self.gamma)
        self.running_return = torch.where(done[-1], 0.0, returns[-1])
        self.progress.steps += steps
        episodes = list(itertools.chain.from_iterable(ended))
        rollout = Rollout._make(
            [*played, returns, episodes, time.perf_counter() - began, acted_with]
        )
        if self.copy_weights:
            self._acted_with = self.copy_weights()
            self.explorer.start_ahead(self._length, self.progress.steps)
        return Round(steps, episodes, [rollout])

    def rewind(self) -> bool:
        """Goes back to the rollout's start. The weights have not moved, so it will repeat."""
        place, generators = self._start
        restore_global_states(generators)
        return self.collector.rewind(place)

    def restart(self, envs: list[int]) -> None:
        self.collector.restart(envs)
        if not self.collector.ahead:  # else the episodes end among those steps
            self.running_return[envs] = 0

    def _take_ahead(self) -> Played:
        steps, ended = self.collector.ahead.take()
        return steps._replace(next_obs=_final_observations(steps, is_last=True)), ended

    def _play_in_pieces(self) -> Played:
        """With only the final observations for ``next_obs``."""
        length, envs = self._length, len(self.collector.memory)
        most = rows_per_piece(each(lambda rows: rows[None], self.collector.obs))
        if self.collector.envs.device is not None:  # a step is large, and costs no message
            most = self.explorer.noise_lasts
        picks_at_once = self._data_device.type == "cpu"  # elsewhere it would wait for the device
        whole: Any = None
        finals: list[Any] = []
        ended: list[list[Episode]] = []
        for start in range(0, length, most):
            rows = slice(start, min(start + most, length))
            steps_before = self.progress.steps + start * envs
            piece, episodes = self.explorer.start(rows.stop - start, steps_before)()
            if picks_at_once:
                finals.append(_final_observations(piece, is_last=rows.stop == length))
                piece = piece._replace(next_obs=piece.done)
            ended += episodes
            if most >= length:
                whole = piece
                break
            whole = whole or TimeStep._make(each(partial(_room, length), part) for part in piece)
            for column, part in zip(whole, piece, strict=True):
                put(column, rows, part)
        ended.append(self.collector.envs.late_episodes())
        reached = concatenate(finals) if finals else _final_observations(whole, is_last=True)
        return whole._replace(next_obs=reached), ended

    def state_dict(self) -> dict[str, Any]:
        return {
            "collector": self.collector.state_dict(),
            "running_return": self.running_return.clone(),
            "pace": self.rollout_size.state_dict(),
            "acted_with": self._acted_with,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.running_return = state["running_return"].to(self._data_device)
        self._acted_with = state["acted_with"]
        self.restart(self.collector.load_state_dict(state["collector"]))
        self.rollout_size.load_state_dict(state["pace"])


def _final_observations(steps: TimeStep, is_last: bool) -> Any:
    """Where an episode ends, and at the last step if these steps end the rollout."""
    ends = steps.done | False  # a copy, of an array or a tensor
    ends[-1] |= is_last
    return each(lambda values: values[ends], steps.next_obs)


def _room(length: int, piece: Any) -> Any:
    shape = (length, *piece.shape[1:])
    return piece.new_empty(shape) if isinstance(piece, Tensor) else np.empty(shape, piece.dtype)
