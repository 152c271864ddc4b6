"""Preallocated rings of transitions. What to sample is the samplers' business."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lit_rl.experience.replay.chains import Chain, FrameChain, NamedChains, write_newest
from lit_rl.experience.replay.stacks import StackChain, with_whole_stacks
from lit_rl.experience.replay.transitions import TimeStep
from lit_rl.support.named_arrays import VECTOR, arrays_of, each

BYTES_OF_AN_ENTRY = 200  # an array's header, and its place in a dict


@dataclass(frozen=True)
class Layout:
    """The arrays of one transition."""

    obs_shape: Any
    """A shape, or one for each name, as the next is a type."""
    obs_dtype: Any
    action_shape: tuple[int, ...]
    action_dtype: Any
    reward_shape: tuple[int, ...] = ()
    stacked_frames: bool = False
    memory_size: int = 0
    depth: Any = None
    """Like the shape: the frames that a user's wrapper stacks in each part."""

    @classmethod
    def of(cls, spaces: Any, memory_size: int = 0, depth: Any = None) -> "Layout":
        return cls(
            spaces.obs_shape,
            spaces.obs_dtype,
            spaces.action_shape,
            spaces.action_dtype,
            reward_shape=(len(spaces.agents),) if spaces.agents else (),
            stacked_frames=spaces.frame_stack > 1,
            memory_size=memory_size,
            depth=depth,
        )

    @property
    def depths(self) -> Any:
        return self.depth or each(lambda _: 1, self.obs_shape)

    @property
    def bytes_per_episode(self) -> int:
        """Of its final observation and memory, and first stack, which are kept on the side."""
        bare = replace(self, action_shape=(0,), reward_shape=(0,), depth=None)
        return (bare.bytes_per_transition + BYTES_OF_AN_ENTRY) * (2 if self.depth else 1)

    @property
    def bytes_per_transition(self) -> int:
        def size(shape: tuple[int, ...], kind: Any, depth: int) -> int:
            return math.prod(shape) * np.dtype(kind).itemsize // depth + (depth > 1)

        frame = self.obs_shape[1:] if self.stacked_frames else self.obs_shape
        obs = sum(arrays_of(each(size, frame, self.obs_dtype, self.depths))) + self.stacked_frames
        action = math.prod(self.action_shape) * np.dtype(self.action_dtype).itemsize
        return int(obs + action + 5 * math.prod(self.reward_shape) + 1 + 4 * self.memory_size)


class Replay:
    """The newest ``capacity`` transitions, at absolute positions ``first`` to ``count - 1``.

    A position is ``time * num_envs + env``, so the next transition of the same environment is
    ``num_envs`` further on. Index the field arrays with ``position % slots``.
    """

    def __init__(self, layout: Layout, capacity: int, num_envs: int = 1) -> None:
        self.layout, self.num_envs = layout, num_envs
        self.capacity = math.ceil(capacity / num_envs) * num_envs
        # Older rows that the oldest transition's frame stack still reads.
        self.history = (layout.obs_shape[0] - 1) * num_envs if layout.stacked_frames else 0
        unsaved = (max(arrays_of(layout.depths)) - 1) * num_envs  # the same, for a StackChain
        self.slots = slots = self.history + unsaved + self.capacity + num_envs
        self.first = self.count = 0
        self.action = np.zeros((slots, *layout.action_shape), layout.action_dtype)
        self.reward = np.zeros((slots, *layout.reward_shape), np.float32)
        self.terminated = np.zeros((slots, *layout.reward_shape), bool)
        self.done = np.zeros(slots, bool)
        made = each(self._chain, layout.obs_shape, layout.obs_dtype, layout.depths)
        is_named = isinstance(made, dict)
        self.obs: Any = NamedChains(made) if is_named else made
        self.chains = {f"obs[{k}]": one for k, one in made.items()} if is_named else {"obs": made}
        if layout.memory_size:
            self.chains["memory"] = Chain(slots, num_envs, (layout.memory_size,), np.float32)

    def _chain(self, shape: tuple[int, ...], dtype: Any, depth: int) -> Chain:
        if depth > 1:
            return StackChain(self.slots, self.num_envs, shape, dtype, depth)
        chain = FrameChain if self.layout.stacked_frames else Chain
        return chain(self.slots, self.num_envs, shape, dtype)

    @property
    def vectors(self) -> Chain:
        """Of the observations, all but images and masks."""
        return self.chains.get(f"obs[{VECTOR}]") or self.chains["obs"]

    def __len__(self) -> int:
        return self.count - self.first

    def add(self, step: TimeStep) -> None:
        slot = self.count % self.slots
        rows = slice(slot, slot + self.num_envs)
        self.action[rows] = step.action
        self.reward[rows] = step.reward
        self.terminated[rows] = step.terminated
        self.done[rows] = False
        self.obs.add(self.count, step.obs, step.next_obs)
        if self.layout.memory_size:
            assert step.memory is not None and step.next_memory is not None
            self.chains["memory"].add(self.count, step.memory, step.next_memory)
        self.count += self.num_envs
        self.first = max(self.first, self.count - self.capacity)
        self.end_episodes(step.done)

    def end_episode(self, env: int) -> None:
        """Make this environment's newest transition the last of its episode."""
        position = self.count - self.num_envs + env
        if position >= 0 and not self.done[position % self.slots]:
            self.done[position % self.slots] = True
            for chain in self.chains.values():
                chain.end_episode(position)

    def end_episodes(self, chosen: Any) -> None:
        """The same for each environment that is true here."""
        for env in chosen.nonzero()[0]:
            self.end_episode(int(env))

    def positions(self, start: int, stop: int) -> Any:
        return np.arange(start, stop)

    def _fields(self) -> dict[str, np.ndarray]:
        names = ("action", "reward", "terminated", "done")
        return {name: getattr(self, name) for name in names}

    def export(self, start: int, stop: int) -> dict[str, np.ndarray]:
        """A copy of the transitions in [start, stop), for saving."""
        slots = np.arange(start, stop) % self.slots
        arrays = {name: field[slots] for name, field in self._fields().items()}
        for name, chain in self.chains.items():
            parts = chain.export(start, arrays["done"])
            arrays.update({f"{name}.{key}": array for key, array in parts.items()})
        return arrays

    def restore(self, start: int, arrays: dict[str, np.ndarray]) -> None:
        """Put exported transitions back, oldest first; then call ``restore_extent``."""
        for name, field in self._fields().items():
            write_newest(field, start, arrays[name])
        for name, chain in self.chains.items():
            prefix = f"{name}."
            parts = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            chain.restore(start, arrays["done"], with_whole_stacks(parts, self.num_envs))

    def take_over(self, other: "Replay") -> None:
        if (start := max(0, other.first - other.history)) < other.count:
            self.restore(start, other.export(start, other.count))
        self.restore_extent(other.first, other.count)

    def restore_extent(self, first: int, count: int) -> None:
        self.first, self.count = max(first, count - self.capacity), count
        for chain in self.chains.values():
            chain.forget_before(self.first - self.history)
