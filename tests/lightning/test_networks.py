"""activation, layer_norm and critic_hidden_sizes reach every network, wherever it runs."""

import pytest
import torch
from torch import nn

from lit_rl import SAC, BootstrappedDQN
from lit_rl.networks.activations import FUNCTIONS, Activation
from lit_rl.support.messages import UserError
from tests.experiments.exported import assert_export_matches
from tests.support import fit, last_checkpoint, same_weights
from tests.tiny_runs import tiny

MODULES = {"relu": nn.ReLU, "tanh": nn.Tanh, "silu": nn.SiLU, "gelu": nn.GELU, "elu": nn.ELU}
MODULES |= {"mish": nn.Mish, "leaky_relu": nn.LeakyReLU}


def shaped(algorithm, **more):
    critic = {} if algorithm.cls is BootstrappedDQN else {"critic_hidden_sizes": [5, 7]}
    return algorithm(**{"activation": "gelu", "layer_norm": True, **critic, **more})


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_hidden_layer_is_normalised_and_then_activated(name):
    net, obs = tiny(activation=name, layer_norm=True).actor.net, torch.randn(5, 8)
    (layer,) = net.trunk.layers
    obs = obs[:, : layer.in_features]
    expected = nn.Sequential(layer, nn.LayerNorm(8), MODULES[name](), net.head)(obs)
    torch.testing.assert_close(net(obs), expected)


def test_every_hidden_layer_has_them_and_workers_change_nothing(algorithm):
    model = fit(shaped(algorithm, num_envs=2))
    found = {name: one for name, one in model.named_modules() if isinstance(one, Activation)}
    assert {(one.name, one.layer_norm) for one in found.values()} == {("gelu", True)}
    widths = {True: set(), False: set()}
    for name, one in found.items():
        widths["critic" in name].add(one.weight.shape[-1])
        assert not one.weight.requires_grad or (one.weight != 1).any(), name
    assert 8 in widths[False] and not widths[False] & {5, 7}
    assert widths[True] >= (set() if algorithm.cls is BootstrappedDQN else {5, 7})
    assert same_weights(fit(shaped(algorithm, num_envs=2, num_workers=2)), model)


@pytest.mark.slow
def test_they_are_exported(algorithm):
    assert_export_matches(last_checkpoint(fit(shaped(algorithm))))


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_activation_is_exported(name):
    assert_export_matches(last_checkpoint(fit(tiny(activation=name))))


def test_an_algorithm_that_would_ignore_them_refuses():
    class Own(SAC):
        def make_activation(self, width, members=None):
            return Activation(width, members)

    with pytest.raises(UserError, match="Own does not use activation"):
        fit(tiny(Own, activation="tanh"))
