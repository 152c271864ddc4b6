"""A team task in which one message matters: agent_0 must say the number that agent_1 sees."""

from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv

STEPS = 5
SOURCES = [1, 1, 2]
"""Whose number each agent is to say."""


class Whispers(ParallelEnv[str, np.ndarray, np.ndarray]):
    """Each sees a number and who it is, and is paid minus its distance from the right number."""

    metadata: ClassVar[dict[str, Any]] = {
        "name": "whispers",
        "render_modes": ["rgb_array"],
        "render_fps": 2,
    }
    possible_agents: ClassVar[list[str]] = ["agent_0", "agent_1", "agent_2"]
    observation_spaces = dict.fromkeys(possible_agents, Box(-1, 1, (4,)))
    action_spaces = dict.fromkeys(possible_agents, Box(-1, 1, (1,)))

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.generator, self.time = np.random.default_rng(seed), 0
        self.agents = list(self.possible_agents)
        return self._deal(), {}

    def _deal(self) -> dict[str, np.ndarray]:
        self.numbers = self.generator.uniform(-1, 1, len(SOURCES))
        seen = np.column_stack([self.numbers, np.eye(len(SOURCES))]).astype(np.float32)
        return dict(zip(self.possible_agents, seen, strict=True))

    def step(self, actions: dict[str, np.ndarray]) -> Any:
        wanted = zip(self.agents, self.numbers[SOURCES], strict=True)
        rewards = {agent: -abs(float(actions[agent][0]) - number) for agent, number in wanted}
        self.time += 1
        flags = (dict.fromkeys(self.agents, flag) for flag in (False, self.time == STEPS))
        result = self._deal(), rewards, *flags, {}
        self.agents = self.agents * (self.time < STEPS)
        return result

    def render(self) -> np.ndarray:
        """A bar for each agent's number, with the top left free for a diagram of the edges."""
        picture = np.full((320, 320, 3), 255, np.uint8)
        for top, number in zip((140, 200, 260), self.numbers, strict=True):
            left, right = sorted((160, 160 + round(150 * number)))
            picture[top : top + 40, left : right + 1] = 90
        return picture


def parallel_env(render_mode: str | None = None) -> Whispers:
    return Whispers(render_mode)
