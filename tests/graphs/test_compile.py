"""Each update is traced into one graph with fixed shapes and no host reads, and does the same."""

import random
import re

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback

from lit_rl import DDPG, MADDPG, PPO, SAC, TD3, TRPO, BootstrappedDQN
from lit_rl.algorithms.sac.temperature import FixedTemperature
from lit_rl.graphs import inductor
from lit_rl.graphs.c.compiler import find_compiler
from lit_rl.graphs.c.formulas import FORMULAS
from lit_rl.graphs.fx import fx_graph, outside_autograd
from lit_rl.support.messages import UserError
from tests.families import FAMILIES, PENDULUM, name_of
from tests.graphs.same_run import assert_same_run
from tests.support import assert_resumes_exactly, fit, seeded
from tests.tiny_runs import run_folders

SMALL_IQN = {"num_quantiles": 4, "num_cosines": 4, "head_size": 4}
SHAPED = {"activation": "silu", "layer_norm": True}
SCHEDULED = {
    "optimizer": {"class_path": "Adam", "init_args": {"weight_decay": 0.01}},
    "lr_scheduler": {"class_path": "ExponentialLR", "init_args": {"gamma": 0.9}},
    "lr_decay": False,
    "max_grad_norm": 0.1,
}


FAST = {"categorical": True, "unit_weights": True, "policy_delay": 2, "noise_correlation": 0.9}
needs_compiler = pytest.mark.skipif(not find_compiler(), reason="needs a C compiler")


@pytest.mark.slow
@needs_compiler
@pytest.mark.parametrize(
    "algorithm, variant, count",
    [
        (SAC, {"ere": True, "iqn": SMALL_IQN, "d2rl": True, "actor_lr": 0.01}, 1),
        (SAC, {**FAST, **SHAPED, "actor_lr": 0.01}, 2),
        (DDPG, {"cea": {"every": 10, "num_samples": 4}, "actor_lr": 0.01}, 1),
        (TD3, {**SHAPED, **SCHEDULED, "critic_hidden_sizes": [5, 7], "actor_lr": 0.01}, 2),
        (BootstrappedDQN, {"double_q": True, "prioritized": True, "lr": 0.01}, 1),
        (BootstrappedDQN, {"ebu": True, "lr": 0.01}, 1),
        (BootstrappedDQN, {"recurrent": {"size": 3, "sequence_length": 2}, "lr": 0.01}, 1),
        (MADDPG, {}, 1),
        (PPO, {"lr": 0.01}, 1),
        (TRPO, {"gsde": False, "cg_iterations": 2, "cg_damping": 0.1}, 1),
    ],
)
def test_a_run_in_c_follows_the_eager_one_and_its_schedules(algorithm, variant, count, capsys):
    settings = {**FAMILIES[algorithm], **variant, "log_every": 8}
    compiled, said = fit(seeded(algorithm, **settings, compile=True)), capsys.readouterr().out
    assert said.count("Compiled ") == count and not re.search("eager|Inductor|not compiled", said)
    assert_same_run(compiled, fit(seeded(algorithm, **settings)), tolerance=1e-4)


@needs_compiler
def test_c_that_disagrees_with_torch_is_never_used(capsys, monkeypatch):
    monkeypatch.setitem(FORMULAS, "tanh_backward", "{grad_output} * (1 - {output})")
    model = fit(seeded(DDPG, **FAMILIES[DDPG], compile=True))
    assert capsys.readouterr().out.count("does not agree with torch") == 1
    assert_same_run(model, fit(seeded(DDPG, **FAMILIES[DDPG])), tolerance=1e-6)


@pytest.mark.parametrize(
    "change, falls_back", [({"lr": 0.0}, False), ({"weight_decay": 9.0}, True)], ids=["lr", "other"]
)
def test_param_groups_stay_live(change, falls_back, graphs, capsys):
    def set_groups(trainer, *_):
        for optimizer in trainer.optimizers if trainer.global_step == 30 else ():
            optimizer.param_groups[0].update(change)

    def run(compile, **settings):
        return fit(seeded(DDPG, **FAMILIES[DDPG], compile=compile), **settings)

    callbacks = [LambdaCallback(on_train_batch_end=set_groups)]
    traced = run(True, callbacks=callbacks)
    assert len(graphs) == 1 and capsys.readouterr().out.count("runs eagerly") == falls_back
    assert_same_run(traced, run(False, callbacks=callbacks))
    with pytest.raises(AssertionError):
        assert_same_run(traced, run(False))


def test_another_optimizer_runs_eagerly(graphs, capsys):
    fit(seeded(DDPG, **FAMILIES[DDPG], optimizer="SGD", compile=True))
    assert capsys.readouterr().out.count("SGD steps through Lightning") == 1 and not graphs


def test_what_c_lacks_goes_to_inductor(graphs, capsys, monkeypatch):
    def through_torch(function, inputs, state):
        graph = fx_graph(function, inputs, state, inductor.EASIER_TO_MERGE)
        assert "bfloat16" in graph.code
        return outside_autograd(state[0])(lambda *given: graph(*given, *state))

    monkeypatch.setattr(inductor, "compiled", through_torch)
    traced, eager = (
        fit(seeded(DDPG, **FAMILIES[DDPG], compile=compile), precision="bf16-mixed")
        for compile in (True, False)
    )
    said = capsys.readouterr().out
    assert "Inductor, since it uses torch.bfloat16" in said and "eager" not in said
    assert_same_run(traced, eager)


@needs_compiler
def test_a_run_in_c_resumes_exactly(capsys):
    assert_resumes_exactly(SAC, 30, **FAMILIES[SAC] | SCHEDULED, compile=True)
    assert capsys.readouterr().out.count("Compiled the update") == 3


@pytest.mark.parametrize(
    "change, count", [({}, 1), ({**PENDULUM, "gsde": True, "batch_size": 13}, 2)], ids=["", "gsde"]
)
def test_ppo_has_a_graph_for_each_size_of_minibatch(change, count, graphs):
    settings = {**FAMILIES[PPO], **change, "lr": 0.01}
    traced = fit(seeded(PPO, **settings, compile=True))
    assert len(graphs) == count
    assert_same_run(traced, fit(seeded(PPO, **settings)))


def test_recurrent_ppo_says_that_it_is_eager(graphs, capsys):
    fit(seeded(PPO, **FAMILIES[PPO], recurrent={"size": 2}, compile=True))
    assert capsys.readouterr().out.count("runs eagerly") == 1 and not graphs


EXPLORING = {
    SAC: {"noise_correlation": 0.5, "actor_lr": 0.05},
    BootstrappedDQN: {"exploration_fraction": 1.0, "final_epsilon": 0.0, "lr": 0.05},
    MADDPG: {"env_kwargs": {"N": 2, "continuous_actions": True}, "noise_scale": 2.0},
}


@pytest.mark.parametrize("algorithm", EXPLORING, ids=name_of)
def test_exploration_runs_as_a_graph_with_todays_weights_and_schedule(algorithm, graphs):
    settings = FAMILIES[algorithm] | EXPLORING[algorithm]
    traced = fit(seeded(algorithm, **settings, compile=True))
    assert graphs.acted == (48 - 12 * (algorithm is not MADDPG)) // 2  # its warm-up needs memory
    assert_same_run(traced, fit(seeded(algorithm, **settings)), tolerance=1e-4)


def move_weights(model):
    weights = list(model.actor.parameters())
    torch.nn.utils.vector_to_parameters(torch.ones(sum(map(torch.numel, weights))) / 9, weights)


@pytest.mark.parametrize(
    "change, name",
    [
        (move_weights, "weight.data"),
        (lambda model: setattr(model, "munchausen", None), "munchausen"),
        (lambda model: setattr(model, "alpha", FixedTemperature(9.0)), "alpha"),
        (lambda model: setattr(model, "eval_every", 1000), None),
    ],
)
def test_what_a_callback_replaces_takes_effect(change, name, graphs, capsys):
    def once(trainer, model, *args):
        if model.progress.steps == 30:
            change(model)

    settings = {**FAMILIES[SAC], "alpha": 0.5}
    traced, eager = (
        fit(
            seeded(SAC, **settings, compile=compile),
            callbacks=[LambdaCallback(on_train_batch_end=once)],
        )
        for compile in (True, False)
    )
    said = capsys.readouterr().out
    assert f"{name} was changed" in said if name else "eagerly" not in said
    assert_same_run(traced, eager)


class Spoilt(DDPG):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.numpy_generator, self.python_generator = np.random.default_rng(0), random.Random(0)

    def update(self, batch, actor_too):
        metrics = super().update(batch, actor_too)
        self.spoil(batch)
        return metrics


@pytest.mark.slow
@pytest.mark.parametrize(
    "spoil",
    [
        lambda model, batch: float(batch.reward.sum()),
        lambda model, batch: batch.reward.tolist(),
        lambda model, batch: batch.reward[batch.reward > 0],
        lambda model, batch: model.progress.steps,
        lambda model, batch: model.global_step,
        lambda model, batch: model.log("reward", batch.reward.mean()),
        lambda model, batch: random.random(),
        lambda model, batch: np.random.normal(),
        lambda model, batch: model.numpy_generator.normal(),
        lambda model, batch: model.python_generator.random(),
    ],
)
def test_an_update_that_a_graph_would_get_wrong_runs_eagerly(spoil, graphs, capsys, monkeypatch):
    monkeypatch.setattr(Spoilt, "spoil", spoil, raising=False)
    model = fit(seeded(Spoilt, **FAMILIES[DDPG], compile=True))
    assert capsys.readouterr().out.count("runs eagerly") == 1 and not graphs
    assert_same_run(model, fit(seeded(DDPG, **FAMILIES[DDPG])), tolerance=0)


class WithFallingTau(DDPG):
    def update(self, batch, actor_too):
        self.tau *= 0.9
        return super().update(batch, actor_too)


class WithReboundBuffer(DDPG):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.register_buffer("baseline", torch.zeros(()))

    def update(self, batch, actor_too):
        self.baseline = 0.9 * self.baseline + 0.1 * batch.reward.mean()
        return super().update(batch._replace(reward=batch.reward - self.baseline), actor_too)


@pytest.mark.parametrize(
    "algorithm, name", [(WithFallingTau, "tau"), (WithReboundBuffer, "baseline")]
)
def test_an_update_that_assigns_to_an_attribute_runs_eagerly(algorithm, name, graphs, capsys):
    traced = fit(seeded(algorithm, **FAMILIES[DDPG], compile=True))
    assert capsys.readouterr().out.count(f"it assigns to {name}") == 1 and not graphs
    assert_same_run(traced, fit(seeded(algorithm, **FAMILIES[DDPG])), tolerance=0)


def test_a_number_that_a_callback_changes_takes_effect(graphs, capsys):
    def hurry(trainer, model, *args):
        model.tau = 0.5 if model.progress.steps > 30 else model.tau

    traced, eager = (
        fit(
            seeded(DDPG, **FAMILIES[DDPG], actor_lr=0.01, compile=compile),
            callbacks=[LambdaCallback(on_train_batch_end=hurry)],
        )
        for compile in (True, False)
    )
    assert len(graphs) == 1 and capsys.readouterr().out.count("tau was changed") == 1
    assert_same_run(traced, eager)


def test_a_callback_that_watches_gradients_still_sees_every_step(capsys):
    seen = []
    watcher = LambdaCallback(on_before_optimizer_step=lambda *args: seen.append(args))
    model = fit(seeded(DDPG, **FAMILIES[DDPG], compile=True), callbacks=[watcher])
    assert len(seen) == 2 * model.progress.updates
    assert "LambdaCallback watches" in capsys.readouterr().out


def test_without_a_compiler_it_is_refused_before_a_folder_is_made(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(UserError, match=r"C compiler.*no-such-compiler"):
        fit(seeded(DDPG, **FAMILIES[DDPG], compile=True))
    assert not run_folders()
