import multiprocessing

import psutil
import pytest
from lightning.pytorch.callbacks import LambdaCallback

from lit_rl.envs.batch.hosts import WorkerError
from lit_rl.support.messages import UserError
from tests.support import fit, same_weights
from tests.tiny_envs import FAULTY, Drift
from tests.tiny_runs import metric_rows, tiny


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    assert not multiprocessing.active_children()


def test_workers_are_processes_and_change_neither_weights_nor_metrics():
    counts = []
    count = LambdaCallback(
        on_train_start=lambda *_: counts.append(len(psutil.Process().children()))
    )
    settings = {"env": lambda: Drift(), "max_episode_steps": 5, "num_envs": 3}
    alone, shared = (fit(tiny(**settings, num_workers=n), callbacks=[count]) for n in (0, 2))
    assert counts[1] - counts[0] == 2
    assert same_weights(alone, shared)
    assert metric_rows(alone.run_dir) == metric_rows(shared.run_dir)


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("die", WorkerError, r"worker \d died \(exit status 3\)"),
        ("raise", WorkerError, r"(?s)tiny_envs.py.*ZeroDivisionError: the simulator broke"),
        ("reward", UserError, r"At step 1[78]: .* infinite reward"),
    ],
)
def test_a_failure_in_a_worker_stops_the_run_and_says_what_happened(fault, error, message):
    faulty = {"env": FAULTY, "env_kwargs": {"fault": fault, "at": 9}}
    with pytest.raises(error, match=message):
        fit(tiny(**faulty, num_envs=2, num_workers=2))
