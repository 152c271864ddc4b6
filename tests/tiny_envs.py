"""Real environments, small enough that a test knows their answers."""

import multiprocessing
import os

import gymnasium as gym
import numpy as np
from gymnasium import spaces

DRIFT = "tests.tiny_envs:Drift-v0"
ENDLESS = "tests.tiny_envs:Endless-v0"
FAULTY = "tests.tiny_envs:Faulty-v0"
EPISODE_LENGTH = 7


class Drift(gym.Env):
    """Steer a point to zero against noise. It never ends by itself."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012
    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, push=0.3, render_mode=None):
        self.push, self.render_mode = push, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.time = self.np_random.uniform(-1, 1), 0
        return self.observe(), {}

    def step(self, action):
        self.position += self.push * float(action[0]) + self.np_random.normal(0, 0.05)
        self.time += 1
        return self.observe(), -abs(self.position), False, False, {"time": self.time}

    def observe(self):
        return np.array([self.position, self.time / 10], np.float32)

    def render(self):
        """Red, with a white bar that moves with time. The odd size is one that H.264 refuses."""
        picture = np.full((21, 33, 3), (255, 0, 0), np.uint8)
        picture[:, 2 * self.time : 2 * self.time + 2] = 255
        return picture


class Faulty(Drift):
    """Goes wrong in the given way, at its nth step since it was made."""

    def __init__(self, fault=None, at=0):
        super().__init__()
        self.fault, self.steps_left = fault, at

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps_left -= 1
        match self.fault if self.steps_left == 0 else None:
            case "observation":
                obs[0] = np.nan
            case "reward":
                reward = np.inf
            case "huge reward":  # finite, but its square is not
                reward = 1e30
            case "shape":
                obs = np.zeros(5, np.float32)
            case "raise":
                raise ZeroDivisionError("the simulator broke")
            case "die" if multiprocessing.parent_process():  # not in the trial before a run
                os._exit(3)
        return obs, reward, *rest


class Unrepeatable(Drift):
    """Ignores its seed, as a robot would."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int.from_bytes(os.urandom(4)))


class Curriculum(Drift):
    """Starts further out in each episode: state that outlives a reset."""

    episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        self.position += self.episodes
        return self.observe(), {}

    def state_dict(self):
        return {"episodes": np.array(self.episodes)}

    def load_state_dict(self, state):
        self.episodes = int(state["episodes"])


class ReusesItsArray(Drift):
    def __init__(self):
        super().__init__()
        self.array = np.zeros(2, np.float32)

    def observe(self):
        self.array[:] = super().observe()
        return self.array


class NumpyEverywhere(Drift):
    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        reward = np.array([reward]) if self.time % 2 else np.float64(reward)
        return obs, reward, np.bool_(terminated), np.bool_(truncated), info


class OldStep(Drift):
    def step(self, action):
        obs, reward, terminated, _, info = super().step(action)
        return obs, reward, terminated, info


class OldReset(Drift):
    def reset(self):
        return super().reset()[0]


class OneStep(gym.Env):
    """From state 0, a reward of 1 and the end of the episode, with the given flags."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, terminated=True, truncated=False):
        self.flags = terminated, truncated

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 1.0, *self.flags, {}


class Corridor(gym.Env):
    """Three cells with a reward of 1 each, whatever the action, and then termination."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return self.cell, {}

    def step(self, action):
        self.cell += 1
        return self.cell, 1.0, self.cell == 3, False, {}


class Bullseye(OneStep):
    """One shot at a known best action, within lopsided bounds."""

    action_space = spaces.Box(np.float32([2, -10]), np.float32([6, 0]))
    best = np.float32([5, -7])
    width = np.float32([4, 10])

    def step(self, action):
        miss = (action - self.best) / self.width
        return np.zeros(1, np.float32), -10 * float(miss @ miss), True, False, {}


class AnySpaces(gym.Env):
    """Shows random observations, and insists on valid actions."""

    def __init__(self, observations=Drift.observation_space, actions=Drift.action_space):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), 0.0, False, False, {}


gym.register("Drift-v0", Drift, max_episode_steps=EPISODE_LENGTH)
gym.register("Faulty-v0", Faulty, max_episode_steps=EPISODE_LENGTH)
gym.register("Endless-v0", Drift)
