"""Each argument that all algorithms share does what it says."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback

import lit_rl
from lit_rl.support import machine
from lit_rl.support.messages import UserError
from tests.support import fit, last_checkpoint, logged, same_weights
from tests.tiny_envs import EPISODE_LENGTH, OneStep
from tests.tiny_runs import run_folders, summary, tiny


def watched(look, **arguments):
    """What ``look(model)`` sees after each round."""
    seen = []
    watcher = LambdaCallback(on_train_batch_end=lambda _, model, *rest: seen.append(look(model)))
    fit(tiny(**arguments), callbacks=[watcher])
    return seen


def batches_of(model):
    batches = []
    with patch.object(model, "update", lambda batch: batches.append(batch) or {}):
        fit(model)
    return batches


def test_env_kwargs_and_wrappers_reach_training_and_evaluation_innermost_first():
    clip = "gymnasium.wrappers.ClipReward"
    wrappers = [
        {"class_path": clip, "init_args": {"max_reward": 0.25}},
        {"class_path": clip, "init_args": {"min_reward": 0.5}},
        "gymnasium.wrappers.FlattenObservation",
    ]
    endless = {"env": OneStep, "env_kwargs": {"terminated": False}}
    model = fit(tiny(**endless, env_wrappers=wrappers, max_episode_steps=6))
    assert logged(model, "train/return") == logged(model, "eval/return") == {24: 3.0}


@pytest.mark.parametrize("limit", [3, 12])
def test_max_episode_steps_replaces_the_environments_own_limit(limit):
    model = fit(tiny(max_episode_steps=limit))
    assert logged(model, "train/length") == logged(model, "eval/length") == {24: limit}


def test_normalize_obs_standardises_what_the_networks_learn_from_and_act_on():
    model = tiny(normalize_obs=True, batch_size=2000)
    obs = batches_of(model)[-1].obs
    np.testing.assert_allclose([obs.mean(0), obs.std(0)], [[0, 0], [1, 1]], atol=0.1)
    loaded = lit_rl.load(last_checkpoint(model))
    assert loaded.normalizer.count == 24
    at_mean = loaded.predict(model.normalizer.mean.numpy())[0]
    np.testing.assert_allclose(at_mean, model.act(torch.zeros(1, 2), False).detach()[0])


def test_gamma_batch_size_and_hidden_sizes_reach_the_update():
    model = tiny(gamma=0.25, batch_size=5, hidden_sizes=[3, 7])
    assert batches_of(model)[0].discount.tolist() == [0.25] * 5
    assert [len(p) for p in model.actor.parameters() if p.dim() == 2] == [3, 7, 2]


def test_the_replay_holds_only_the_newest_buffer_size_transitions():
    last = batches_of(tiny(buffer_size=9, max_episode_steps=99, batch_size=200))[-1]
    assert set((10 * last.obs[:, 1]).round().tolist()) == set(range(15, 24))


def test_before_learning_starts_actions_are_uniform_and_nothing_is_learned():
    model = tiny(total_steps=201, learning_starts=200, train_freq=67, batch_size=2000)
    with torch.no_grad():
        model.actor.net.head.bias.copy_(torch.tensor([5.0, -5.0]))  # it would always push right
    (batch,) = batches_of(model)
    np.testing.assert_allclose(np.percentile(batch.action, [25, 50, 75]), [-0.5, 0, 0.5], atol=0.2)


@pytest.mark.parametrize(("num_envs", "ratio"), [(1, 2), (4, 2), (1, 0.25), (3, 0.25)])
def test_updates_per_step_holds_whatever_the_number_of_environments(num_envs, ratio):
    assert fit(tiny(num_envs=num_envs, updates_per_step=ratio)).progress.updates == 16 * ratio


def test_train_freq_sets_the_steps_between_rounds_of_updates():
    rounds = watched(lambda m: (m.progress.steps, m.progress.updates), train_freq=3, num_envs=2)
    assert rounds == [(6, 0), (12, 4), (18, 10), (24, 16)]


def test_budgets_that_are_no_multiple_of_a_round_overshoot_by_less_than_one():
    model = fit(tiny(num_envs=3, total_steps=25, eval_every=10))
    assert list(logged(model, "eval/return")) == [0, 12, 21, 27]


def test_total_episodes_ends_the_run_with_an_evaluation():
    model = fit(tiny(total_episodes=2))
    assert list(logged(model, "eval/return")) == [2 * EPISODE_LENGTH]
    assert summary(model.run_dir)["finished"]


@pytest.mark.parametrize(("decay", "halfway"), [(False, 1), (True, 0.5), (0.5, 0.75)])
def test_lr_decay_lowers_every_learning_rate_linearly(decay, halfway):
    rates = watched(
        lambda m: [a.param_groups[0]["lr"] for a in m.run_driver.optimizers.adams.values()],
        lr_decay=decay,
    )
    np.testing.assert_allclose([rates[0], rates[12]], [[3e-4] * 2, [3e-4 * halfway] * 2])


def test_num_threads_holds_for_the_run_only():
    assert watched(lambda _: torch.get_num_threads(), num_threads=2, total_steps=1) == [2]
    assert torch.get_num_threads() == 1


def test_watching_a_run_does_not_change_its_weights():
    watching = {"eval_every": 5, "eval_episodes": 2, "checkpoint_every": 3, "snapshot_every": 10}
    model = fit(tiny(**watching, log_every=4, log_info_keys=["time"], normalize_obs=True))
    assert same_weights(model, fit(tiny(normalize_obs=True)))
    assert list(logged(model, "eval/return")) == [0, 5, 10, 15, 20, 24]
    assert list(logged(model, "time/steps_per_second")) == [4, 5, 8, 10, 12, 15, 16, 20, 24]
    for name in ("eval/time", "train/time"):
        assert set(logged(model, name).values()) == {EPISODE_LENGTH}
    snapshots = sorted(model.run_dir.glob("checkpoints/step_*.ckpt"))
    assert [lit_rl.load(path).progress.steps for path in snapshots] == [10, 20]


def test_eval_episodes_sets_how_many_are_averaged():
    one, three = (fit(tiny(total_steps=1, eval_episodes=n)) for n in (1, 3))
    assert logged(one, "eval/return_std")[1] == 0 < logged(three, "eval/return_std")[1]


def test_last_is_saved_at_each_evaluation_and_every_checkpoint_every_steps():
    def saved_step(model):
        return lit_rl.load(last_checkpoint(model)).progress.steps

    assert sorted(set(watched(saved_step, eval_every=10, checkpoint_every=8))) == [0, 8, 10, 16, 20]


def test_monitor_picks_the_best_checkpoint():
    picked = []
    for monitor in ("eval/return", "train/return"):
        model = fit(tiny(monitor=monitor, eval_every=7, total_steps=35, actor_lr=0.03))
        scores = logged(model, monitor)
        picked.append(lit_rl.load(model.run_dir / "checkpoints/best.ckpt").progress.steps)
        assert picked[-1] == max(scores, key=scores.get)
    assert picked[0] != picked[1]


def test_a_buffer_larger_than_memory_is_cut_to_the_budget_or_refused_with_both_figures():
    with pytest.raises(
        UserError, match=rf"needs [\d,.]+ GB.* {machine.total_memory() / 1e9:,.1f} GB"
    ):
        fit(tiny(buffer_size=1e13, total_steps=1e13))
    assert not run_folders()
    assert watched(lambda m: m.run_driver.run.experience.replay.capacity, buffer_size=1e13)[0] < 30


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("gamma", 1.5, "from 0 to 1, not 1.5"),
        ("gamma", float("nan"), "from 0 to 1"),
        ("batch_size", 0, "at least 1"),
        ("total_steps", 2.5, "whole number"),
        ("total_steps", True, "whole number"),
        ("learning_starts", 2e6, r"0 to buffer_size \(1,000,000\)"),
        ("num_workers", 2, r"0 to num_envs \(1\)"),
        ("hidden_sizes", 64, r"\[64, 64\]"),
        ("updates_per_step", 0, "above 0"),
        ("lr_decay", 2, "from 0 to 1"),
        ("lr_decay", "linear", "from 0 to 1"),
        ("tau", 0, "above 0 and at most 1"),
        ("alpha", -1, "at least 0"),
        ("render", "gfi", "Did you mean gif"),
        ("monitor", "eval/retrun", "Did you mean eval/return"),
        ("gama", 0.9, "Did you mean gamma"),
        ("env_kwargs", {"push": object()}, "cannot store"),
        ("env_kwargs", "push=1", "mapping"),
    ],
)
def test_a_bad_value_is_refused_by_name_with_what_would_do(name, value, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        tiny(**{name: value})
