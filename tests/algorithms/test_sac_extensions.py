import itertools
import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from lit_rl import SAC
from lit_rl.algorithms.sac.munchausen import munchausen_term
from lit_rl.algorithms.sac.quantile_loss import quantile_huber_loss
from lit_rl.algorithms.sac.settings import Munchausen
from lit_rl.experience.replay.transitions import Transitions
from tests.algorithms.linear_system import TINY, Drift, steers_to_the_origin
from tests.support import assert_resumes_exactly, fit, last_checkpoint, logged, same_weights, seeded

ALL = {
    "n_step": 3,
    "prioritized": True,
    "ere": {"min_window": 10, "eta": 0.99},
    "munchausen": True,
    "iqn": {"num_quantiles": 8, "head_size": 16},
    "d2rl": True,
}


@pytest.mark.slow
def test_all_64_combinations_train_and_no_two_alike():
    outcomes = set()
    for switches in itertools.product([False, True], repeat=len(ALL)):
        chosen = dict(itertools.compress(ALL.items(), switches))
        model = seeded(SAC, **TINY, **chosen, total_steps=400, num_envs=2, updates_per_step=0.25)
        before = model.actor.net.head.weight.clone()
        fit(model, logger=False, enable_checkpointing=False, max_steps=40)
        after = model.actor.net.head.weight
        assert model.progress.updates == 5 and after.isfinite().all()
        assert not torch.equal(before, after)
        weights = torch.nn.utils.parameters_to_vector(model.parameters())
        outcomes.add(weights.detach().numpy().tobytes())
    assert len(outcomes) == 64


def test_with_every_extension_it_learns_to_steer():
    rates = {"actor_lr": 1e-2, "critic_lr": 1e-2, "alpha": 0.02, "gamma": 0.5, "tau": 0.1}
    sizes = {"hidden_sizes": [16], "batch_size": 32, "learning_starts": 100, "total_steps": 400}
    model = fit(seeded(SAC, **{**TINY, **ALL, **rates, **sizes, "n_step": 2}))
    assert steers_to_the_origin(model)
    assert model.run_dir.parent.name == "SAC-2step-prioritized-ere-munchausen-iqn-d2rl"


def test_with_every_extension_a_resume_is_exact_after_the_ring_has_wrapped():
    assert_resumes_exactly(SAC, 66, **TINY, **ALL, total_steps=100, num_envs=2, buffer_size=36)


@pytest.mark.parametrize(
    "name, settings",
    [
        ("prioritized", [{"alpha": 1}, {"beta": 0}, {"epsilon": 1}]),
        ("ere", [{"eta": 0.9}, {"horizon": 5}, {"min_window": 20}, {"max_wait": 3}]),
        ("munchausen", [{"scale": 0.1}, {"temperature": 1}, {"clip": 1e-3}]),
        ("iqn", [{"num_quantiles": 3}, {"num_cosines": 3}, {"head_size": 3}, {"kappa": 0.01}]),
        ("d2rl", [{"depth": 2}]),
    ],
)
def test_each_setting_of_an_extension_has_an_effect(name, settings):
    standard = ALL[name] if isinstance(ALL[name], dict) else {}
    first, *others = (
        fit(seeded(SAC, **TINY, **{name: {**standard, **changed}}), logger=False, max_steps=30)
        for changed in [{}, *settings]
    )
    assert not any(same_weights(first, other) for other in others)


def test_the_quantile_loss_weighs_the_two_sides_by_the_level():
    # For Z = 0 at tau 0.25: u = 0.5 gives 0.25 * 0.125, and u = -3 gives 0.75 * 2.5.
    # For Z = 1 at tau 0.75: u = -0.5 gives 0.25 * 0.125, and u = -4 gives 0.25 * 3.5.
    quantiles, targets = torch.tensor([[[0.0], [1.0]]]), torch.tensor([[0.5], [-3.0]])
    loss = quantile_huber_loss(quantiles, torch.tensor([0.25, 0.75]), targets, kappa=1.0)
    assert loss.item() == pytest.approx((0.03125 + 1.875 + 0.03125 + 0.875) / 4)


class Lottery(Drift):
    """One step, with a reward that is uniform on (0, 4)."""

    def step(self, action):
        return self.state, self.np_random.uniform(0, 4), True, False, {}


def test_quantile_critics_learn_the_distribution_of_the_return():
    iqn = {**ALL["iqn"], "kappa": 0.01, "num_cosines": 8}
    settings = {"env": Lottery, "batch_size": 64, "learning_starts": 400, "total_steps": 650}
    model = fit(seeded(SAC, **{**TINY, **settings}, iqn=iqn, critic_lr=1e-2))
    inputs = torch.linspace(-1, 1, 9)[:, None]
    quantiles = model.critics.quantiles(inputs, inputs, torch.tensor([0.15, 0.5, 0.85])).mean(-1)
    assert quantiles.detach().numpy() == pytest.approx(np.array([[0.6, 2, 3.4]] * 2), abs=0.35)


def target_of(model, batch):
    """The target that one update hands to the critics."""
    seen, loss = [], model.critics.loss
    model.critics.loss = lambda obs, action, target: (
        seen.append(target) or loss(obs, action, target)
    )
    model.optimize = lambda name, loss: None
    torch.manual_seed(1)
    return seen, model.update(batch)


def some_batch(dimensions=2):
    obs, next_obs = torch.randn(2, 3, dimensions, generator=torch.Generator().manual_seed(0))
    action = torch.tensor([[0.3, -0.5], [0.999, 0.9], [1.0, -1.0]])
    reward, discount = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([0.9, 0.729, 0.0])
    return Transitions(obs, action, reward, discount, next_obs, torch.ones(3))


def test_the_quantile_target_takes_the_smaller_critic_at_each_level_and_the_batchs_discount():
    model = seeded(SAC, **TINY, env_kwargs={"dimensions": 2}, iqn=ALL["iqn"], alpha=0.5)
    batch = some_batch()
    torch.manual_seed(1)
    action, log_prob = model.actor.sample(batch.next_obs)
    first, second = model.target_critics(batch.next_obs, action)
    expected = batch.reward + batch.discount * (torch.minimum(first, second) - 0.5 * log_prob)
    (target,), metrics = target_of(model, batch)
    assert target.shape == (8, 3) and torch.allclose(target, expected)
    assert metrics["td_error"].shape == (2, 3)


def test_munchausen_adds_the_clipped_squashed_log_density_of_the_stored_action():
    plain, model = (
        seeded(SAC, **TINY, env_kwargs={"dimensions": 2}, munchausen=on) for on in (False, True)
    )
    batch = some_batch()
    mean, log_std = model.actor(batch.obs[:2])
    policy = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    expected = 0.9 * (0.03 * policy.log_prob(batch.action[:2]).sum(-1)).clamp(-1, 0)
    added = target_of(model, batch)[0][0] - target_of(plain, batch)[0][0]
    assert expected.min() < 0 and torch.allclose(added[:2], expected, atol=1e-5)
    assert -0.9 - 1e-6 <= added[2] <= 0  # an action on the bound stays finite


def test_the_munchausen_term_is_clipped_on_both_sides():
    term = munchausen_term(torch.tensor([5.0, -10.0, -math.inf]), Munchausen())
    assert term.tolist() == pytest.approx([0, -0.27, -0.9])


def test_d2rl_has_four_layers_that_each_see_the_input():
    model = seeded(SAC, **{**TINY, "hidden_sizes": [8, 8]}, d2rl=True)
    assert [layer.in_features for layer in model.actor.net.trunk.layers] == [1, 9, 9, 9]
    assert [layer.weight.shape[1] for layer in model.critics.net.trunk.layers] == [2, 10, 10, 10]
    model.actor.net.trunk.layers[2].weight.data.zero_()
    assert model.actor(torch.ones(1, 1))[0] != model.actor(-torch.ones(1, 1))[0]


def test_ere_makes_the_owed_updates_when_the_episode_ends():
    model = fit(seeded(SAC, **TINY, ere=True, total_steps=45, log_every=5))
    assert model.progress.updates == 25 and list(logged(model, "loss/critic")) == [30, 40, 45]


def test_priorities_can_be_switched_on_at_a_resume():
    first = fit(seeded(SAC, **TINY, total_steps=30))
    resumed = seeded(SAC, **TINY, total_steps=40, prioritized=True)
    fit(resumed, ckpt_path=last_checkpoint(first))
    assert resumed.progress.updates == 20
    assert not same_weights(resumed, fit(seeded(SAC, **TINY, total_steps=40)))


def test_an_extension_refuses_a_misspelt_setting():
    with pytest.raises(ValueError, match=r"ere has no argument 'etta'. Did you mean eta"):
        SAC(env=lambda: gym.make("Pendulum-v1"), ere={"etta": 0.9})
