"""Torch's module hooks fire in every network, and reparametrised layers learn."""

import copy
from collections import Counter

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch import nn
from torch.nn.modules.module import register_module_forward_hook
from torch.nn.utils import parametrizations, prune

from lit_rl import DDPG, MADDPG, PPO, SAC, TD3, TRPO, BootstrappedDQN, Target
from lit_rl.networks.encoder import Encoder, Piece
from lit_rl.networks.mlp import MLP
from lit_rl.support.messages import UserError
from tests.families import FAMILIES, name_of
from tests.support import fit, last_checkpoint, same_weights, seeded

pytestmark = pytest.mark.filterwarnings("ignore:.*(backward hook|weight_norm. is deprecated)")

LSTM = {"size": 3, "sequence_length": 4}
VARIANTS = {
    **{name_of(algorithm): (algorithm, {}) for algorithm in FAMILIES},
    "iqn": (SAC, {"iqn": {"num_quantiles": 2, "num_cosines": 2, "head_size": 2}}),
    "categorical": (SAC, {"categorical": {"atoms": 3}}),
    "cea": (DDPG, {"cea": {"every": 10, "num_samples": 4, "reward": "learned"}}),
    "recurrent PPO": (PPO, {"recurrent": LSTM}),
    "recurrent DQN": (BootstrappedDQN, {"recurrent": LSTM}),
    "images": (BootstrappedDQN, {"env": "MinAtar/Breakout-v1", "normalize_obs": False}),
}
REPARAMETRISATIONS = {
    "spectral_norm": nn.utils.spectral_norm,
    "prune": lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    "parametrized spectral_norm": parametrizations.spectral_norm,
    "weight_norm": nn.utils.weight_norm,
    "parametrized weight_norm": parametrizations.weight_norm,
}


def make(name, **more):
    algorithm, variant = VARIANTS[name]
    return seeded(algorithm, **FAMILIES[algorithm] | {"total_steps": 24} | variant | more)


def trained_modules(model):
    """Those that hold a weight which learns, and that can be called."""
    return {
        name: module
        for name, module in model.named_modules()
        if name and name != "alpha" and not isinstance(module, nn.ModuleList)
        if any(weight.requires_grad for weight in module.parameters())
    }


@pytest.mark.parametrize("name", VARIANTS)
def test_every_trained_module_calls_its_hooks_as_it_learns(name):
    model, seen = make(name), {"before": set(), "after": set(), "backward": set()}
    # The first has no forward, and that of the others only acts.
    uncalled = {"transition_model", "team", "team.squads.0", "team.squads.1"}
    modules = {key: one for key, one in trained_modules(model).items() if key not in uncalled}
    for key, module in modules.items():

        def note(kind, key=key):
            return lambda *_: seen[kind].add(key) if torch.is_grad_enabled() else None

        module.register_forward_pre_hook(note("before"))
        module.register_forward_hook(note("after"))
        if not list(module.children()):
            module.register_full_backward_hook(lambda *_, key=key: seen["backward"].add(key))
    fit(model)
    assert seen["before"] == seen["after"] == set(modules)
    assert seen["backward"] == {key for key, one in modules.items() if not list(one.children())}


@pytest.mark.parametrize("name", ["SAC", "recurrent DQN", "PPO", "TRPO"])
def test_a_hook_sees_every_step_that_the_policy_takes(name):
    on_policy = name in ("PPO", "TRPO")
    model, rows = make(name, **{} if on_policy else {"learning_starts": 0}), []
    network = model.q if isinstance(model, BootstrappedDQN) else model.actor

    def count(module, inputs, outputs):
        if torch.is_inference_mode_enabled():
            rows.append(len(inputs[0]))

    network.register_forward_hook(count)
    fit(model, limit_val_batches=0)
    assert sum(rows) == 24


def test_a_hook_on_the_critic_leaves_acting_recorded_and_the_weights_alone(capsys):
    watched = make("PPO")
    watched.critic.register_forward_hook(lambda *_: None)
    assert same_weights(fit(watched), fit(make("PPO")))
    assert "main process" not in capsys.readouterr().out


def test_a_global_hook_sees_the_inner_layers_and_the_targets():
    model, calls = make("TD3"), Counter()
    with register_module_forward_hook(lambda module, *_: calls.update([module])):
        fit(model)
    assert calls[model.target_critics.network.net.trunk.layers[0]] == model.progress.updates == 6
    # For its own updates, the actor's, and one count of dormant units.
    assert calls[model.critics.net.trunk.layers[0]] == 6 + 3 + 1


def test_what_a_hook_returns_is_used_and_what_it_keeps_is_not_overwritten():
    net, kept, inputs = MLP(2, [16], 1), [], torch.randn(5, 2)
    layer = net.trunk.layers[0]
    expected = net.head((-layer(inputs)).relu())
    layer.register_forward_hook(lambda module, given, output: -output)
    layer.register_forward_hook(lambda module, given, output: kept.append(output))
    torch.testing.assert_close(net(inputs), expected)
    assert (kept[0] < 0).any()


def test_a_hook_on_a_weights_grad_is_called():
    model, grads = make("DDPG"), []
    model.actor.net.head.bias.register_post_accumulate_grad_hook(lambda p: grads.append(p.grad))
    assert fit(model).progress.updates == len(grads) == 6


def reparametrised(algorithm, kind, **more):
    """A model whose trained networks each have it on their first layer, and those layers."""
    model = make(name_of(algorithm), **{"total_steps": 48} | more)
    layers = {k: one for k, one in trained_modules(model).items() if k.endswith("layers.0")}
    for layer in layers.values():
        REPARAMETRISATIONS[kind](layer)
    return model, layers


@pytest.mark.parametrize(
    "algorithm, kind",
    [
        *((TD3, kind) for kind in REPARAMETRISATIONS),
        *((one, "spectral_norm") for one in (SAC, PPO, TRPO, BootstrappedDQN, MADDPG)),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_reparametrised_layer_learns_and_resumes_exactly(algorithm, kind):
    straight, layers = reparametrised(algorithm, kind)
    trained = {
        f"{path}.{name}": (weight, weight.detach().clone())
        for path, layer in layers.items()
        for name, weight in layer.named_parameters()
    }
    fit(straight)
    assert [name for name, (now, before) in trained.items() if torch.equal(now, before)] == []
    stopped = fit(reparametrised(algorithm, kind)[0], max_steps=24)
    resumed = fit(reparametrised(algorithm, kind, seed=1)[0], last_checkpoint(stopped))
    assert same_weights(resumed, straight)


@pytest.mark.parametrize("kind", REPARAMETRISATIONS)
def test_a_target_becomes_the_same_function_as_its_reparametrised_network(kind):
    online, inputs = MLP(3, [8], 2), torch.randn(5, 3)
    target, head = Target(online), online.head.weight.detach().clone()
    REPARAMETRISATIONS[kind](online.trunk.layers[0])
    online(inputs)  # a weight that a hook works out is now part of a graph
    online.head.weight.data.add_(1)
    target.follow(0.5)
    torch.testing.assert_close(target.network.head.weight, head + 0.5)
    for weight in online.parameters():
        weight.data.mul_(3)
    target.follow()
    torch.testing.assert_close(target.eval()(inputs), online.eval()(inputs))
    assert not any(weight.requires_grad for weight in target.parameters())


def test_a_copy_of_a_target_follows_the_copy_of_its_network():
    online = nn.Linear(2, 2)
    online, target = copy.deepcopy((online, Target(online)))
    prune.l1_unstructured(online, "weight", 0.5)
    assert "network.weight_mask" in target.state_dict()


def at_step_20(change):
    def once(trainer, model, *_):
        if model.progress.steps == 20:
            change(model.critics.net.head)

    return [LambdaCallback(on_train_batch_end=once)]


def test_pruning_in_mid_run_reaches_the_target():
    model = fit(make("DDPG"), callbacks=at_step_20(REPARAMETRISATIONS["prune"]))
    assert (model.target_critics.network.net.head.weight == 0).sum() == 4


def test_new_weights_in_mid_run_are_refused_since_no_optimizer_holds_them():
    with pytest.raises(UserError, match=r"critics.net.head.weight_g.* would never be trained"):
        fit(make("DDPG"), callbacks=at_step_20(nn.utils.weight_norm))


@pytest.mark.parametrize("kind", ["spectral_norm", "parametrized spectral_norm"])
def test_an_encoders_spectral_norm_follows_its_weight(kind):
    class Normed(nn.Sequential):
        def __init__(self):
            super().__init__(REPARAMETRISATIONS[kind](nn.Linear(2, 2, bias=False)), nn.Dropout())

    encoder = Encoder(Normed, {}, Piece("vector", slice(None), (2,)), {})
    next(encoder.parameters()).data.copy_(torch.tensor([[4.0, 0.0], [0.0, 1.0]]))
    for _ in range(10):
        outputs = encoder(torch.eye(2))
    torch.testing.assert_close(outputs, torch.tensor([[1.0, 0.0], [0.0, 0.25]]))
