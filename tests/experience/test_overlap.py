"""``overlap``: a worker collects with weights that are one round old."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from lightning.pytorch.callbacks import LambdaCallback
from torch.testing import assert_close

from lit_rl import DDPG, MADDPG, PPO, SAC, BootstrappedDQN
from lit_rl.envs.batch import workers
from lit_rl.experience import environments
from lit_rl.support.messages import UserError
from tests.families import FAMILIES, name_of
from tests.support import assert_resumes_exactly, fit, last_checkpoint, same_weights, seeded


@pytest.mark.parametrize("algorithm", [SAC, PPO, MADDPG, BootstrappedDQN], ids=name_of)
def test_it_resumes_exactly_and_needs_no_second_process_for_the_same_weights(
    algorithm, monkeypatch
):
    settings = FAMILIES[algorithm] | {"overlap": True}
    overlapped = assert_resumes_exactly(algorithm, 24, **settings)
    assert not same_weights(overlapped, fit(seeded(algorithm, **FAMILIES[algorithm])))
    monkeypatch.setattr(environments, "open_envs", lambda plan, _: workers.open_envs(plan, 0))
    assert same_weights(fit(seeded(algorithm, **settings)), overlapped)


class Counting(gym.Env):
    observation_space, action_space = Box(0, 99, (1,)), Box(-1, 1, (1,))
    fails_at = None

    def reset(self, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        if self.time == self.fails_at:
            raise ZeroDivisionError
        return np.float32([self.time]), 0.0, False, self.time == 30, {}


class ActsItsAge(DDPG):
    """Its action is a hundredth of the updates so far."""

    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.register_buffer("age", torch.zeros(1))

    def act(self, obs, explore):
        return self.age.expand(len(obs), 1) / 100

    def update(self, batch, actor_too):
        self.age += 1
        return super().update(batch, actor_too)


def stored(*callbacks, algorithm=ActsItsAge, ckpt_path=None, **arguments):
    """The replay at the end of a run of 12 steps."""
    found = []
    keep = LambdaCallback(
        on_train_end=lambda _, m: found.append(m.run_driver.run.experience.replay)
    )
    settings = {"total_steps": 12, "learning_starts": 2, "batch_size": 2, "hidden_sizes": [4]}
    model = seeded(algorithm, env=Counting, **settings | {"eval_episodes": 0} | arguments)
    fit(model, ckpt_path, callbacks=[keep, *callbacks])
    return found[0]


def test_the_acting_weights_are_one_round_old():
    usual, late = (100 * stored(overlap=on).action[2:12, 0] for on in (False, True))
    assert usual == pytest.approx(range(10)) and late == pytest.approx([0, *range(9)])


def test_a_reset_by_a_callback_ends_the_episode_after_the_steps_that_were_under_way():
    def reset(trainer, model, *_):
        if model.progress.steps == 6:
            model.train_envs.call("reset")

    replay = stored(LambdaCallback(on_train_batch_end=reset), overlap=True)
    rows = np.arange(12)
    assert replay.obs.at(rows)[:, 0].tolist() == [*range(7), *range(5)]
    assert replay.obs.after(rows, replay.done[:12])[:, 0].tolist() == [*range(1, 8), *range(1, 6)]


@pytest.mark.parametrize("checkpoint_every", [0, 6])
def test_an_error_in_the_steps_ahead_loses_none_before_them(checkpoint_every, monkeypatch):
    settings = {"algorithm": DDPG, "overlap": True, "checkpoint_every": checkpoint_every}
    monkeypatch.setattr(Counting, "fails_at", 7)
    models = []
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        stored(LambdaCallback(on_train_start=lambda _, model: models.append(model)), **settings)
    path = last_checkpoint(models[0])
    assert torch.load(path)["global_step"] == 6
    monkeypatch.setattr(Counting, "fails_at", None)
    replay = stored(ckpt_path=path, check_task=False, **settings)
    assert replay.obs.at(np.arange(12))[:, 0].tolist() == list(range(12))


def test_ppo_learns_from_the_log_probabilities_of_the_policy_that_acted(monkeypatch):
    policies, seen, learn, update = [], [], PPO.learn, PPO.update

    def noting(model, rollout):
        policies.append(seeded(PPO, **settings))
        policies[-1].load_state_dict(model.state_dict())
        seen.append(rollout)
        return learn(model, rollout)

    def checked(model, samples):
        acted, rollout = policies[max(len(policies) - 2, 0)], seen[-1]
        expected = acted.actor(acted.normalizer(rollout.obs)).log_prob(rollout.action).flatten()
        assert_close(samples.log_prob, expected.detach())
        now = model.actor(samples.obs).log_prob(samples.action)
        assert torch.allclose(now, samples.log_prob) == (len(seen) == 1)
        return update(model, samples)

    monkeypatch.setattr(PPO, "learn", noting)
    monkeypatch.setattr(PPO, "update", checked)
    fit(seeded(PPO, **(settings := FAMILIES[PPO] | {"overlap": True, "lr": 0.03})))
    assert len(seen) == 4


def test_the_worker_is_not_waited_for_before_the_updates():
    under_way = []

    def look(trainer, model, *_):
        under_way.append(model.run_driver.run.experience.collector.ahead._wait is not None)

    stored(LambdaCallback(on_train_batch_end=look), overlap=True)
    assert under_way == [False] + [True] * 11


def test_it_can_be_turned_off_at_a_resume_with_no_step_lost():
    stopped = fit(seeded(PPO, **FAMILIES[PPO], overlap=True), max_steps=24)
    resumed = fit(seeded(PPO, **FAMILIES[PPO]), last_checkpoint(stopped))
    assert (resumed.progress.steps, resumed.progress.updates) == (48, 4)


def test_a_vector_environment_is_refused():
    with pytest.raises(UserError, match="overlap needs a worker"):
        fit(seeded(PPO, env=lambda: gym.make_vec("CartPole-v1", 2), overlap=True))
