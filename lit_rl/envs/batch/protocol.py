"""What training sees of its environments, wherever they run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from lit_rl.envs.batch.episodes import Episode
from lit_rl.envs.state.commands import Answer, Command
from lit_rl.envs.state.layers import Statistics
from lit_rl.envs.task import Task

Result = TypeVar("Result")


@dataclass(frozen=True)
class GroupPlan:
    """What every process needs to make its share of the environments."""

    task: Task
    num_envs: int
    seed: int
    info_keys: Sequence[str] = ()
    statistics: Statistics = field(default_factory=list)
    """Where the wrappers that normalise start from."""
    pulses: Any = field(default_factory=dict)
    """See ``Watchdog``."""


class BatchFeedback(NamedTuple):
    """What each environment gave for its action. Arrays are [env, ...]."""

    next_obs: Any
    """Where the action led: the final observation if the episode is done."""
    obs: Any
    """What to act on next: a new episode's first observation if the last is done."""
    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    episodes: list[Episode]
    was_reset: np.ndarray | None = None
    """Where the step only reset the environment, and is no transition."""


class EnvBatch(Protocol):
    """Environments that step together. Each resets by itself when its episode ends."""

    num_envs: int
    """In all processes."""
    indices: range
    """Which of them these are."""
    spends_steps_on_resets: bool = False
    device: Any = None
    """For a simulator, whose arrays are all tensors: where they lie."""
    lost: Any = None
    """Where its latest step was a time-out whose final observation it did not give."""

    def begin(self) -> None: ...

    def observe(self) -> Any: ...

    def step(self, actions: np.ndarray, steps_before: int, marks: bool = False) -> BatchFeedback:
        """``actions`` is [env, ...]; ``steps_before`` lets an error name its step.

        With ``marks``, it calls ``mark`` first, which spares a message to each worker.
        """

    def late_episodes(self) -> list[Episode]:
        """Those that ended since the last call, if a step does not wait for its device to tell."""
        return []

    def mark(self) -> None:
        """Note where the environments are, for a save after one of them has failed."""

    def has_failed(self) -> bool:
        """Whether an environment has raised an error, and a state can still be saved."""

    def map(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        """Run ``function(batch, *args)`` where the environments live: one result a process."""

    def start(self, function: Callable[..., Result], *args: Any) -> Callable[[], list[Result]]:
        """The same, but workers go on alone. Returns a function that waits for the results."""
        results = self.map(function, *args)
        return lambda: results

    def command(self, commands: Sequence[Command]) -> list[Answer]:
        """Take a command for each of all environments, and answer for these."""

    def on_first(self, function: Callable[..., Result], *args: Any) -> Result:
        """Run ``function(layers, *args)`` on the first environment."""

    def statistics(self) -> list[Statistics]: ...

    def state_dict(self, at_mark: bool = False) -> list[dict[str, Any]]: ...

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[int]:
        """Take the states of all; return the environments that had to begin a new episode."""

    def close(self) -> None: ...
