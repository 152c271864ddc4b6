"""Acting in the training environments, one time step at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lit_rl.envs.episodes import Episode
from lit_rl.envs.group import EnvGroup
from lit_rl.envs.workers import WorkerPool
from lit_rl.messages import say
from lit_rl.replay.transitions import TimeStep

Policy = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From observations and memory to actions and the next memory, all [env, ...]."""


def forget(memory: np.ndarray, done: np.ndarray, terminated: np.ndarray) -> np.ndarray:
    """Zero the memory where an episode, or a life, has ended."""
    if not memory.size:
        return memory
    ended = done | terminated.reshape(len(done), -1).all(axis=1)
    return np.where(ended[:, None], np.float32(0), memory)


def restore_envs(envs: EnvGroup | WorkerPool, states: list[dict[str, Any]]) -> list[int]:
    """Bring back the unfinished episodes; return the environments that began a new one instead."""
    restarted = envs.load_state_dict(states)
    if restarted:
        say(
            "The environment did not repeat its unfinished episode from the same seed and actions. "
            "That episode is closed as truncated and nothing stored is lost, but the run will "
            "differ from one that was never stopped.",
            on_any_rank=True,
        )
    return restarted


class Collector:
    def __init__(self, envs: EnvGroup | WorkerPool, num_envs: int, memory_size: int) -> None:
        self.envs = envs
        self.memory = np.zeros((num_envs, memory_size), np.float32)
        self.at_episode_start = np.ones(num_envs, bool)

    def begin(self) -> None:
        self.envs.begin()
        self.obs = self.envs.observe()

    def step(self, policy: Policy, steps_before: int) -> tuple[TimeStep, list[Episode]]:
        obs, memory = self.obs, self.memory
        action, next_memory = policy(obs, memory)
        result = self.envs.step(action, steps_before)
        self.obs, self.at_episode_start = result.obs, result.done
        self.memory = forget(next_memory, result.done, result.terminated)
        outcome = (result.reward, result.terminated, result.done, result.next_obs)
        return TimeStep(obs, action, *outcome, memory, next_memory), result.episodes

    def state_dict(self) -> dict[str, Any]:
        return {
            "envs": self.envs.state_dict(),
            "memory": self.memory,
            "at_episode_start": self.at_episode_start,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.at_episode_start = state["at_episode_start"]
        if state["memory"].shape == self.memory.shape:
            self.memory = state["memory"]
        restarted = restore_envs(self.envs, state["envs"])
        self.at_episode_start[restarted] = True
        self.memory[restarted] = 0
        self.obs = self.envs.observe()
