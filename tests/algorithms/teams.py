"""Tiny PettingZoo environments with known answers."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv


class Team(ParallelEnv):
    metadata = {"name": "team"}  # noqa: RUF012

    def observation_space(self, agent):
        return self.spaces[agent][0]

    def action_space(self, agent):
        return self.spaces[agent][1]

    @property
    def possible_agents(self):
        return list(self.spaces)

    def reset(self, seed=None, options=None):
        self.generator = np.random.default_rng(seed)
        self.agents, self.time = self.possible_agents, 0
        self.cue = self.generator.choice([-1.0, 1.0])
        return self.observe(), {}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self.action_space(agent).contains(actions[agent]) for agent in actions)
        self.time += 1
        rewards, ends = self.outcome(actions)
        terminated, truncated = ({a: ends.get(a) == how for a in actions} for how in ("end", "cut"))
        observations = self.observe()
        self.agents = [agent for agent in self.agents if agent not in ends]
        return (
            observations,
            rewards,
            terminated,
            truncated,
            {a: {"time": self.time} for a in actions},
        )


class Recall(Team):
    """A cue shows at the first step only, and must be repeated at the second."""

    def __init__(self):
        self.spaces = {f"agent_{i}": (Box(-1, 1, (2,)), Discrete(2)) for i in range(2)}

    def observe(self):
        view = np.array([self.cue * (self.time == 0), self.time == 1], np.float32)
        return dict.fromkeys(self.agents, view)

    def outcome(self, actions):
        if self.time == 1:
            return dict.fromkeys(actions, 0.0), {}
        rewards = {agent: float(action == (self.cue > 0)) for agent, action in actions.items()}
        return rewards, dict.fromkeys(actions, "end")


class Rivals(Team):
    """Unlike agents. The chooser wants action 7 and leaves after one step. The pusher wants 4,
    which costs the chooser what it gains, and plays for ``length`` steps."""

    def __init__(self, leaves="end", length=3):
        self.leaves, self.length = leaves, length
        self.spaces = {
            "chooser": (Discrete(2), Discrete(3, start=5)),
            "pusher": (Box(-1, 1, (3,)), Box(0, 4, (1,))),
        }

    def observe(self):
        views = {"chooser": int(self.cue > 0), "pusher": np.full(3, self.time / 9, np.float32)}
        return {agent: views[agent] for agent in self.agents}

    def outcome(self, actions):
        push = float(actions["pusher"][0]) / 4
        rewards, ends = {"pusher": push}, {}
        if "chooser" in actions:
            rewards["chooser"], ends["chooser"] = (actions["chooser"] == 7) - push, self.leaves
        if self.time >= (self.length or 2 + (self.cue > 0)):
            ends["pusher"] = "cut"
        return rewards, ends
