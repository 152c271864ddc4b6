"""Encoders as a user would write them, and a task that needs one."""

import gymnasium as gym
import numpy as np
from torch import nn


class Squeeze(nn.Sequential):
    def __init__(self, obs_shape, width=5):
        layers = nn.Linear(int(np.prod(obs_shape)), width), nn.BatchNorm1d(width), nn.Dropout(0.5)
        super().__init__(nn.Flatten(), *layers, nn.Tanh())


class Frozen(nn.Linear):
    def __init__(self):
        super().__init__(3, 4)
        self.requires_grad_(False)


class BrightSide(gym.Env):
    """One half of a picture is lit. Point at it."""

    observation_space = gym.spaces.Box(0, 255, (4, 4, 1), np.uint8)

    def __init__(self, discrete):
        self.action_space = gym.spaces.Discrete(2) if discrete else gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.right = int(self.np_random.integers(2))
        self.picture = np.zeros((4, 4, 1), np.uint8)
        self.picture[:, 2 * self.right : 2 * self.right + 2] = 255
        return self.picture, {}

    def step(self, action):
        push = 2 * action - 1 if np.ndim(action) == 0 else action[0]
        return self.picture, float(push) * (2 * self.right - 1), True, False, {}


gym.register("BrightSide-v0", BrightSide)
