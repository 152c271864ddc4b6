"""An algorithm's traced ``act``: from (weights, observation, memory, noise) to (action, memory).

It is traced for one environment and run for each in turn. So an environment's actions do not
depend, even in the last bit, on which others share its process.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from lit_rl.graphs.graph import Draw
from lit_rl.graphs.runner import Program, Runner
from lit_rl.support.named_arrays import arrays_of

Policy = Callable[[Any, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From observations and memory to actions and the next memory, all [env, ...]."""

TORCH_ALIGNMENT = 64
IN_NUMPY: dict[str, Callable[..., np.ndarray]] = {
    "normal_": lambda source, size, mean=0, std=1: mean + std * source.standard_normal(size, "f"),
    "uniform_": lambda source, size, low=0, high=1: low + (high - low) * source.random(size, "f"),
    "exponential_": lambda source, size, rate=1: (
        source.standard_exponential(size, method="inv") / rate
    ),
    "random_": lambda source, size, *ends: source.integers(*ends, size=size),
    "bernoulli_": lambda source, size, chance=0.5: source.random(size) < chance,
}


@dataclass
class Actor:
    """Plain data for a worker. Until it is sent, ``weights`` are the model's own memory."""

    program: Program
    weights: list[np.ndarray]
    level: float = 0.0
    """How much to explore, where a schedule says so."""

    def policy(self, num_envs: int) -> Policy:
        """With noise from torch's generator: the same that the algorithm would draw itself."""
        runner = self._runner(num_envs)
        return self._policy(runner, runner.draw)

    def seeded_policy(
        self, generators: Sequence[np.random.Generator], length: int, noise_lasts: int
    ) -> Policy:
        """For ``length`` steps. Each environment has its generator, and keeps each draw a while."""
        runner, count = self._runner(len(generators)), math.ceil(length / noise_lasts)
        noise = [_drawn(draw, generators, count) for draw in self.program.draws]
        rooms, times = [tensor.numpy() for tensor in runner.noise], iter(range(length))

        def take_noise() -> None:
            time = next(times) // noise_lasts
            for room, values in zip(rooms, noise, strict=True):
                room[...] = values[time]

        return self._policy(runner, take_noise)

    def _runner(self, num_envs: int) -> Runner:
        state = [torch.from_numpy(values) for values in self.weights]
        # Those that were sent lie anywhere, and a product's rounding can depend on that.
        state = [one.clone() if one.data_ptr() % TORCH_ALIGNMENT else one for one in state]
        return Runner(self.program, state, num_envs)

    def _policy(self, runner: Runner, take_noise: Callable[[], None]) -> Policy:
        *rooms, memory_room, level_room = (tensor.numpy() for tensor in runner.inputs)
        action, next_memory = (tensor.numpy() for tensor in runner.outputs)

        def act(obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            for room, values in zip(rooms, arrays_of(obs), strict=True):
                room[...] = values
            memory_room[...], level_room[...] = memory, self.level
            take_noise()
            runner.run()
            return action.copy(), next_memory.copy()

        return act


def _drawn(draw: Draw, generators: Sequence[np.random.Generator], count: int) -> np.ndarray:
    """[time, env, ...]"""
    size = (count, *draw.view.shape)
    return np.stack([IN_NUMPY[draw.method](one, size, *draw.args) for one in generators], 1)
