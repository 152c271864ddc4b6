"""Teams and games that are small enough to be solved in a test. By its name, this module is Nim."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple
from pettingzoo import AECEnv, ParallelEnv

STONES = 7


class Nim(AECEnv):
    """Take one or two stones. Whoever takes the last wins, so leave a multiple of three."""

    metadata: ClassVar = {}
    possible_agents: ClassVar = ["player_0", "player_1"]
    observation_spaces = dict.fromkeys(possible_agents, Discrete(STONES + 1))
    action_spaces = dict.fromkeys(possible_agents, Discrete(2))

    def reset(self, seed=None, options=None):
        self.agents, self.stones = list(self.possible_agents), STONES
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "12")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "12")
        self.agent_selection = self.agents[0]
        self.offer()

    def offer(self):
        self.infos = {
            one: {"action_mask": np.array([1, self.stones > 1], "i1")} for one in self.agents
        }

    def observe(self, agent):
        return self.stones

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        assert self.infos[mover]["action_mask"][action]
        self.stones -= 1 + action
        if not self.stones:
            self.rewards = {agent: 1 if agent == mover else -1 for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
        self.agent_selection = self.agents[1 - self.agents.index(mover)]
        self.offer()
        self._accumulate_rewards()


def env():
    return Nim()


def takes_one(observation):
    return 0


class Recall(gym.Env):
    """A tuple of agents. Each sees a bit at the start, and is paid for saying it two steps on."""

    observation_space = Tuple([Box(-1, 1, (2,))] * 2)
    action_space = Tuple([Discrete(2)] * 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.time = self.np_random.integers(2, size=2), 0
        return tuple(np.array([2 * bit - 1, 0], "f4") for bit in self.bits), {}

    def step(self, action):
        self.time += 1
        rewards = list((np.array(action) == self.bits) * (self.time == 3.0))
        return (np.array([0, self.time / 3], "f4"),) * 2, rewards, self.time == 3, False, {}


class Shifts(ParallelEnv):
    """early_0 terminates after one step, and late_0, with other spaces, joins for the last two."""

    metadata: ClassVar = {}
    possible_agents: ClassVar = ["early_0", "late_0", "early_1"]
    observation_spaces: ClassVar = {
        agent: Box(0, 9, (1 + (agent == "late_0"),)) for agent in possible_agents
    }
    action_spaces: ClassVar = {
        agent: Box(-1, 1, (2,)) if agent == "late_0" else Discrete(3) for agent in possible_agents
    }

    def seen(self):
        return {
            a: np.full(self.observation_spaces[a].shape, self.time + 1, "f4") for a in self.agents
        }

    def state(self):
        return np.array([self.time, 7.0])

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["early_0", "early_1"], 0
        return self.seen(), {}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.time += 1
        terminated = {agent: agent == "early_0" for agent in actions}
        self.agents = ["late_0", "early_1"] if self.time > 1 else ["early_1"]
        truncated, seen = dict.fromkeys(actions, self.time == 4), self.seen()
        self.agents *= self.time < 4
        return seen, dict.fromkeys(actions, 1.0), terminated, truncated, {}


class Pennies(ParallelEnv):
    """The matcher wins if the two coins agree."""

    metadata: ClassVar = {}
    possible_agents: ClassVar = ["matcher", "hider"]
    observation_spaces = dict.fromkeys(possible_agents, Discrete(1))
    action_spaces = dict.fromkeys(possible_agents, Discrete(2))

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        paid, self.agents = 1 if actions["matcher"] == actions["hider"] else -1, []
        return {}, {"matcher": paid, "hider": -paid}, dict.fromkeys(actions, True), {}, {}
