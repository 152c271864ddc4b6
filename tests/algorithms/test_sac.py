"""Plain SAC, on tasks with known answers and beside the textbook."""

import copy
from unittest.mock import patch

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch import nn
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from lit_rl.experience.replay.transitions import Transitions
from tests.support import fit, logged
from tests.tiny_envs import Bullseye, Corridor, OneStep
from tests.tiny_runs import tiny

QUICK = {
    "hidden_sizes": [16],
    "batch_size": 32,
    "critic_lr": 2e-2,
    "actor_lr": 3e-3,
    "tau": 0.2,
    "lr_decay": True,
    "train_freq": 10,
    "total_steps": 200,
    "gamma": 0.5,
}


def values(model, obs):
    """Both critics' values of the policy's own action, [critic, batch]."""
    with torch.no_grad():
        return model.critics(obs, model.act(obs, explore=False)).numpy()


def test_the_critics_reach_the_true_discounted_values():
    model = fit(tiny(env=Corridor, alpha=0.0, **QUICK))
    np.testing.assert_allclose(values(model, torch.eye(4)[:3]), [[1.75, 1.5, 1.0]] * 2, atol=0.06)


@pytest.mark.parametrize(
    ("terminated", "truncated", "value"),
    [
        pytest.param(False, True, 2.0, id="truncation bootstraps"),
        pytest.param(True, False, 1.0, id="termination does not"),
        pytest.param(True, True, 1.0, id="termination wins"),
    ],
)
def test_only_termination_stops_bootstrapping(terminated, truncated, value):
    flags = {"terminated": terminated, "truncated": truncated}
    model = fit(tiny(env=OneStep, env_kwargs=flags, alpha=0.0, **QUICK))
    np.testing.assert_allclose(values(model, torch.zeros(1, 1)), value, atol=0.06)


def test_truncation_bootstraps_from_the_final_observation_and_not_the_next_episodes_first():
    batches = []
    model = tiny(env=Corridor, max_episode_steps=2, batch_size=64)
    with patch.object(model, "update", lambda batch: batches.append(batch) or {}):
        fit(model)
    cell, next_cell = batches[-1].obs.argmax(1), batches[-1].next_obs.argmax(1)
    assert set(cell.tolist()) == {0, 1} and torch.equal(next_cell, cell + 1)
    assert (batches[-1].discount == 0.99).all()


def test_the_actor_finds_the_best_action_within_asymmetric_bounds():
    settings = {**QUICK, "total_steps": 500, "learning_starts": 100, "hidden_sizes": [32]}
    model = fit(tiny(env=Bullseye, alpha=0.05, **{**settings, "actor_lr": 1e-2}))
    action, _ = model.predict(np.zeros(1, np.float32))
    np.testing.assert_allclose((action - Bullseye.best) / Bullseye.width, 0, atol=0.05)


@pytest.mark.parametrize(("target_entropy", "direction"), [(-3.0, -1), (0.69, 1)])
def test_alpha_moves_to_bring_the_entropy_to_its_target(target_entropy, direction):
    model = tiny(initial_alpha=0.5, target_entropy=target_entropy, batch_size=256, log_every=1)
    with torch.no_grad():
        model.actor.net.head.bias[1] = -1.5  # a narrow policy, whose entropy is about 0
    fit(model)
    alpha = list(logged(model, "sac/alpha").values())
    assert alpha[0] == pytest.approx(0.5) and (np.sign(np.diff(alpha)) == direction).all()


@pytest.mark.parametrize(
    ("settings", "target"),
    [
        ({}, -2),
        ({"entropy_per_action": -0.25}, -0.5),
        ({"entropy_per_action": -0.25, "target_entropy": -3}, -3),
    ],
)
def test_the_target_entropy_grows_with_the_actions_unless_it_is_given(settings, target):
    model = tiny(env="LunarLanderContinuous-v3", **settings)  # two actions
    assert model.alpha.target_entropy == target


def unstacked(critics, member):
    """One member of the ensemble as ordinary layers."""
    tensors, layers = list(critics.parameters()), []
    for weight, bias in zip(tensors[::2], tensors[1::2], strict=True):
        layer = nn.Linear(*weight.shape[1:])
        layer.load_state_dict({"weight": weight[member].T, "bias": bias[member, 0]})
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class TextbookSAC:
    """Haarnoja et al. 2018, with torch's own layers, distributions and Adam."""

    def __init__(self, model):
        self.actor = copy.deepcopy(model.actor)
        self.critics = nn.ModuleList(unstacked(model.critics, i) for i in range(2))
        self.targets = nn.ModuleList(unstacked(model.target_critics, i) for i in range(2))
        self.log_alpha = model.alpha().log().requires_grad_()
        self.critic_adam = torch.optim.Adam(self.critics.parameters(), lr=0.02)
        self.actor_adam = torch.optim.Adam(self.actor.parameters(), lr=0.01)
        self.alpha_adam = torch.optim.Adam([self.log_alpha], lr=0.01)

    def sample(self, obs, noise):
        mean, log_std = self.actor(obs)
        squash = TanhTransform(cache_size=1)
        action = squash(mean + log_std.exp() * noise)
        policy = TransformedDistribution(Normal(mean, log_std.exp()), squash)
        return action, policy.log_prob(action).sum(-1)

    def update(self, batch, next_noise, noise):
        def q(networks, obs, action):
            return [network(torch.cat([obs, action], -1))[:, 0] for network in networks]

        def descend(adam, loss):
            adam.zero_grad()
            loss.backward()
            adam.step()

        alpha = self.log_alpha.exp().item()
        with torch.no_grad():
            next_action, next_log_prob = self.sample(batch.next_obs, next_noise)
            soft = torch.min(*q(self.targets, batch.next_obs, next_action)) - alpha * next_log_prob
            y = batch.reward + batch.discount * soft
        q1, q2 = q(self.critics, batch.obs, batch.action)
        critic_loss = (nn.functional.mse_loss(q1, y) + nn.functional.mse_loss(q2, y)) / 2
        descend(self.critic_adam, critic_loss)

        action, log_prob = self.sample(batch.obs, noise)
        actor_loss = (alpha * log_prob - torch.min(*q(self.critics, batch.obs, action))).mean()
        descend(self.actor_adam, actor_loss)
        target_entropy = -action.shape[-1]
        descend(self.alpha_adam, -(self.log_alpha * (log_prob.detach() + target_entropy)).mean())

        for target, online in zip(
            self.targets.parameters(), self.critics.parameters(), strict=True
        ):
            target.data = 0.9 * target.data + 0.1 * online.data
        return critic_loss, actor_loss


def test_updates_match_the_textbook_from_the_same_weights_batch_and_noise():
    compared = []

    def compare(_, model):
        textbook = TextbookSAC(model)
        # Adam's first step shows only the gradients' signs; later ones show their sizes.
        for _ in range(3):
            batch = Transitions(
                obs=torch.randn(16, 1),
                action=torch.rand(16, 2) * 2 - 1,
                reward=torch.randn(16),
                discount=0.9 * (torch.rand(16) > 0.3),
                next_obs=torch.randn(16, 1),
                weight=torch.ones(16),
            )
            noises = list(torch.randn(2, 16, 2))
            with patch("torch.randn_like", side_effect=noises):
                metrics = model.update(batch)
            losses = textbook.update(batch, *noises)
            pairs = [
                ((metrics["loss/critic"], metrics["loss/actor"]), losses),
                (model.actor.state_dict(), textbook.actor.state_dict()),
                (model.alpha(), textbook.log_alpha.exp()),
            ]
            for i in range(2):
                pairs += [
                    (unstacked(model.critics, i).state_dict(), textbook.critics[i].state_dict()),
                    (
                        unstacked(model.target_critics, i).state_dict(),
                        textbook.targets[i].state_dict(),
                    ),
                ]
            for ours, theirs in pairs:
                torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
            compared.append(batch)

    settings = {"actor_lr": 0.01, "critic_lr": 0.02, "tau": 0.1, "initial_alpha": 0.4}
    model = tiny(env=Bullseye, hidden_sizes=[8, 8], total_steps=1, **settings)
    fit(model, callbacks=[LambdaCallback(on_train_start=compare)])
    assert len(compared) == 3


def test_the_two_critics_start_apart_and_their_targets_start_as_copies():
    model, obs, action = tiny(), torch.randn(5, 2), torch.rand(5, 1)
    first, second = model.critics(obs, action)
    assert not torch.allclose(first, second)
    assert torch.equal(model.target_critics(obs, action), torch.stack([first, second]))
