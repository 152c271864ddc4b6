"""A replay that lies on a simulator's device, and is saved in the form of any other."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_rl.envs.spaces.arrays import torch_type
from lit_rl.experience.replay.n_step import gather_arrays
from lit_rl.experience.replay.sampler import Sampler
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.experience.replay.transitions import TimeStep, Transitions
from lit_rl.support.devices import on_host, send
from lit_rl.support.named_arrays import each, put


class Pairs:
    """Observations beside their successors. Setting final ones aside would need the host."""

    def __init__(self, layout: Layout, slots: int, device: torch.device) -> None:
        def ring(shape: tuple[int, ...], dtype: Any) -> Tensor:
            return torch.empty(slots, *shape, dtype=torch_type(dtype), device=device)

        self.slots = slots
        self.before, self.reached = (each(ring, layout.obs_shape, layout.obs_dtype) for _ in "12")

    def at(self, positions: Tensor) -> Any:
        return each(lambda ring: ring[positions % self.slots], self.before)

    def after(self, positions: Tensor, done: Any = None) -> Any:
        return each(lambda ring: ring[positions % self.slots], self.reached)


class TensorReplay(Replay):
    """For one agent without stored memory. Its fields are tensors."""

    action: Any
    reward: Any
    terminated: Any
    done: Any

    def __init__(self, layout: Layout, capacity: int, num_envs: int, device: torch.device) -> None:
        self.layout, self.num_envs, self.device = layout, num_envs, device
        self.capacity = self.slots = slots = math.ceil(capacity / num_envs) * num_envs
        self.first = self.count = self.history = 0
        kind = torch_type(layout.action_dtype)
        self.action = torch.empty(slots, *layout.action_shape, dtype=kind, device=device)
        self.reward = torch.empty(slots, device=device)
        self.terminated, self.done = torch.zeros(2, slots, dtype=torch.bool, device=device)
        self.obs, self.chains = Pairs(layout, slots, device), {}

    def positions(self, start: int, stop: int) -> Any:
        return torch.arange(start, stop, device=self.device)

    def add(self, step: TimeStep) -> None:
        rows = slice(slot := self.count % self.slots, slot + self.num_envs)
        for name, field in self._fields().items():
            field[rows] = getattr(step, name)
        put(self.obs.before, rows, step.obs)
        put(self.obs.reached, rows, step.next_obs)
        self.count += self.num_envs
        self.first = max(self.first, self.count - self.capacity)

    def end_episodes(self, chosen: Any) -> None:
        if self.count:
            slot = (self.count - self.num_envs) % self.slots
            self.done[slot : slot + self.num_envs] |= send(chosen, self.device)

    def _rings(self) -> dict[str, tuple[Tensor, Tensor]]:
        """By the names that a saved replay has."""
        before, reached = self.obs.before, self.obs.reached
        if isinstance(before, dict):
            return {f"obs[{name}]": (before[name], reached[name]) for name in before}
        return {"obs": (before, reached)}

    def export(self, start: int, stop: int) -> dict[str, np.ndarray]:
        slots, envs = self.positions(start, stop) % self.slots, self.num_envs
        arrays: dict[str, Any] = {name: field[slots] for name, field in self._fields().items()}
        for name, (before, reached) in self._rings().items():
            # A later file's first rows replace these last ones where an episode has begun.
            arrays[f"{name}.values"] = torch.cat([before[slots], reached[slots[-envs:]]])
            arrays[f"{name}.finals"] = reached[slots[arrays["done"]]]
        exported: dict[str, np.ndarray] = on_host(arrays)
        return exported

    def restore(self, start: int, arrays: dict[str, np.ndarray]) -> None:
        length, kept = len(arrays["done"]), slice(-self.slots, None)
        slots = self.positions(start, start + length)[kept] % self.slots
        for name, field in self._fields().items():
            field[slots] = send(arrays[name][kept], self.device)
        for name, (before, reached) in self._rings().items():
            successors = (values := arrays[f"{name}.values"])[self.num_envs :].copy()
            successors[arrays["done"]] = arrays[f"{name}.finals"]
            before[slots] = send(values[:length][kept], self.device)
            reached[slots] = send(successors[kept], self.device)


class TensorSampler(Sampler):
    """Uniform batches, drawn on the device by torch's own generator."""

    def batches(self, count: int) -> Iterator[Transitions]:
        replay: Any = self.replay
        weight: Any = torch.ones(self.batch_size, device=replay.device)
        for _ in range(count):
            positions: Any = torch.randint(
                replay.first, replay.count, weight.shape, device=replay.device
            )
            yield gather_arrays(replay, positions, weight, self.gamma, self.n_step)
