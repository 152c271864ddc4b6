"""adapt_horizon: which episodes lengthen the discount's reach, and what that does to a run."""

import gymnasium as gym
import numpy as np
import pytest

from lit_rl import SAC
from lit_rl.experience.horizon import Horizon
from lit_rl.experience.replay.transitions import TimeStep
from tests.support import assert_resumes_exactly, fit, same_weights, seeded


def longer_gamma(early, late, length=10, terminates=False, episodes=8):
    horizon = Horizon(gamma=0.5, num_envs=1)  # which reaches two steps
    for time in np.tile(np.arange(length), episodes):
        done, reward = np.array([time == length - 1]), np.array([early if time < 2 else late])
        horizon.see(TimeStep(None, None, reward, done & terminates, done, None))
    return horizon.longer_gamma


def test_eight_long_episodes_that_stall_make_the_discount_reach_over_one():
    assert longer_gamma(1, 0.24) == 0.9


@pytest.mark.parametrize(
    "case",
    [{"late": 0.26}, {"early": -1, "late": -5}, {"length": 9}, {"terminates": 1}, {"episodes": 7}],
)
def test_nothing_else_does(case):
    assert longer_gamma(**{"early": 1, "late": 0} | case) is None


class Stalls(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return action, float(self.time <= 2), False, self.time == 10, {}


def test_a_run_changes_its_targets_from_then_on_and_resumes_exactly(capsys):
    arguments = {"env": Stalls, "gamma": 0.5, "hidden_sizes": [4], "batch_size": 4}
    arguments |= {"total_steps": 100, "learning_starts": 75}
    adapted = assert_resumes_exactly(SAC, 90, **arguments, adapt_horizon=True)
    assert "gamma is now 0.9," in capsys.readouterr().out
    assert not same_weights(adapted, fit(seeded(SAC, **arguments)))
