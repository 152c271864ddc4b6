"""One tiny simulator in each convention. All write over their tensors, as the real ones do."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode

SIZE, LIMIT = 4, 5
INFINITE = gym.spaces.Box(-np.inf, np.inf, (1,))


class Clocks:
    """Each shows its age and its index. The first terminates at age 3, and the others time out.

    The reward is the age reached, and the critic's group is minus the age.
    """

    opened = 0

    def __init__(self, device="cpu"):
        type(self).opened += 1
        self.num_envs, self.device, self.max_episode_length = SIZE, device, LIMIT
        self.shown, self.hidden = (
            torch.zeros(SIZE, 2, device=device),
            torch.zeros(SIZE, 1, device=device),
        )
        self.shown[:, 1] = torch.arange(SIZE, device=device)
        self.reward = torch.zeros(SIZE, device=device)
        self.flags = torch.zeros(2, SIZE, dtype=torch.bool, device=device)

    def groups(self):
        self.hidden.copy_(-self.shown[:, :1])
        return {"policy": self.shown, "critic": self.hidden}

    def advance(self, action):
        assert action.shape == (SIZE, 1) and action.device == self.shown.device
        age = self.shown[:, 0].add_(1)
        self.reward.copy_(age)
        self.flags[0], self.flags[1] = (age == 3) & (self.shown[:, 1] == 0), age == LIMIT
        return {name: part.clone() for name, part in self.groups().items()}

    def clear(self, chosen):
        self.shown[:, 0] *= ~chosen

    def reset(self, seed=None, options=None):
        self.shown[:, 0] = 0
        return self.groups(), {}


class IsaacLab(Clocks, gym.Env):
    single_observation_space = gym.spaces.Dict(policy=gym.spaces.Box(-9, 9, (2,)), critic=INFINITE)
    single_action_space = INFINITE

    def __init__(self, compute_final_obs=False, device="cpu"):
        super().__init__(device)
        self.compute_final_obs = compute_final_obs

    def step(self, action):
        final = self.advance(action)
        self.clear(self.flags.any(0))
        return (
            self.groups(),
            self.reward,
            *self.flags,
            {"final_obs": final} if self.compute_final_obs else {},
        )


class WithState(IsaacLab):
    def state_dict(self):
        return {"shown": self.shown}

    def load_state_dict(self, state):
        self.shown.copy_(state["shown"])


class Mjlab(Clocks):
    """Its spaces are its own dataclasses."""

    single_observation_space = SimpleNamespace(spaces={})
    single_action_space = SimpleNamespace(shape=(1,), low=-np.inf, high=np.inf)

    def __init__(self, auto_reset=True):
        super().__init__()
        self.cfg = SimpleNamespace(auto_reset=auto_reset)

    def reset(self, *, seed=None, env_ids=None):
        self.shown[slice(None) if env_ids is None else env_ids, 0] = 0
        return self.groups(), {}

    def step(self, action):
        self.advance(action)
        self.clear(self.flags.any(0) & self.cfg.auto_reset)
        return self.groups(), self.reward, *self.flags, {}


class ManiSkill(Clocks, gym.vector.VectorEnv):
    single_observation_space = IsaacLab.single_observation_space
    single_action_space = gym.spaces.Box(-1, 1, (1,))

    def step(self, action):
        final, done = self.advance(action), self.flags.any(0)
        info = {"final_observation": final, "_final_observation": done} if done.any() else {}
        info |= {"final_info": {"success": self.flags[0].clone()}} if done.any() else {}
        self.clear(done)
        return self.groups(), self.reward, *self.flags, info


class NextStep(ManiSkill):
    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def step(self, action):
        was_over = self.flags.any(0)
        self.advance(action)
        self.clear(was_over)
        self.flags[:, was_over] = False
        return self.groups(), self.reward * ~was_over, *self.flags, {}


class RslVecEnv(Clocks):
    """It cannot be reset, and declares no spaces."""

    num_actions, reset = 1, property()

    @property
    def episode_length_buf(self):
        return self.shown[:, 0].long()

    def get_observations(self):
        return self.groups()

    def step(self, action):
        self.advance(action)
        self.clear(done := self.flags.any(0))
        return self.groups(), self.reward, done.long(), {"time_outs": self.flags[1]}


class OldRslVecEnv(RslVecEnv):
    def get_observations(self):
        return self.shown, {"observations": {"critic": self.groups()["critic"]}}

    def step(self, action):
        groups, reward, done, extras = super().step(action)
        return self.shown, reward, done, extras | {"observations": {"critic": groups["critic"]}}


class LeggedGym(RslVecEnv):
    def get_observations(self):
        return self.shown

    def get_privileged_observations(self):
        return self.groups()["critic"]

    def step(self, action):
        groups, *others = super().step(action)
        return groups["policy"], groups["critic"], *others


class WritesOverItsFinal(IsaacLab):
    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"final_obs": self.groups()}
