"""An update that cannot fit in memory is refused before the run starts, and no other is."""

import re
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from lightning.pytorch.callbacks import LambdaCallback

from lit_rl import DDPG, MADDPG, PPO, SAC, TRPO, BootstrappedDQN
from lit_rl.algorithms import rehearsal
from lit_rl.optim.footprint import Footprint
from lit_rl.support import machine
from lit_rl.support.messages import UserError
from tests.families import FAMILIES, name_of
from tests.support import fit, same_weights, seeded
from tests.tiny_envs import AnySpaces
from tests.tiny_runs import run_folders, tiny

IMAGES = partial(AnySpaces, spaces.Box(0, 255, (3, 30, 30), np.uint8))
LONG = {"recurrent": {"sequence_length": 16_384, "size": 2048}}
CANDIDATES = {"num_samples": 5000, "num_actions": 1000}
PAIRS = {"env_kwargs": {"N": 12}, "relational": {"encoder_size": 512}, "batch_size": 1024}
TOO_LARGE = {
    "quantiles": (SAC, {"iqn": {"num_quantiles": 1024}, "batch_size": 4096}, "iqn.num_quantiles"),
    "atoms": (SAC, {"categorical": {"atoms": 1024}, "batch_size": 10**5}, "categorical.atoms"),
    "images": (SAC, {"env": IMAGES, "normalize_obs": False, "batch_size": 10**5}, "images smaller"),
    "heads": (BootstrappedDQN, {"num_heads": 1024, "batch_size": 10**5}, "num_heads (1,024)"),
    "lookback": (BootstrappedDQN, LONG, "recurrent.sequence_length (16,384)"),
    "agents": (MADDPG, PAIRS, "fewer agents"),
    "candidates": (DDPG, {"cea": CANDIDATES, "total_steps": 10**4}, "cea.num_actions (1,000)"),
    "sequences": (PPO, {**LONG, "batch_size": 16_384}, "recurrent.sequence_length"),
    "critic": (PPO, {"critic_hidden_sizes": [16_384], "batch_size": 10**5}, "critic_hidden_sizes"),
    "fisher": (TRPO, {"hidden_sizes": [1000], "batch_size": 10**5}, "batch_size (100,000)"),
}


@pytest.fixture(autouse=True)
def two_free_gigabytes(monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda: 2 * 10**9)
    monkeypatch.setattr(machine, "memory_in_use", lambda: 0)


def never_train(*_):
    raise AssertionError("It was not refused.")


@pytest.mark.parametrize("algorithm, sizes, named", TOO_LARGE.values(), ids=TOO_LARGE)
def test_it_is_refused_with_both_figures_and_what_to_lower(algorithm, sizes, named):
    model = seeded(algorithm, **FAMILIES[algorithm] | sizes)
    message = (
        rf"needs [\d,.]+ GB, but this machine has 2.0 GB of memory. Lower .*{re.escape(named)}"
    )
    with pytest.raises(UserError, match=message):
        fit(model, callbacks=[LambdaCallback(on_train_start=never_train)])
    assert not run_folders()


def test_many_layers_that_each_fit_are_refused_before_any_is_made():
    with pytest.raises(UserError, match=r"needs 2.3 GB.*Lower hidden_sizes"):
        tiny(hidden_sizes=[4000] * 10)


def test_the_footprint_counts_each_storage_once_and_while_it_lives():
    with Footprint() as footprint:
        first = torch.empty(1000, device="meta")
        view = (first + 1).add_(1).view(10, 100)
        del first
        assert footprint.now == 4000
        view.double()
    assert (footprint.peak, footprint.now) == (12_000, 4000)


@pytest.fixture
def rehearsed(monkeypatch):
    """Has every run rehearsed, and lists the peaks."""
    peaks, measure = [], rehearsal.peak_bytes
    monkeypatch.setattr(rehearsal, "_generous_estimate", lambda *_: 10**12)
    monkeypatch.setattr(
        rehearsal, "peak_bytes", lambda *given: peaks.append(measure(*given)) or peaks[-1]
    )
    return peaks


WIDE = {"hidden_sizes": [64, 64], "batch_size": 200}
ONCE = {**WIDE, "total_steps": 14}
WHOLE = {**WIDE, "total_steps": 200, "minibatch_size": 200, "epochs": 1}
LSTM = {"recurrent": {"sequence_length": 20}}


@pytest.mark.parametrize(
    "algorithm, sizes",
    [
        (SAC, {**ONCE, "iqn": True}),
        (MADDPG, ONCE),
        (BootstrappedDQN, {**ONCE, **LSTM}),
        (PPO, {**WHOLE, **LSTM}),
        (TRPO, {**WHOLE, "adapt": False}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_rehearsal_comes_close_to_the_real_update(algorithm, sizes, rehearsed):
    model, real = seeded(algorithm, **FAMILIES[algorithm] | sizes), Footprint()
    counting = LambdaCallback(
        on_train_batch_start=lambda *_: real.__enter__(),
        on_train_batch_end=lambda *_: real.__exit__(None, None, None),
    )
    assert fit(model, callbacks=[counting]).progress.updates == 1
    assert 0.7 < max(rehearsed) / real.peak < 1.05


@pytest.mark.parametrize("algorithm", [SAC, PPO], ids=name_of)
def test_a_rehearsal_changes_nothing_and_calls_no_hook(algorithm, request):
    def run():
        model, devices = seeded(algorithm, **FAMILIES[algorithm]), set()
        model.actor.register_forward_pre_hook(lambda _, given: devices.add(given[0].device.type))
        return fit(model), devices

    plain, _ = run()
    peaks = request.getfixturevalue("rehearsed")
    model, devices = run()
    assert peaks[0] > 0 and devices == {"cpu"} and same_weights(model, plain)


@pytest.mark.parametrize("allocate", [torch.empty, np.empty], ids=["torch", "numpy"])
def test_an_allocation_that_fails_in_mid_run_ends_in_a_plain_message(allocate):
    greedy = LambdaCallback(on_train_batch_end=lambda *_: allocate(2**58))
    with pytest.raises(UserError, match=r"out of memory, on a machine with 2.0 GB. Lower batch"):
        fit(tiny(), callbacks=[greedy])
