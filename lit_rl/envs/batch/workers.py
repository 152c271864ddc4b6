"""The same group of environments, spread over worker processes."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from lit_rl.envs.batch.group import EnvGroup
from lit_rl.envs.batch.hosts import Hosts
from lit_rl.envs.batch.protocol import BatchFeedback, EnvBatch, GroupPlan, Result
from lit_rl.envs.state.commands import Answer, Command
from lit_rl.envs.state.layers import Statistics
from lit_rl.support.named_arrays import concatenate
from lit_rl.support.seeding import generator_for, seed_globals


class WorkerPool(EnvBatch):
    """Gives the same results as one ``EnvGroup``."""

    def __init__(self, plan: GroupPlan, num_workers: int) -> None:
        self.num_envs, self.indices = plan.num_envs, range(plan.num_envs)
        shares = np.array_split(np.arange(plan.num_envs), num_workers)
        self._shares = [range(share[0], share[-1] + 1) for share in shares]
        self._hosts = Hosts([partial(_open_share, plan, share) for share in self._shares])

    def begin(self) -> None:
        self.map(EnvGroup.begin)

    def observe(self) -> Any:
        return concatenate(self.map(EnvGroup.observe))

    def step(self, actions: np.ndarray, steps_before: int, marks: bool = False) -> BatchFeedback:
        arguments = [(actions[own.start : own.stop], steps_before, marks) for own in self._shares]
        *arrays, episodes, _ = zip(*self._hosts.call(EnvGroup.step, arguments), strict=True)
        joined: Any = [concatenate(parts) for parts in arrays]
        return BatchFeedback._make([*joined, list(chain(*episodes)), None])

    def mark(self) -> None:
        self.map(EnvGroup.mark)

    def has_failed(self) -> bool:
        return self._hosts.is_open and any(self.map(EnvGroup.has_failed))

    def map(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return self._hosts.call(function, [args] * len(self._shares))

    def start(self, function: Callable[..., Result], *args: Any) -> Callable[[], list[Result]]:
        return self._hosts.start(function, [args] * len(self._shares))

    def command(self, commands: Sequence[Command]) -> list[Answer]:
        return list(chain(*self.map(EnvGroup.command, commands)))

    def on_first(self, function: Callable[..., Result], *args: Any) -> Result:
        return self._hosts.call(EnvGroup.on_first, [(function, *args)])[0]

    def statistics(self) -> list[Statistics]:
        return list(chain(*self.map(EnvGroup.statistics)))

    def state_dict(self, at_mark: bool = False) -> list[dict[str, Any]]:
        return list(chain(*self.map(EnvGroup.state_dict, at_mark)))

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[int]:
        return list(chain(*self.map(EnvGroup.load_state_dict, states)))

    def describe_worker(self, index: int) -> str:
        return self._hosts.describe(next(i for i, own in enumerate(self._shares) if index in own))

    def close(self) -> None:
        self._hosts.close()


def _open_share(plan: GroupPlan, share: range) -> EnvGroup:
    seed_globals(generator_for(plan.seed, "worker", share.start))
    return EnvGroup(plan, share)


def open_envs(plan: GroupPlan, num_workers: int) -> EnvBatch:
    return WorkerPool(plan, num_workers) if num_workers else EnvGroup(plan, range(plan.num_envs))
