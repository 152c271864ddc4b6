"""The features' arithmetic, against values that are worked out another way."""

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch import distributions, nn
from torch.testing import assert_close

from lit_rl import PPO, SAC, BootstrappedDQN
from lit_rl.algorithms.acting import Actors
from lit_rl.experience.demonstrations import read_demonstrations
from lit_rl.experience.replay.n_step import gather
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.networks.memory import LSTM
from lit_rl.settings.extensions import Dataset
from tests.feature_envs import Line, Lock
from tests.own_envs import Counter
from tests.support import fit, logged, seeded

NEVER_LEARNS = {"hidden_sizes": [8], "total_steps": 200, "learning_starts": 90, "buffer_size": 90}
NEVER_LEARNS |= {"updates_per_step": 1e-6}


def at_the_end(model, look):
    fit(model, callbacks=[LambdaCallback(on_train_end=lambda _, model: look(model.batch_source))])


def randomised(model):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(0, 0.5)
    return model


def test_the_parts_of_an_action_add_up():
    first, second = (randomised(seeded(PPO, seed, env="Panel-v0")) for seed in (1, 2))
    obs = torch.rand(5, 1)

    def in_torch(model):
        mean, *logits = model.actor.net(obs).split([1, 3, 2, 2, 4, 2, 2, 2], -1)
        lever = distributions.Normal(mean[:, 0], model.actor.log_std.exp())
        return [lever, *(distributions.Categorical(logits=part) for part in logits)]

    ours, parts = first.actor(obs), in_torch(first)
    action = ours.sample()
    assert_close(ours.log_prob(action), sum(map(lambda d, a: d.log_prob(a), parts, action.T)))
    assert_close(ours.entropy(), sum(part.entropy() for part in parts))
    divergence = sum(map(distributions.kl_divergence, parts, in_torch(second)))
    assert_close(ours.kl(second.actor(obs)), divergence, rtol=1e-4, atol=1e-4)


def test_a_masked_policy_is_the_one_over_the_allowed_actions_also_when_traced():
    model = seeded(PPO, env="Shelves-v0", env_kwargs={"joint": True}, action_masks=True)
    mask = torch.tensor([[1, 0, 1, 1, 0, 1, 0]]).bool()
    obs = {"vector": torch.eye(4)[:1], "action_mask": mask}
    model.actor.net.head.bias.data = torch.tensor([1.0, 9, 2, 5, 1, 1, 1]).log()
    model.actor.net.head.weight.data.zero_()
    policy, shares = model.actor(obs), torch.tensor([1, 2, 5]) / 8
    assert_close(policy.log_prob(torch.tensor([[2.0, 1]])), shares[1:2].log())
    assert_close(policy.entropy()[0], -(shares * shares.log()).sum())
    assert policy.kl(policy) == 0
    rows, memory = {k: v.expand(500, -1).numpy() for k, v in obs.items()}, np.zeros((500, 0), "f")
    played = Actors(model, None)(rows, memory, 5000).seeded_policy(
        np.random.default_rng(0).spawn(500), 10, 1
    )
    actions = np.concatenate([played(rows, memory)[0] for _ in range(10)]).astype(int)
    assert np.bincount(actions[:, 0]) / 5000 == pytest.approx([1 / 8, 0, 2 / 8, 5 / 8], abs=0.025)
    assert set(actions[:, 1]) == {1} and 1 not in actions[:, 0]


def test_a_target_takes_the_maximum_over_the_next_states_allowed_actions():
    model = seeded(BootstrappedDQN, env="Shelves-v0", action_masks=True, num_heads=1)
    head = model.target_q.network.heads.head
    head.weight.data.zero_()
    head.bias.data = torch.tensor([[[1.0, 2, 3, 4]]])
    masks = torch.tensor([[1, 1, 1, 1], [1, 1, 0, 0]]).bool()
    now, then = ({"vector": torch.eye(4)[:1], "action_mask": mask[None]} for mask in masks)
    one = torch.ones(1)
    batch = Transitions(now, torch.tensor([3]), 10 * one, 0.5 * one, then, one)
    assert model.td_targets(batch, model.q(now)).item() == 10 + 0.5 * 2


def test_the_lstm_is_torchs_with_its_gates_in_another_order():
    ours, theirs = LSTM(3, 2), nn.LSTMCell(3, 2)
    order = torch.tensor([0, 1, 2, 3, 6, 7, 4, 5])
    theirs.weight_ih.data, theirs.bias_ih.data = (p[order] for p in ours.from_input.parameters())
    theirs.weight_hh.data, theirs.bias_hh.data = ours.from_hidden.weight[order], torch.zeros(8)
    inputs, state = torch.randn(5, 3), torch.randn(5, 4)
    assert_close(ours(inputs, state)[1], torch.cat(theirs(inputs, state.split(2, -1)), -1))


def test_before_it_learns_ppo_unrolls_to_the_probabilities_that_it_acted_with():
    class Checking(PPO):
        def descend(self, batch):
            assert_close(self.actor(batch.obs).log_prob(batch.action), batch.log_prob)
            self.seen += len(batch.action)
            return {}

    settings = {
        "batch_size": 22,
        "minibatch_size": 8,
        "num_envs": 2,
        "epochs": 1,
        "total_steps": 44,
    }
    model = seeded(Checking, env="Cue-v0", recurrent={"size": 4, "sequence_length": 4}, **settings)
    model.seen = 0
    assert fit(randomised(model)).seen == 44


def test_replayed_histories_give_the_values_that_the_stored_states_do():
    settings = {**NEVER_LEARNS, "recurrent": {"size": 4, "sequence_length": 4}, "num_envs": 2}
    model = seeded(BootstrappedDQN, env="Cue-v0", max_episode_steps=2, n_step=2, **settings)
    longer = seeded(BootstrappedDQN, env="CartPole-v1", n_step=3, **settings)

    def look(sampler):
        replay, one = sampler.replay, np.ones(78, np.float32)
        positions = np.arange(replay.first + 12, replay.count)
        batch, plain = (
            sampler.gather(positions, one),
            gather(replay, positions, one, 1, sampler.n_step),
        )
        for history, obs, memory in [
            (batch.obs, plain.obs, plain.memory),
            (batch.next_obs, plain.next_obs, plain.next_memory),
        ]:
            assert_close(current.q(history), current.q.step(obs, memory[:, 1:])[0])

    for current in (model, longer):
        at_the_end(randomised(current), look)


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_hindsight_takes_goals_from_the_same_episode_and_pays_each_step_anew(strategy):
    kwargs, her = {"fee": 0.5, "tolerance": 0.2}, {"strategy": strategy, "share": 0.7}
    settings = {**NEVER_LEARNS, "num_envs": 3, "n_step": 2, "gamma": 0.5, "batch_size": 2000}

    def look(sampler):
        replay, (batch,), env = sampler.replay, sampler.batches(1), Line(**kwargs)
        relabelled = earlier = 0
        for row, position in enumerate(sampler.drawn):
            own = np.arange(replay.first + position % 3, replay.count, 3)
            done = replay.done[own % replay.slots]
            number = np.cumsum(done) - done
            episode = own[number == number[own == position]]
            after = replay.obs.after(episode, replay.done[episode % replay.slots])
            reached, (at,) = after["vector"][:, :2], (episode == position).nonzero()[0]
            goal = batch.obs["vector"][row, 2:].numpy()
            assert (batch.next_obs["vector"][row, 2:].numpy() == goal).all()
            if (goal != after["vector"][0, 2:]).any():
                (source,) = (reached == goal).all(1).nonzero()[0]
                relabelled, earlier = relabelled + 1, earlier + (source < at)
                assert strategy != "final" or source == len(episode) - 1
            reward, discount = 0.0, 1.0
            for step in range(at, min(at + 2, len(episode))):
                reward += discount * env.compute_reward(
                    reached[step], goal, {"effort": after["info"][step, 0]}
                )
                discount *= 0.5 * (not env.compute_terminated(reached[step], goal, {}))
            assert (batch.reward[row], batch.discount[row]) == pytest.approx(
                (reward, discount), abs=1e-5
            )
        assert 0.45 < relabelled / 2000 < 0.72 and (earlier > 0) == (strategy == "episode")

    at_the_end(seeded(SAC, env="Line-v0", env_kwargs=kwargs, her=her, **settings), look)


def test_goals_and_what_was_achieved_are_normalised_alike():
    model = fit(seeded(SAC, env="Line-v0", her=True, normalize_obs=True, **NEVER_LEARNS))
    assert_close(*model.normalizer.mean.chunk(2))
    assert_close(*model.normalizer.std.chunk(2))


def test_demonstrations_are_in_the_networks_units_and_a_share_of_each_batch(record):
    shown = record("Lock-v0", Lock.right, max_episode_steps=12)
    cut = record("Lock-v0", Lock.right, name="tests/cut-v0", max_episode_steps=2)
    model = seeded(
        SAC, env="Lock-v0", demonstrations={"source": shown, "share": 0.25}, **NEVER_LEARNS
    )
    whole, short = (
        read_demonstrations(Dataset(source=name), model.spaces) for name in (shown, cut)
    )
    assert whole.action[:2, 0] == pytest.approx([0.6, -0.6])
    assert whole.terminated.sum() == short.done.sum() == 3 and not short.terminated.any()

    def look(source):
        (batch,) = source.batches(1)
        assert ((batch.action.abs() - 0.6).abs() < 1e-6).sum() == 64 and len(batch.action) == 256

    at_the_end(model, look)


def test_hindsight_relabels_the_last_demonstrated_episode_too(record):
    shown = record("Line-v0", lambda _: np.float32([0.5, 0]), episodes=1)
    her = {"strategy": "final", "share": 1}

    def look(source):
        (batch,) = source.shown.batches(1)
        assert (batch.obs[:, 2:] == torch.tensor([1.25, 0])).all()

    at_the_end(seeded(SAC, env="Line-v0", her=her, demonstrations=shown, **NEVER_LEARNS), look)


def test_a_replays_rewards_are_scaled_by_the_spread_of_the_discounted_return():
    model = seeded(
        SAC, env=Counter, env_kwargs={"pay": 3}, gamma=0.5, normalize_reward=True, **NEVER_LEARNS
    )

    def look(sampler):
        (batch,) = sampler.batches(1)
        spread = np.std(3 * np.array([1, 1.5, 1.75, 1.875, 1.9375]))
        assert (batch.reward == 3).all()
        assert model.prepare(batch).reward[0].item() == pytest.approx(3 / spread, rel=1e-4)

    at_the_end(model, look)
    assert set(logged(model, "train/return").values()) == {15}
