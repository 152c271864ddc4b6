import gc
import weakref

import numpy as np
import pytest
import torch

import lit_rl
from lit_rl import DDPG, MADDPG, SAC, TD3, BootstrappedDQN
from lit_rl.algorithms.sac.projection import project
from lit_rl.experience.replay.on_device import DeviceSampler
from lit_rl.support.messages import UserError
from tests.experiments.exported import assert_export_matches
from tests.families import FAMILIES, name_of
from tests.support import fit, last_checkpoint, logged, same_weights, seeded, trainer
from tests.tiny_runs import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = {"accelerator": "cuda", "devices": 1}
SMALL_IQN = {"num_quantiles": 4, "num_cosines": 4, "head_size": 4}
IMAGES = {"env": "MinAtar/Breakout-v1", "normalize_obs": False}
# Rates are high, so that an update that is skipped or frozen shows in the weights.
VARIANTS = {
    "sac": (SAC, {"actor_lr": 0.01}),
    "sac-all": (SAC, {"ere": True, "iqn": SMALL_IQN, "d2rl": True, "actor_lr": 0.01}),
    "sac-categorical": (SAC, {"categorical": True, "actor_lr": 0.01}),
    "ddpg": (DDPG, {"actor_lr": 0.01}),
    "cea": (DDPG, {"cea": {"every": 10, "num_samples": 4}, "actor_lr": 0.01}),
    "td3": (TD3, {"actor_lr": 0.01}),
    "dqn": (BootstrappedDQN, {"double_q": True, "prioritized": True, "lr": 0.01}),
    "ob2i-images": (BootstrappedDQN, {"ebu": True, "lr": 0.01, **IMAGES}),
    "maddpg": (MADDPG, {"lr": 0.01}),
    "maddpg-classic": (MADDPG, {"relational": False, "lr": 0.01}),
}


@pytest.fixture(autouse=True)
def determinism_restored():
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def replays(monkeypatch):
    """Grows by one each time that a CUDA graph runs."""
    seen, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: seen.append(replay(self)))
    return seen


def make(name, **arguments):
    algorithm, variant = VARIANTS[name]
    return seeded(algorithm, **{**FAMILIES[algorithm], **variant, "log_every": 8, **arguments})


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("name", VARIANTS)
def test_by_default_updates_and_acting_are_graphs_that_follow_eager_ones(name, precision, replays):
    eager = fit(make(name, compile=False), **GPU, precision=precision, deterministic=True)
    assert not replays
    captured = fit(make(name), **GPU, precision=precision, deterministic=True)
    acted = captured.progress.steps - captured.learning_starts * (not captured.stores_memory)
    assert len(replays) - acted // captured.num_envs == captured.progress.updates > 10
    torch.testing.assert_close(captured.state_dict(), eager.state_dict(), atol=1e-5, rtol=1e-4)
    loss = "loss/q" if isinstance(eager, BootstrappedDQN) else "loss/critic"
    assert logged(captured, loss) == pytest.approx(logged(eager, loss), rel=1e-3)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_captured_run_resumes_exactly(name):
    gpu = {**GPU, "deterministic": name == "ob2i-images" or name == "maddpg"}
    straight, stopped = fit(make(name), **gpu), fit(make(name), max_steps=30, **gpu)
    assert stopped.progress.updates > 0 and not same_weights(stopped, straight)
    assert same_weights(fit(make(name), last_checkpoint(stopped), **gpu), straight)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("algorithm", FAMILIES, ids=name_of)
def test_every_algorithm_resumes_and_validates_and_its_policy_loads_on_the_cpu(
    algorithm, precision
):
    gpu = {**GPU, "precision": precision, "deterministic": algorithm is MADDPG}
    straight, stopped = (
        fit(seeded(algorithm, **FAMILIES[algorithm]), max_steps=stop, **gpu) for stop in (-1, 24)
    )
    resumed = fit(seeded(algorithm, **FAMILIES[algorithm]), last_checkpoint(stopped), **gpu)
    assert same_weights(resumed, straight) and not same_weights(stopped, straight)
    loaded = lit_rl.load(last_checkpoint(straight))
    assert loaded.device.type == "cpu" and same_weights(loaded, straight)
    (scores,) = trainer(**gpu).validate(loaded, verbose=False)
    assert scores["eval/length"] == 7


def test_a_policy_acts_alike_on_both_devices_and_exports():
    model, obs = fit(tiny(normalize_obs=True), **GPU), np.float32([0.5, 0.1])
    np.testing.assert_allclose(model.predict(obs)[0], model.cuda().predict(obs)[0], atol=1e-5)
    assert_export_matches(last_checkpoint(model))


@pytest.mark.parametrize("first, then", [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_goes_on_on_the_other_device(first, then):
    stopped = fit(tiny(), max_steps=15, accelerator=first, devices=1)
    resumed = fit(tiny(), last_checkpoint(stopped), accelerator=then, devices=1)
    assert resumed.progress.updates == 16 and not same_weights(resumed, stopped)


@pytest.mark.parametrize("compile", [None, False])
def test_vectors_are_sampled_on_the_device_unless_compile_is_off(compile, monkeypatch):
    batches, gather = [], DeviceSampler.gather
    monkeypatch.setattr(DeviceSampler, "gather", lambda *args: batches.append(1) or gather(*args))
    fit(tiny(compile=compile), **GPU)
    assert len(batches) == (16 if compile is None else 0)


class WithHostNoise(SAC):
    def update(self, batch):
        noise = torch.randn(len(batch.reward)).to(batch.reward.device)
        return super().update(batch._replace(reward=batch.reward + noise))


def test_what_cannot_be_captured_runs_eagerly_and_says_so_once(capsys, replays):
    model = fit(tiny(WithHostNoise, compile=True), **GPU)
    assert capsys.readouterr().out.count("runs eagerly") == 1 and not replays
    assert same_weights(model, fit(tiny(WithHostNoise, compile=False), **GPU))


def test_a_subclass_or_a_hook_is_not_frozen_into_a_graph(replays):
    fit(tiny(type("Mine", (SAC,), {})), **GPU)
    model, calls = tiny(), []
    model.target_critics.network.register_forward_hook(lambda *_: calls.append(1))
    assert fit(model, **GPU).progress.updates == len(calls) and not replays


def test_graphs_end_with_their_fit_and_the_next_fit_is_not_disturbed(monkeypatch):
    made = []

    class Noted(torch.cuda.CUDAGraph):
        def capture_end(self):
            super().capture_end()
            made.append(weakref.ref(self))

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Noted)
    first = fit(make("td3"), **GPU)
    assert len(made) == 3 and not any(one() for one in made)
    gc.collect()
    assert same_weights(fit(make("td3"), **GPU), first)


def test_the_projection_is_the_cpus_and_the_same_each_time():
    values, chances = torch.randn(4096, 101) / 10, torch.rand(4096, 101).softmax(-1)
    first, *others = (project(values.cuda(), chances.cuda(), 5.0) for _ in range(10))
    assert all(torch.equal(first, other) for other in others)
    torch.testing.assert_close(first.cpu(), project(values, chances, 5.0))


def test_an_update_that_is_too_large_for_the_gpu_is_refused():
    with pytest.raises(UserError, match="this GPU has"):
        fit(tiny(iqn={"num_quantiles": 1024}, batch_size=2**16), **GPU)
