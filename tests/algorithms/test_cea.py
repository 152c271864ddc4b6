import errno
import math
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Callback

import lit_rl
from lit_rl import DDPG, TransitionModel
from lit_rl.algorithms.cea.counterfactuals import (
    box_points,
    kernel_entropy,
    most_different_actions,
    nearest,
)
from lit_rl.algorithms.cea.imagination import imagine, is_held_out
from lit_rl.algorithms.cea.sampler import AugmentedSampler
from lit_rl.algorithms.cea.settings import CEA
from lit_rl.algorithms.cea.transition_vae import TransitionVAE
from lit_rl.cli import main
from lit_rl.envs.examples import navigation
from lit_rl.experience.replay.priorities import Proportional, Uniform
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.experience.replay.transitions import TimeStep
from lit_rl.experience.saved_replay import SavedReplay
from lit_rl.settings.extensions import Prioritized
from lit_rl.settings.presets import read_preset
from tests.algorithms.linear_system import TINY
from tests.support import assert_resumes_exactly, fit, last_checkpoint, logged, same_weights, seeded

SMALL = {"every": 10, "num_samples": 5, "action_steps": 2, "model_hidden_size": 8, "model_every": 1}


def grid_entropy(actions, cells):
    """By the definition, on a regular grid."""
    axis = (np.arange(cells) + 0.5) / cells * 2 - 1
    grid = np.stack(np.meshgrid(*[axis] * actions.shape[1]), -1).reshape(-1, actions.shape[1])
    density = np.exp(-((grid[:, None] - actions) ** 2).sum(-1) / 0.4).sum(1)
    volume = (2 / cells) ** actions.shape[1]
    density /= density.sum() * volume
    return -(density * np.log(density)).sum() * volume


@pytest.mark.parametrize("dimensions, cells", [(1, 200), (2, 40), (4, 8)])
def test_the_chosen_actions_have_more_entropy_than_random_ones(dimensions, cells):
    taken = torch.rand(12, dimensions) * 2 - 1
    chosen = most_different_actions(taken, 3, variance=0.2, steps=20, lr=0.08)
    assert chosen.shape == (12, 3, dimensions) and chosen.abs().max() <= 1
    sets = torch.cat([taken[:, None], chosen], 1)
    exact = [grid_entropy(actions.numpy(), cells) for actions in sets]
    assert kernel_entropy(sets, box_points(dimensions), 0.2).tolist() == pytest.approx(
        exact, abs=0.06
    )
    for real, entropy in zip(taken, exact, strict=True):
        others = [torch.cat([real[None], torch.rand(3, dimensions) * 2 - 1]) for _ in range(8)]
        at_random = np.mean([grid_entropy(actions.numpy(), cells) for actions in others])
        assert at_random < entropy <= dimensions * math.log(2)


def test_the_nearest_row_is_found_across_pieces():
    rows = torch.tensor([[0.0, 0], [5, 5], [1, 1], [9, 9], [4, 0]])
    distance, index = nearest(torch.tensor([[4.0, 3], [0, 0.25], [4, 1]]), rows.split(2))
    assert index.tolist() == [1, 0, 4] and distance.tolist() == pytest.approx([5**0.5, 0.25, 1])


def test_the_models_loss_sums_reconstruction_and_kl_over_dimensions():
    model = TransitionVAE(obs_size=3, action_size=1, hidden_size=4)
    for head, bias in (
        (model.encoder.head, [2.0] * 3 + [0.0] * 3),
        (model.decoder.head, [1.0] * 3),
    ):
        head.weight.data.zero_()
        head.bias.data = torch.tensor(bias)
    # In each dimension, (1 - 4)^2 = 9 and KL(N(2, 1) || N(0, 1)) = 2.
    assert model.loss(torch.zeros(5, 1), torch.full((5, 3), 4.0)).item() == pytest.approx(3 * 11)


def test_with_discrete_actions_all_the_others_are_imagined_and_lead_where_they_would():
    _, arguments = read_preset("bootstrapped_dqn/grid-cea")
    arguments |= {"total_steps": 1000, "learning_starts": 400, "eval_every": 0, "compile": False}
    arguments |= {"hidden_sizes": [4], "batch_size": 4, "updates_per_step": 0.5}
    arguments["final_epsilon"] = 1  # so poor a policy would mostly push against a wall
    model = fit(seeded(lit_rl.BootstrappedDQN, **arguments))
    replay = SavedReplay(model.run_dir).load(None)
    settings, position = CEA(keep_ratio=1), np.abs(replay.obs.at(np.arange(999))).max(1).argmin()
    imagined = imagine(replay, np.array([position]), model.transition_model, settings)
    assert sorted([*imagined["action"], replay.action[position]]) == [*range(6)]
    moved = (imagined["next_obs"] - imagined["obs"]) / navigation.STRIDE
    assert moved == pytest.approx(navigation.MOVES[imagined["action"]], abs=0.4)


@pytest.fixture
def earlier_run():
    return fit(
        seeded(DDPG, **{**TINY, "learning_starts": 400}, total_steps=400, num_envs=2)
    ).run_dir


def test_a_pretrained_models_samples_follow_the_action_and_ddpg_uses_it_frozen(
    earlier_run, tmp_path
):
    runs = f"--model.runs=[{earlier_run}]"
    main(["fit", "--model=TransitionModel", runs, "--model.epochs=8", "--model.lr=2e-2",
          "--model.batch_size=16", "--model.hidden_size=8", "--seed_everything=0"])  # fmt: skip
    (path,) = tmp_path.glob("logs/*/TransitionModel/version_0/checkpoints/best.ckpt")
    pretrained = lit_rl.load(path)
    assert logged(pretrained, "cea/held_out_error")[8] < 0.05
    for action in (-0.8, 0.0, 0.5):
        changes = pretrained.network.sample(torch.full((200, 1), action))
        assert (changes - 0.2 * action).abs().mean() < 0.03

    cea = {**SMALL, "model_path": str(path)}
    model = fit(seeded(DDPG, **TINY, cea=cea, total_steps=40))
    assert same_weights(model.transition_model, pretrained.network)
    assert logged(model, "cea/generated_share")[40] > 0.1
    with pytest.raises(ValueError, match=r"cea.model_hidden_size must be 8"):
        fit(seeded(DDPG, **TINY, cea={**cea, "model_hidden_size": 9}))
    with pytest.raises(ValueError, match="was trained on"):
        fit(seeded(DDPG, **TINY, cea=cea, env_kwargs={"dimensions": 2}))
    path.unlink()
    longer = fit(seeded(DDPG, **TINY, cea=cea, total_steps=45), ckpt_path=last_checkpoint(model))
    assert longer.progress.steps == 45


def test_pretraining_resumes_exactly(earlier_run):
    def pretrain(epochs, ckpt_path=None):
        torch.manual_seed(0)
        return fit(TransitionModel(runs=[str(earlier_run)], epochs=epochs), ckpt_path)

    half = pretrain(2)
    resumed = pretrain(4, last_checkpoint(half))
    assert same_weights(resumed, pretrain(4)) and not same_weights(resumed, half)
    assert list(logged(resumed, "cea/held_out_error")) == [1, 2, 3, 4]


def test_a_full_disk_stops_pretraining_plainly_and_it_resumes(earlier_run, monkeypatch):
    def full_at_the_second_save(source, target, replace=os.replace):
        if Path(target).name == "last.ckpt" and Path(target).exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    stopped, resumed = (TransitionModel(runs=[str(earlier_run)], epochs=3) for _ in range(2))
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="make room"):
        patch.setattr(os, "replace", full_at_the_second_save)
        fit(stopped)
    fit(resumed, last_checkpoint(stopped))
    assert list(logged(resumed, "cea/held_out_error")) == [1, 2, 3]


def test_pretraining_refuses_a_checkpoint_without_a_replay(earlier_run):
    with pytest.raises(ValueError, match="has no replay"):
        TransitionModel(runs=[str(earlier_run / "checkpoints" / "best.ckpt")])


def test_the_model_learns_during_the_run_by_default():
    cea = {**SMALL, "model_lr": 2e-2, "every": 1000, "model_batch_size": 32}
    model = fit(
        seeded(DDPG, **{**TINY, "learning_starts": 100}, cea=cea, total_steps=360, log_every=50)
    )
    first, last = logged(model, "cea/held_out_error").values()
    assert first > 0.5 and last < 0.1


def line_replay(size=60):
    """Transition i goes from i to i + 0.25 with reward 100 + i; every fifth terminates."""
    replay = Replay(Layout((1,), np.float32, (1,), np.float32), 1000)
    for i in range(size):
        obs, ended = np.array([[i]], np.float32), np.array([i % 5 == 4])
        action = np.array([[i / 100]], np.float32)
        replay.add(TimeStep(obs, action, np.array([100 + i]), ended, np.array([True]), obs + 0.25))
    return replay


class KnownModel(TransitionVAE):
    def __init__(self):
        super().__init__(1, 1, 2)

    def sample(self, action, obs):
        return 3 * action


def test_the_closest_candidates_are_kept_with_their_neighbours_reward_and_termination():
    replay, positions = line_replay(), np.arange(10, 30)
    every = imagine(replay, positions, KnownModel(), CEA(keep_ratio=1))
    kept = imagine(replay, positions, KnownModel(), CEA())
    assert (len(every["obs"]), len(kept["obs"])) == (60, 12)
    assert every["next_obs"] == pytest.approx(every["obs"] + 3 * every["action"])
    neighbour = np.round(every["next_obs"][:, 0] - 0.25)
    assert np.array_equal(every["reward"], 100 + neighbour)
    assert np.array_equal(every["terminated"], neighbour % 5 == 4)

    def gaps(generated):
        return np.sort(np.abs((generated["next_obs"][:, 0] + 0.25) % 1 - 0.5))

    assert gaps(kept) == pytest.approx(gaps(every)[:12], abs=0.02)


def augmented(make_priorities, n_step=1, **settings):
    sampler = AugmentedSampler(
        line_replay(),
        np.random.default_rng(0),
        settings=CEA(num_samples=20, keep_ratio=0.5, action_steps=1, **settings),
        model=KnownModel(),
        buffer_size=1000,
        make_priorities=make_priorities,
        batch_size=6000,
        gamma=0.5,
        n_step=n_step,
    )
    sampler.augment()
    return sampler


def is_generated(batch):
    return ~torch.isclose(batch.action[:, 0], batch.obs[:, 0] / 100)


def test_generated_transitions_are_drawn_by_their_number_and_stay_one_step():
    (batch,) = augmented(lambda size: Uniform(), n_step=3).batches(1)
    generated = is_generated(batch)
    assert generated.float().mean() == pytest.approx(30 / 90, abs=0.02)
    assert set(batch.discount[generated].tolist()) == {0, 0.5}
    assert torch.allclose(batch.next_obs[generated], (batch.obs + 3 * batch.action)[generated])


def test_generated_transitions_are_drawn_and_weighted_by_their_priority():
    sampler = augmented(lambda size: Proportional(Prioritized(alpha=1, beta=1), size, lambda: 0))
    for batch in sampler.batches(2):
        sampler.report(torch.where(is_generated(batch), 4.0, 1.0))
    assert is_generated(batch).float().mean() == pytest.approx(120 / 180, abs=0.02)
    assert torch.allclose(batch.weight, torch.where(is_generated(batch), 0.25, 1.0))


def test_no_generated_transition_is_ever_treated_as_real():
    sampler = augmented(lambda size: Uniform())
    sampler.augment()
    sampler.augment()
    untouched = line_replay().export(0, 60)
    assert sampler.replay.count == 60
    assert all(np.array_equal(v, untouched[k]) for k, v in sampler.replay.export(0, 60).items())
    # Each real state was expanded once, and no imagined one, which is never a whole number.
    assert sorted(sampler.expanded) == list(range(60)) and (sampler.generated["obs"] % 1 == 0).all()
    neighbour = np.round(sampler.generated["next_obs"][:, 0] - 0.25).clip(0, 59)
    assert np.array_equal(sampler.generated["reward"], 100 + neighbour)
    action, change, *_ = sampler.model_batch()
    assert (change == 0.25).all() and not is_held_out((100 * action).round().numpy()).any()
    assert (100 * sampler.held_out_batch()[0]).round().flatten().tolist() == [10, 21, 32, 43, 54]


def test_augmentation_keeps_its_period_and_ends_when_the_replay_is_full():
    class Sizes(Callback):
        def __init__(self):
            self.seen = {}

        def on_train_batch_end(self, trainer, model, *args):
            self.seen.setdefault(
                model.run_driver.run.experience.source.num_generated, trainer.global_step
            )

    fit(
        seeded(DDPG, **TINY, cea=SMALL, total_steps=80, buffer_size=58),
        callbacks=[sizes := Sizes()],
    )
    assert sizes.seen == {0: 1, 3: 30, 6: 40, 9: 50}


@pytest.mark.parametrize("prioritized", [False, True])
def test_a_resume_is_exact(prioritized):
    assert_resumes_exactly(
        DDPG, 45, **TINY, cea=SMALL, total_steps=65, prioritized=prioritized, n_step=2
    )
