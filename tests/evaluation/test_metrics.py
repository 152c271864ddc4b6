"""Evaluation's statistics, and a user's own torchmetrics."""

import pytest
from lightning import Callback
from torchmetrics import MaxMetric, SumMetric

from lit_rl import SAC
from lit_rl.evaluation.metrics import statistics_of
from tests.support import fit, last_checkpoint, logged, same_weights
from tests.tiny_runs import tiny


def test_means_and_the_deviation_keep_the_digits_of_large_returns():
    found = statistics_of({"return": [1e12 + 1, 1e12 + 7], "length": [2, 5]})
    assert found == {"return": 1e12 + 4, "length": 3.5, "return_std": 3}
    assert statistics_of({"return": [4.0]}) == {"return": 4, "return_std": 0}


class Counting(SAC):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.rows = SumMetric()

    def update(self, batch, **options):
        self.rows.update(len(batch.reward))
        self.log("rows", self.rows, on_step=False, on_epoch=True)
        return super().update(batch, **options)


def test_a_subclass_logs_its_metric_for_each_stretch_between_evaluations():
    model = fit(tiny(Counting, eval_every=12))
    rows = logged(model, "rows")
    assert list(rows) == [12, 24]
    assert sum(rows.values()) == model.progress.updates * model.batch_size
    assert same_weights(model, fit(tiny(eval_every=12)))

    stopped = fit(tiny(Counting, eval_every=12), max_steps=12)
    resumed = fit(tiny(Counting, eval_every=12), last_checkpoint(stopped))
    assert logged(resumed, "rows") == rows


class Furthest(Callback):
    def setup(self, trainer, model, stage):
        model.furthest = MaxMetric()

    def on_train_batch_end(self, trainer, model, *_):
        model.furthest.update(trainer.global_step)
        model.log("furthest", model.furthest, on_step=False, on_epoch=True)


def test_a_callback_logs_a_metric_that_it_gave_the_model():
    model = fit(tiny(eval_every=8), callbacks=[Furthest()])
    assert logged(model, "furthest") == pytest.approx({8: 8, 16: 16, 24: 24})
