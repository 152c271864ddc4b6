"""Tiny tasks for TRPO and PPO, whose best policies and values are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tests.support import seeded


class Aim(gym.Env):
    """One-step episodes. The best action is ``reach`` times the observation."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, bound=1.0, reach=0.7, scale=1.0):
        self.action_space = spaces.Box(-bound, bound, (1,))
        self.reach, self.scale = reach, scale

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action)
        miss = float(action[0] - self.reach * self.obs[0])
        return self.obs, -self.scale * miss**2, True, False, {}


class Patience(gym.Env):
    """Action 5 takes 0.3 and ends the episode. Action 6, three times in a row, earns 1."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2, start=5)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.waited = 0
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        if action == 5:
            return self.waited, 0.3, True, False, {}
        self.waited += 1
        return self.waited, float(self.waited == 3), self.waited == 3, False, {}


class Drift(gym.Env):
    """A point, far from the origin, that actions push. Episodes differ in length."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.left = self.np_random.normal(size=2), self.np_random.integers(3, 12)
        return self.observe(), {}

    def observe(self):
        return (self.place + 5).astype(np.float32)

    def step(self, action):
        self.place, self.left = self.place + 0.3 * action, self.left - 1
        distance = float(np.abs(self.place).sum())
        return self.observe(), -distance, distance > 3, self.left == 0, {}


class Counter(gym.Env):
    """Observes its step count and pays 1 a step. The third step ends it, in the way asked for."""

    observation_space = spaces.Box(0, 3, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, terminates=False):
        self.terminates = terminates

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        end = self.count == 3
        return np.full(1, self.count, np.float32), 1.0, end and self.terminates, end, {}


def small(algorithm, **arguments):
    sizes = {"hidden_sizes": [8], "batch_size": 48, "minibatch_size": 24, "epochs": 2}
    return seeded(algorithm, **{"env": Drift, "total_steps": 144, **sizes, **arguments})
