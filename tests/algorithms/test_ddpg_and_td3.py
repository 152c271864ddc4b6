import copy

import numpy as np
import pytest
import torch

from lit_rl import DDPG, TD3
from lit_rl.experience.replay.transitions import Transitions
from tests.algorithms.linear_system import TINY, steers_to_the_origin
from tests.support import assert_resumes_exactly, fit, seeded


@pytest.mark.parametrize("algorithm", [DDPG, TD3])
def test_it_learns_to_steer(algorithm):
    rates = {"actor_lr": 3e-3, "critic_lr": 1e-2, "gamma": 0.5, "tau": 0.1}
    sizes = {"hidden_sizes": [16], "batch_size": 32, "learning_starts": 150, "total_steps": 500}
    assert steers_to_the_origin(fit(seeded(algorithm, **{**TINY, **rates, **sizes})))


@pytest.mark.parametrize("algorithm", [DDPG, TD3])
def test_a_resume_is_exact(algorithm):
    assert_resumes_exactly(algorithm, 33, **TINY, total_steps=50, prioritized=True, n_step=2)


@pytest.mark.parametrize("algorithm", [DDPG, TD3])
def test_two_updates_match_the_textbook(algorithm):
    noise = {"target_noise_std": 2.0, "target_noise_clip": 0.9} if algorithm is TD3 else {}
    model = seeded(algorithm, **TINY, **noise, tau=0.25)
    for parameter in [*model.target_actor.parameters(), *model.target_critics.parameters()]:
        parameter.add_(0.3 * torch.randn_like(parameter))
    actor, critics, target_actor, target_critics = copy.deepcopy(
        (model.actor, model.critics, model.target_actor.network, model.target_critics.network)
    )
    obs, action, next_obs = torch.rand(3, 16, 1) * 2 - 1
    reward, discount, weight = torch.rand(3, 16)

    def descend(network, loss):
        gradients = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
        for parameter, gradient in zip(network.parameters(), gradients, strict=True):
            parameter.data -= 0.1 * gradient

    model.optimize = lambda name, loss: descend(
        model.actor if name == "actor" else model.critics, loss
    )
    for update in range(2):
        torch.manual_seed(update)
        model.update(
            Transitions(obs, action, reward, discount, next_obs, weight), **model.update_options()
        )
        model.progress.updates += 1

        torch.manual_seed(update)
        next_action = target_actor(next_obs)
        if algorithm is TD3:
            next_action = (next_action + (2 * torch.randn(16, 1)).clamp(-0.9, 0.9)).clamp(-1, 1)
        target = reward + discount * target_critics(next_obs, next_action).min(0).values
        descend(critics, (weight * (critics(obs, action) - target) ** 2).mean())
        if algorithm is DDPG or update == 1:
            descend(actor, -critics(obs, actor(obs))[0].mean())
            for slow, fast in ((target_actor, actor), (target_critics, critics)):
                for old, new in zip(slow.parameters(), fast.parameters(), strict=True):
                    old.data = 0.75 * old.data + 0.25 * new.data

    ours = (model.actor, model.critics, model.target_actor, model.target_critics)
    for own, textbook in zip(ours, (actor, critics, target_actor, target_critics), strict=True):
        for first, second in zip(own.parameters(), textbook.parameters(), strict=True):
            assert torch.allclose(first, second, atol=1e-6)


def test_exploration_has_the_stated_noise_and_stays_in_bounds():
    obs = np.zeros((4000, 1), np.float32)
    quiet, loud = (seeded(DDPG, **TINY, noise_std=std) for std in (0.05, 10))
    assert quiet.predict(obs)[0].std() < 1e-6
    assert quiet.predict(obs, deterministic=False)[0].std() == pytest.approx(0.05, rel=0.05)
    assert loud.act(torch.zeros(100, 1), explore=True).abs().max() == 1


def test_the_critic_has_two_layers_unless_told_otherwise():
    def widths(**sizes):
        critics = seeded(DDPG, env=TINY["env"], **sizes).critics
        return [layer.out_size for layer in critics.net.trunk.layers]

    assert widths() == [128, 128]
    assert widths(hidden_sizes=[40, 30]) == [40, 30]
    assert widths(critic_hidden_sizes=[7]) == [7]
