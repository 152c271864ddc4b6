"""Rollouts are played by an actor that is traced from the model's own acting code."""

import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lit_rl import MADDPG, PPO, SAC, BootstrappedDQN
from lit_rl.algorithms import acting
from lit_rl.algorithms.acting import Actors
from lit_rl.graphs.c.library import Library
from tests.families import CARTPOLE, FAMILIES, PENDULUM, ROLLOUT
from tests.support import assert_resumes_exactly, fit, same_weights, seeded

DRAWS = 10_000


def played(**arguments):
    """Many actions of the actor in one state, and the actor's distribution there."""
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
    policy = Actors(model, None)(rows, memory, DRAWS).seeded_policy(generators, DRAWS // 500, 1)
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


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("algorithm", [SAC, BootstrappedDQN, MADDPG])
def test_an_actor_that_was_sent_acts_as_the_model_does_on_the_same_noise(algorithm, compile):
    model = seeded(algorithm, **FAMILIES[algorithm], compile=compile)
    obs = np.random.default_rng(0).random((5, *model.spaces.obs_shape), np.float32)
    memory, results = np.zeros((5, model.memory_size), np.float32), []
    actor = pickle.loads(pickle.dumps(Actors(model, None)(obs, memory, 1)))
    assert isinstance(actor.program, Library) == compile
    for policy in (actor.policy(5), model.exploration_policy):
        torch.manual_seed(1)
        results.append(policy(obs, memory))
    assert_close(*results)


def test_a_run_whose_actor_is_compiled_midway_resumes_exactly_with_any_workers(monkeypatch):
    monkeypatch.setattr(acting, "STEPS_BEFORE_COMPILING", 20)
    settings = {**ROLLOUT, **PENDULUM, "num_envs": 2}
    alone = assert_resumes_exactly(PPO, 12, **settings)
    assert same_weights(alone, fit(seeded(PPO, **settings, num_workers=2)))


class Leaning(PPO):
    lean = 0.0

    def act(self, obs, explore):
        return super().act(obs, explore) * 0 + self.lean

    def learn(self, batch):
        assert (batch.action == self.lean).all()
        self.lean += 0.25
        return super().learn(batch)


def test_a_number_that_a_subclass_changes_reaches_its_compiled_actor(monkeypatch):
    monkeypatch.setattr(acting, "STEPS_BEFORE_COMPILING", 0)
    assert fit(seeded(Leaning, **ROLLOUT, **PENDULUM)).lean == 1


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
    assert capsys.readouterr().out.count("cannot be traced") == (algorithm is not AlwaysRight)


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
