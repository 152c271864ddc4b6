"""``categorical``, ``unit_weights``, ``policy_delay`` and ``noise_correlation``."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lit_rl import SAC, Transitions
from lit_rl.algorithms.sac.projection import project
from lit_rl.support.messages import UserError
from tests.experiments.exported import assert_export_matches
from tests.families import FAMILIES
from tests.own_envs import Counter
from tests.support import assert_resumes_exactly, fit, last_checkpoint, seeded
from tests.tiny_envs import Bullseye
from tests.tiny_runs import tiny

ALL = {"categorical": True, "unit_weights": True, "policy_delay": 2, "noise_correlation": 0.7}


def test_mass_goes_to_the_neighbouring_atoms_by_nearness():
    values = torch.tensor([[-9.0, -0.25, 1.0, 1.5, 2.0]])
    on_grid = project(values, torch.tensor([[0.1, 0.4, 0.2, 0.2, 0.1]]), limit=2)
    assert_close(on_grid, torch.tensor([[0.1, 0.1, 0.3, 0.3, 0.2]]))


def test_the_target_is_the_smaller_critics_distribution_moved_and_projected():
    model, losses = tiny(categorical={"atoms": 3, "limit": 1}, alpha=0), {}
    model.optimize = losses.__setitem__
    chances = {
        model.target_critics.network: [[0, 0.5, 0.5], [0.5, 0.5, 0]],
        model.critics: [[0.2, 0.2, 0.6]] * 2,
    }
    for critics, own in chances.items():
        critics.net.head.weight.data.zero_()
        critics.net.head.bias.data = torch.tensor(own).clamp(min=1e-12).log()[:, None]
    obs, one = torch.zeros(1, 2), torch.ones(1)
    metrics = model.update(Transitions(obs, obs[:, :1], 0.5 * one, 0.5 * one, obs, one))
    # The second's atoms, -1 and 0, move to 0 and 0.5: three quarters on 0, and a quarter on 1.
    assert losses["critic"].item() == pytest.approx(-0.75 * np.log(0.2) - 0.25 * np.log(0.6))
    assert metrics["td_error"].flatten().tolist() == pytest.approx([0.4 - 0.25] * 2, abs=1e-6)
    assert metrics["loss/actor"].item() == pytest.approx(-0.4)


@pytest.mark.parametrize("limit", [1, 50])
def test_rewards_are_scaled_so_that_the_largest_return_is_on_the_support(limit):
    model = fit(tiny(env=Counter, gamma=0.5, total_steps=20, categorical={"limit": limit}))
    returns = [1, 1.5, 1.75, 1.875, 1.9375]
    divisor = max(np.std(returns), max(returns) / limit)
    assert model.reward_scale(torch.ones(())).item() == pytest.approx(1 / divisor, rel=1e-4)


def test_hidden_units_keep_weights_of_length_one_and_still_see_the_inputs_length():
    model = fit(tiny(unit_weights=True, layer_norm=True, d2rl=True, actor_lr=0.1, critic_lr=0.1))
    for layer in model.actor.net.trunk.layers:
        assert layer.bias is None and np.allclose(layer.weight.detach().square().sum(-1), 1)
    for layer in model.critics.net.trunk.layers:
        assert layer.bias is None and np.allclose(layer.weight.detach().square().sum(-2), 1)
    trunk = tiny(unit_weights=True, layer_norm=True).actor.net.trunk
    assert not torch.allclose(trunk(torch.ones(1, 2)), trunk(5 * torch.ones(1, 2)), atol=0.01)


def test_the_actor_learns_on_every_nth_update():
    states = torch.load(last_checkpoint(fit(tiny(policy_delay=3))))["optimizer_states"]
    assert [state["state"][0]["step"] for state in states] == [16, 5]


def test_exploration_noise_is_standard_normal_and_correlated_in_time():
    model, obs = tiny(noise_correlation=0.8), np.zeros((4000, 2))
    _, first = model.predict(obs, deterministic=False)
    action, second = model.predict(obs, first, deterministic=False)
    assert (first.std(), second.std()) == pytest.approx((1, 1), abs=0.04)
    assert np.corrcoef(first.T, second.T)[0, 1] == pytest.approx(0.8, abs=0.03)
    mean, log_std = (part[0].item() for part in model.actor(torch.zeros(1, 2)))
    assert action == pytest.approx(np.tanh(mean + np.exp(log_std) * second), abs=1e-5)


def test_they_combine_with_the_extensions_and_resume_exactly():
    assert_resumes_exactly(SAC, 24, **FAMILIES[SAC], **ALL, d2rl=True, ere=True)
    with pytest.raises(UserError, match="two kinds of critic"):
        tiny(categorical=True, iqn=True)


@pytest.mark.slow
def test_they_trace_and_export(graphs, capsys):
    traced, eager = (fit(tiny(**ALL, compile=compile)) for compile in (True, False))
    assert "runs eagerly" not in capsys.readouterr().out
    assert_close(traced.state_dict(), eager.state_dict(), atol=1e-4, rtol=1e-3)
    assert_export_matches(last_checkpoint(eager))


@pytest.mark.slow
def test_together_they_learn():
    settings = {
        "hidden_sizes": [32, 32],
        "batch_size": 64,
        "learning_starts": 100,
        "total_steps": 900,
    }
    settings |= {"actor_lr": 3e-3, "critic_lr": 3e-3, "initial_alpha": 0.01, "layer_norm": True}
    model = fit(seeded(SAC, env=Bullseye, **settings, **ALL))
    assert model.progress.evaluation["eval/return"] > -0.1  # the middle of the bounds gets -1
