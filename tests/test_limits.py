"""Sizes past any real use are refused before anything is allocated, and memory stays bounded."""

import tracemalloc
from functools import partial

import pytest
import torch
from gymnasium import spaces

from lit_rl import PPO, SAC, BootstrappedDQN
from lit_rl.support.messages import UserError
from tests.families import FAMILIES, PENDULUM
from tests.support import fit, seeded
from tests.tiny_envs import AnySpaces
from tests.tiny_runs import run_folders


@pytest.fixture(autouse=True)
def two_gigabytes(monkeypatch):
    monkeypatch.setattr("lit_rl.support.machine.total_memory", lambda: 2 * 10**9)


@pytest.mark.parametrize(
    ("algorithm", "arguments", "message"),
    [
        (SAC, {"hidden_sizes": [1e6, 1e6]}, "hidden_sizes may be at most 16,384"),
        (SAC, {"hidden_sizes": [16_000] * 2}, "GB of memory. Lower hidden_sizes"),
        (SAC, {"critic_hidden_sizes": [1] * 10**5}, "at most 100 layers"),
        (SAC, {"batch_size": 1e9}, "batch_size may be at most"),
        (SAC, {"batch_size": 1e7}, "GB of memory. Lower batch_size"),
        (SAC, {"num_envs": 1e6}, "at most 16,384"),
        (SAC, {"n_step": 1e6}, "n_step may be at most"),
        (SAC, {"updates_per_step": 1e9}, "at most 1000"),
        (SAC, {"iqn": {"num_quantiles": 1e6}}, "iqn.num_quantiles may be at most"),
        (SAC, {"total_steps": 10**400}, "total_steps must be"),
        (PPO, {"env": partial(AnySpaces, actions=spaces.Discrete(10**9))}, "1,000,000 options"),
        (PPO, {"env": partial(AnySpaces, spaces.MultiDiscrete([10**9]))}, "1,000,000 options"),
        (BootstrappedDQN, {"env": "CartPole-v1", "num_heads": 1e6}, "num_heads may be at most"),
    ],
)
def test_a_size_past_the_limit_is_refused(algorithm, arguments, message):
    with pytest.raises(UserError, match=message):
        fit(algorithm(**{"env": "Pendulum-v1", **arguments}))
    assert not run_folders()


class EndsAtOnce(AnySpaces):
    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


def test_the_memory_check_counts_final_observations():
    settings = {"env": partial(EndsAtOnce, spaces.Box(0, 1, (300,))), "hidden_sizes": [4]}
    with pytest.raises(UserError, match=r"needs 2\.6 GB"):  # 1.2 GB without them
        fit(SAC(**settings))


@pytest.mark.slow
@pytest.mark.parametrize("normalize_obs", [False, True])
def test_a_rollout_in_pieces_is_held_once_and_gives_the_same_samples(normalize_obs, monkeypatch):
    class Wide(AnySpaces):
        def step(self, action):
            return self.observation_space.sample(), float(action[0]), False, False, {}

    class Greedy(PPO):
        def act(self, obs, explore):
            return super().act(obs, explore=False)

        def update(self, batch):
            self.samples, self.peak = batch, tracemalloc.get_traced_memory()[1]
            return {}

    def trained():
        settings = {
            **FAMILIES[PPO],
            **PENDULUM,
            "batch_size": 600,
            "total_steps": 600,
            "num_envs": 2,
        }
        settings |= {"env": partial(Wide, spaces.Box(-1, 1, (2000,))), "max_episode_steps": 50}
        model = seeded(Greedy, **settings | {"normalize_obs": normalize_obs})
        tracemalloc.start()
        try:
            return fit(model)
        finally:
            tracemalloc.stop()

    whole = trained()
    monkeypatch.setattr("lit_rl.experience.rollouts.PIECE_BYTES", 200_000)
    pieces = trained()
    torch.testing.assert_close(pieces.samples, whole.samples, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(pieces.state_dict(), whole.state_dict(), atol=1e-3, rtol=1e-4)
    assert pieces.peak < 2 * whole.samples.obs.nbytes < whole.peak
