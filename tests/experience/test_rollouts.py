from contextlib import closing, contextmanager

import pytest
import torch
from torch.testing import assert_close

from lit_rl import PPO
from lit_rl.envs.batch.protocol import GroupPlan
from lit_rl.envs.batch.workers import open_envs
from lit_rl.experience.collector import Collector
from lit_rl.support.messages import UserError
from lit_rl.support.ranks import Ranks
from tests.on_policy_envs import Counter, small


@contextmanager
def collecting(model):
    """Gives a function that collects the next rollout."""
    with closing(open_envs(GroupPlan(model.task, model.num_envs, 0), model.num_workers)) as envs:
        experience = model.make_experience(Collector(envs, model.memory_size), Ranks(), 0)
        experience.begin()
        yield lambda: next(iter(experience.next_round().batches))


def test_workers_act_with_the_newest_weights_and_statistics():
    model = small(PPO, num_envs=3, num_workers=2, normalize_obs=True, initial_std=1e-7)
    with collecting(model) as collect, torch.no_grad():
        for _ in range(3):
            rollout = collect()
            assert_close(rollout.action, model.actor(model.normalizer(rollout.obs)).mean)
            model.actor.net.head.weight.normal_()
            model.normalizer.observe(rollout.obs.flatten(0, 1))


def test_episodes_run_on_from_one_rollout_to_the_next():
    with collecting(small(PPO, env=Counter, batch_size=4, gamma=0.5)) as collect:
        first, second, third, fourth = (collect() for _ in range(4))
    assert first.obs.flatten().tolist() == [0, 1, 2, 0]
    assert first.final_obs.flatten().tolist() == [3, 1]
    assert second.obs.flatten().tolist() == [1, 2, 0, 1]
    assert second.running_return.flatten().tolist() == [1.5, 1.75, 1, 1.5]
    assert fourth.running_return.flatten().tolist() == [1, 1.5, 1.75, 1]
    assert [episode.score for episode in third.episodes] == [3, 3]


@pytest.mark.parametrize(("terminates", "last"), [(False, 1 + 0.5 * 3), (True, 1)])
def test_truncation_bootstraps_from_the_final_observation(terminates, last):
    settings = {"batch_size": 4, "gamma": 0.5, "gae_lambda": 1}
    model = small(PPO, env=lambda: Counter(terminates), **settings)
    model.value = lambda obs: obs[..., 0]
    with collecting(model) as collect:
        samples = model.samples_from(collect())
    targets = torch.tensor([1.5 + last / 4, 1 + last / 2, last, 1 + 0.5 * 1])
    assert_close(samples.value_target, targets)
    assert_close(samples.advantage, targets - torch.tensor([0, 1, 2, 0]))


def test_each_environment_and_each_rollout_has_its_own_noise():
    with collecting(small(PPO, env=Counter, num_envs=2, batch_size=6)) as collect:
        actions = torch.cat([collect().action, collect().action])
    assert len(actions.unique()) == 12
    assert actions.abs().max() > 1  # kept as sampled, for their density's sake


def test_gsde_keeps_its_noise_for_resample_every_steps():
    with collecting(small(PPO, env=Counter, batch_size=12, gsde={"resample_every": 6})) as collect:
        episodes = collect().action.view(4, 3).tolist()
    assert episodes[0] == episodes[1] != episodes[2] == episodes[3]


@pytest.mark.parametrize(("env", "num_workers"), [(Counter, 1), ("CartPole-v1", 0)])
def test_a_nan_action_is_blamed_on_training_not_on_the_environment(env, num_workers):
    model = small(PPO, env=env, num_workers=num_workers)
    model.actor.net.head.bias.data.fill_(torch.nan)
    with collecting(model) as collect, pytest.raises(UserError, match="diverged: the policy's"):
        collect()
