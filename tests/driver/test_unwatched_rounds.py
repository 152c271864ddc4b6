"""Where nothing could tell, one batch of Lightning's holds many rounds."""

import pytest
from lightning.pytorch.callbacks import LambdaCallback

from lit_rl import DDPG, PPO, SAC
from tests.families import FAMILIES, name_of
from tests.support import fit, logged, same_weights, seeded


def counting(needs_every_round=True):
    steps = []
    callback = LambdaCallback(on_train_batch_end=lambda t, *_: steps.append(t.global_step))
    callback.needs_every_round = needs_every_round
    return callback, steps


@pytest.mark.parametrize("algorithm", [SAC, PPO], ids=name_of)
def test_the_run_is_the_same_whether_or_not_a_callback_hears_every_round(algorithm):
    settings = FAMILIES[algorithm] | {"eval_every": 24, "log_every": 6}
    (watcher, every), (reader, few) = counting(), counting(needs_every_round=False)
    watched, unwatched = (
        fit(seeded(algorithm, **settings), callbacks=[c]) for c in (watcher, reader)
    )
    assert few == [24, 48] and len(every) == (24 if algorithm is SAC else 4)
    assert same_weights(watched, unwatched)
    for name in ("loss/critic", "train/return", "eval/return"):
        assert logged(watched, name) == logged(unwatched, name)


def test_a_subclass_gets_a_batch_for_each_round():
    reader, steps = counting(needs_every_round=False)
    fit(seeded(type("Mine", (DDPG,), {}), **FAMILIES[DDPG]), callbacks=[reader])
    assert len(steps) == 24


@pytest.mark.parametrize(
    "limit, arguments, steps",
    [
        ({"max_steps": 30}, {}, 30),
        ({}, {"total_episodes": 4}, 28),
        ({"max_time": {"microseconds": 1}}, {}, 2),
    ],
)
def test_a_limit_ends_the_run_at_its_own_round(limit, arguments, steps):
    assert fit(seeded(DDPG, **FAMILIES[DDPG], **arguments), **limit).progress.steps == steps
