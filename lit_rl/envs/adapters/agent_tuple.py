"""Gymnasium environments with a tuple of agents, as lbforaging and rware are."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from lit_rl.envs.state.layers import Layers
from lit_rl.support.seeding import globals_untouched


def has_tuples(env: Any) -> bool:
    """Whether its spaces could be those of several agents."""
    pair = env.observation_space, env.action_space
    return (
        all(isinstance(one, gym.spaces.Tuple) for one in pair) and len(pair[0]) == len(pair[1]) > 1
    )


def pays_each(env: Any) -> bool:
    """Whether a step gives a reward for each part of the action. Only a step can tell."""
    with globals_untouched(), suppress(Exception):  # training will meet it too, and show it
        start = (layers := Layers(env)).state()
        env.reset(seed=0)
        env.action_space.seed(0)
        reward = env.step(env.action_space.sample())[1]
        layers.go_back(start)
        return np.size(reward) == len(env.action_space)
    return False


class AgentTuple(gym.Wrapper[Any, Any, Any, Any]):
    """Gives PettingZoo's dicts, for agents called agent_0, agent_1 and so on."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.possible_agents = [f"agent_{index}" for index in range(len(env.action_space))]
        self.observation_spaces = self._named(env.observation_space)
        self.action_spaces = self._named(env.action_space)

    def _named(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))

    def _infos(self, info: Mapping[str, Any]) -> dict[str, Any]:
        masks = info.get("action_mask")
        own = (
            [{}] * len(self.possible_agents)
            if masks is None
            else [{"action_mask": m} for m in masks]
        )
        return self._named({**info, **one} for one in own)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observations, info = self.env.reset(seed=seed, options=options)
        return self._named(observations), self._infos(info)

    def step(self, action: Mapping[str, Any]) -> Any:
        # One that has ended before the others still needs an action in the tuple.
        actions = tuple(
            action[agent] if agent in action else _any_of(space)
            for agent, space in self.action_spaces.items()
        )
        observations, rewards, *flags, info = self.env.step(actions)
        ended = (self._named(np.broadcast_to(flag, len(actions)).tolist()) for flag in flags)
        return (
            self._named(observations),
            self._named(np.asarray(rewards).ravel()),
            *ended,
            self._infos(info),
        )


def _any_of(space: gym.Space[Any]) -> Any:
    space.seed(0)
    return space.sample()
