"""Rollouts are played from a recording of the model's own acting code."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lit_rl import PPO
from lit_rl.experience.playback import Playback
from lit_rl.experience.recording import record
from lit_rl.networks.activations import FUNCTIONS
from tests.families import CARTPOLE, PENDULUM, ROLLOUT
from tests.support import fit, same_weights, seeded

DRAWS = 10_000


def played(**arguments):
    """Many actions of the recording in one state, and the actor's distribution there."""
    model = seeded(PPO, hidden_sizes=[5, 4], normalize_obs=True, **arguments)
    size = model.obs_size
    model.normalizer.observe(2 * torch.randn(10, size) + 1)
    obs = torch.tensor([[0.5, -2.0, 1000.0, 0.0][:size]])  # the third is clipped
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(0, 0.3)
        distribution = model.actor(model.normalizer(obs))
    rows, memory = obs.expand(500, -1).numpy(), np.zeros((500, 0), np.float32)
    generators = np.random.default_rng(0).spawn(500)
    policy = Playback(model.record_policy(rows, memory), generators, DRAWS // 500, 1)
    actions = [policy(rows, memory)[0] for _ in range(DRAWS // 500)]
    return torch.from_numpy(np.concatenate(actions)), distribution


@pytest.mark.parametrize("gsde", [False, True])
def test_rollouts_sample_the_gaussian_that_updates_assume(gsde):
    actions, policy = played(**PENDULUM, gsde=gsde)
    noise = (actions - policy.mean) / policy.log_std.exp()
    assert abs(noise.mean()) < 0.04 and abs(noise.std() - 1) < 0.03


def test_rollouts_sample_the_categorical_that_updates_assume():
    actions, policy = played(**CARTPOLE)
    assert_close(actions.bincount() / DRAWS, policy.log_probs[0].exp(), atol=0.02, rtol=0)


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("activation", FUNCTIONS)
def test_a_recording_computes_what_the_network_does(activation, layer_norm):
    model = seeded(PPO, **PENDULUM, activation=activation, layer_norm=layer_norm)
    obs, memory = torch.randn(6, 3), torch.zeros(6, 0)
    recording = record(model.forward, obs[:1], memory[:1])
    action, _ = Playback(recording, [None] * 6, 1, 1)(obs.numpy(), memory.numpy())
    assert_close(torch.from_numpy(action), model(obs, memory)[0].detach())


class AlwaysRight(PPO):
    def act(self, obs, explore):
        return torch.ones_like(super().act(obs, explore))

    def learn(self, batch):
        assert (batch.action == 1).all()
        return super().learn(batch)


class AlwaysRightOnTheHost(AlwaysRight):
    def act(self, obs, explore):
        return torch.tensor([int(abs(row[0]) < 100) for row in obs.tolist()])


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("algorithm", [AlwaysRight, AlwaysRightOnTheHost])
def test_a_subclass_s_act_is_what_collects(algorithm, num_workers, capsys):
    model = fit(seeded(algorithm, **ROLLOUT, **CARTPOLE, num_envs=2, num_workers=num_workers))
    assert model.progress.updates == 4
    assert capsys.readouterr().out.count("cannot be recorded") == (algorithm is not AlwaysRight)


class CountsSteps(PPO):
    memory_size = 1

    def act_with_memory(self, obs, memory, explore):
        return self.act(obs, explore), memory + 1

    def learn(self, batch):
        self.seen = [*getattr(self, "seen", []), *batch.memory[:, 0, 0].tolist()]
        return super().learn(batch)


def test_memory_crosses_rollouts_and_workers_but_not_episodes():
    alone, spread = (
        fit(seeded(CountsSteps, **ROLLOUT, **PENDULUM, num_envs=2, num_workers=workers))
        for workers in (0, 2)
    )
    assert alone.seen == spread.seen == [step % 7 for step in range(24)]
    assert same_weights(alone, spread)
