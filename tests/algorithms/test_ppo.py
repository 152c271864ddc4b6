import math

import pytest
import torch

from lit_rl import PPO
from lit_rl.algorithms.on_policy import Samples
from tests.on_policy_envs import Aim, small
from tests.support import fit, logged, same_weights


def descend(ratios, **arguments):
    """One step at a standard normal policy and a value of zero, with advantages -1, 0 and 1."""
    model, losses = small(PPO, env=Aim, **arguments), []
    model.optimize = lambda name, loss: losses.append(loss)
    zeros = torch.zeros(3, 1)
    old_log_prob = -0.5 * math.log(2 * math.pi) - torch.tensor(ratios).log()
    advantage, target = torch.tensor([3.0, 5.0, 7.0]), torch.tensor([1.0, 2.0, 2.0])
    metrics = model.descend(Samples(zeros, zeros, old_log_prob, advantage, target))
    return model, losses[0], {name: value.item() for name, value in metrics.items()}


def test_the_loss_is_the_papers():
    _, loss, metrics = descend([0.5, 1.0, 2.0], clip_range=0.1, value_coef=2, entropy_coef=0.5)
    entropy = 0.5 * math.log(2 * math.pi * math.e)
    expected = {
        "loss/actor": (0.9 - 1.1) / 3,
        "loss/critic": 3,
        "ppo/entropy": entropy,
        "ppo/kl": 0.5 / 3,
        "ppo/clip_fraction": 2 / 3,
    }
    assert metrics == pytest.approx(expected, abs=1e-6)
    assert loss.item() == pytest.approx(-0.2 / 3 + 2 * 3 - 0.5 * entropy)


@pytest.mark.parametrize("compile", [False, True])
def test_the_entropy_bonus_falls_over_the_run(compile, graphs):
    arguments = {"env": Aim, "entropy_coef": 0.5, "compile": compile, "total_steps": 256}
    arguments |= {"batch_size": 32, "epochs": 2, "lr": 1e-2}
    kept, lost = (fit(small(PPO, **arguments, entropy_decay=share)) for share in (0, 0.75))
    assert (kept.entropy_left, lost.entropy_left) == (1, 0.25) and bool(graphs) == compile
    assert lost.actor.log_std < kept.actor.log_std - 1e-3


@pytest.mark.parametrize(("ratios", "slope"), [([0.5, 1.0, 2.0], 0), ([2.0, 1.0, 0.5], -0.5)])
def test_clipping_removes_the_gain_from_going_too_far_but_never_a_loss(ratios, slope):
    model, loss, _ = descend(ratios)
    assert torch.autograd.grad(loss, model.actor.log_std)[0].item() == pytest.approx(slope)


def test_the_first_step_of_a_rollout_starts_from_the_policy_that_acted():
    model = fit(small(PPO, epochs=1, minibatch_size=48, normalize_obs=True, lr=0.1))
    assert max(logged(model, "ppo/kl").values()) < 1e-6


def test_lr_is_the_size_of_adams_first_step_unless_clipping_leaves_nothing():
    def step(**arguments):
        model = fit(small(PPO, total_steps=48, minibatch_size=48, epochs=1, lr=0.03, **arguments))
        return model.critic[-1].head.bias.abs().item()

    assert step(max_grad_norm=None) == pytest.approx(0.03, rel=1e-3)
    assert step(max_grad_norm=1e-8) < 1e-4


def test_lr_decay_reaches_the_optimizer():
    assert not same_weights(fit(small(PPO, lr_decay=True)), fit(small(PPO)))
