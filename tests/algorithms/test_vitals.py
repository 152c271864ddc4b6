"""Dormant units are counted, and a policy that has gone blind is reported."""

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch import nn

from lit_rl import DDPG, PPO, SAC, BootstrappedDQN
from lit_rl.algorithms import off_policy, on_policy
from lit_rl.algorithms.vitals import Vitals
from lit_rl.networks.activations import Activation
from lit_rl.networks.dormancy import dormant_share, hidden_layers_of
from tests.families import FAMILIES, name_of
from tests.support import fit, logged, same_weights, seeded

SHARE = "network/dormant_share"
WARNING = "no longer depends on the observation"
# Of four units: one varies, one is never active, one is saturated under tanh, one barely moves.
INPUTS = torch.tensor([[0.0, -20, 20, 0.5], [1.0, -30, 30, 0.501]])


@pytest.fixture(autouse=True)
def checked_often(monkeypatch):
    monkeypatch.setattr(off_policy, "UPDATES_BETWEEN_CHECKS", 3)
    monkeypatch.setattr(on_policy, "STEPS_BETWEEN_CHECKS", 1)


@pytest.mark.parametrize(
    "module, inputs, share",
    [
        (Activation(4), INPUTS, 2 / 4),
        (Activation(4, name="tanh"), INPUTS, 3 / 4),
        (Activation(4, members=2), torch.stack([INPUTS, -INPUTS]), (2 + 3) / 8),
        (Activation(4), INPUTS.view(2, 4, 1, 1).repeat(1, 1, 3, 3), 2 / 4),
        (nn.ReLU(), INPUTS.view(2, 4, 1, 1).repeat(1, 1, 3, 3), 2 / 4),
        (nn.ReLU(), -INPUTS.abs(), 1),
    ],
)
def test_the_share_is_of_the_units_that_do_not_vary(module, inputs, share):
    with hidden_layers_of(module) as layers:
        module(inputs.clone())
    assert dormant_share(layers) == share and not module._forward_hooks


@pytest.mark.parametrize("algorithm", FAMILIES, ids=name_of)
def test_every_algorithm_logs_it_without_changing_the_weights(algorithm, monkeypatch, capsys):
    watched = fit(seeded(algorithm, **FAMILIES[algorithm]))
    assert 0 <= logged(watched, SHARE)[48] < 0.7 and WARNING not in capsys.readouterr().out
    monkeypatch.setattr(Vitals, "check", lambda self, obs: {})
    assert same_weights(watched, fit(seeded(algorithm, **FAMILIES[algorithm])))


def spoilt(algorithm, bias_of, value, **settings):
    def spoil(trainer, model):
        bias_of(model).data.fill_(value)

    model = seeded(algorithm, **{**FAMILIES[algorithm], **settings})
    return fit(model, callbacks=[LambdaCallback(on_train_start=spoil)])


@pytest.mark.parametrize(
    "algorithm, bias_of, value, cause",
    [
        (BootstrappedDQN, lambda m: m.q.trained.heads.trunk.layers[0].bias, -99, "has died"),
        (PPO, lambda model: model.actor.net.trunk.layers[0].bias, 99, "has died"),
        (DDPG, lambda model: model.actor.net.head.bias, 99, "all the same"),
    ],
)
def test_a_blind_policy_is_reported_once(algorithm, bias_of, value, cause, capsys):
    spoilt(algorithm, bias_of, value)
    said = capsys.readouterr().out
    assert said.count(WARNING) == said.count(cause) == said.count("layer_norm") == 1


def test_dead_critics_count_but_are_not_the_policys_fault(capsys):
    model = spoilt(SAC, lambda model: model.critics.net.trunk.layers[0].bias, -99, batch_size=64)
    assert logged(model, SHARE)[48] == pytest.approx(16 / 24, abs=0.1)
    assert WARNING not in capsys.readouterr().out
