"""A system with known dynamics, for the continuous-control algorithms."""

import gymnasium as gym
import numpy as np


class Drift(gym.Env):
    """s' = s + 0.2 a, and the reward is how near s' is to the origin."""

    def __init__(self, dimensions=1, length=10):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (dimensions,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (dimensions,), np.float32)
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.state = self.np_random.uniform(-1, 1, self.action_space.shape).astype(np.float32)
        return self.state, {}

    def step(self, action):
        self.time += 1
        self.state = self.state + np.float32(0.2) * action
        return self.state, -np.abs(self.state).sum(), False, self.time == self.length, {}


gym.register("tests/Drift-v0", Drift)
TINY = {"env": "tests/Drift-v0", "hidden_sizes": [8], "batch_size": 8, "learning_starts": 20}


def steers_to_the_origin(model):
    actions, _ = model.predict(np.array([[-0.6], [0.6]], np.float32))
    return actions[0, 0] > 0.5 and actions[1, 0] < -0.5
