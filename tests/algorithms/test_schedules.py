"""Schedules end with whichever budget ends the run, and nothing that is owed is dropped."""

import pytest
from lightning.pytorch.callbacks import LambdaCallback

from lit_rl import PPO, SAC, BootstrappedDQN
from lit_rl.storage.progress import Progress
from tests.families import FAMILIES
from tests.support import assert_resumes_exactly, fit, last_checkpoint, logged, seeded
from tests.tiny_runs import TINY, tiny

BY_EPISODES = {"total_steps": 10**6, "total_episodes": 4}  # of 7 steps each


def test_the_nearer_budget_counts():
    budgets = {"schedule_steps": 100, "schedule_episodes": 10}
    done = [Progress(steps=30, episodes=n, **budgets).fraction_done() for n in (1, 5, 20)]
    assert done == [0.3, 0.5, 1]


def test_the_rate_falls_with_the_episodes():
    rates = {}

    def note(trainer, *args):
        rates[trainer.global_step] = trainer.optimizers[0].param_groups[0]["lr"]

    model = tiny(**BY_EPISODES, lr_decay=True, critic_lr=1e-3)
    fit(model, callbacks=[LambdaCallback(on_train_batch_end=note)])
    assert [rates[step] for step in (8, 15, 28)] == pytest.approx([7.5e-4, 5e-4, 2.5e-4])


def test_epsilon_falls_with_the_episodes():
    settings = {**FAMILIES[BootstrappedDQN], **BY_EPISODES, "log_every": 2}
    model = fit(seeded(BootstrappedDQN, **settings, exploration_fraction=1, final_epsilon=0.2))
    epsilon = logged(model, "dqn/epsilon")
    assert (epsilon[16], epsilon[28]) == pytest.approx((0.6, 0.2))


@pytest.mark.parametrize("algorithm", [SAC, PPO])
def test_such_a_run_resumes_exactly(algorithm):
    assert_resumes_exactly(algorithm, 20, **{**FAMILIES[algorithm], **BY_EPISODES})


def test_more_episodes_are_learned_from_though_the_rate_had_reached_zero():
    rates = []

    def note(trainer, *args):
        rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    first = fit(tiny(**BY_EPISODES, lr_decay=True, critic_lr=1e-3))
    longer = tiny(total_steps=10**6, total_episodes=5, lr_decay=True, critic_lr=1e-3)
    fit(longer, last_checkpoint(first), callbacks=[LambdaCallback(on_train_batch_end=note)])
    assert rates == pytest.approx([2e-4] * 7)  # four episodes of five are done


def test_ere_makes_its_last_updates_when_the_run_ends_within_an_episode():
    earned = TINY["total_steps"] - TINY["learning_starts"]
    assert fit(tiny(ere=True)).progress.updates == earned
    assert fit(tiny(ere=True), max_steps=23).progress.updates == 21 - TINY["learning_starts"]
