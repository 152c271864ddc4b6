"""What a run leaves on disk."""

from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lit_rl.storage.folder import RunFolder
from tests.support import fit, logged
from tests.tiny_runs import summary, tiny


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    settings = {"env": "Pendulum-v1", "max_episode_steps": 5, "eval_every": 10, "log_every": 5}
    return fit(tiny(**settings), default_root_dir=tmp_path_factory.mktemp("root"))


def test_the_folder_is_named_after_the_environment_and_the_algorithm(model):
    assert model.run_dir.parts[-3:] == ("Pendulum-v1", "SAC", "version_0")
    names = {path.name.partition(".tfevents")[0] for path in model.run_dir.glob("[!.]*")}
    assert names == {"config.yaml", "events.out", "metrics.csv", "summary.json", "checkpoints"}


@pytest.mark.parametrize(
    "name",
    [
        *("train/return", "train/return_avg100", "train/length", "time/steps_per_second"),
        *("eval/return", "eval/return_std", "eval/length", "loss/critic", "loss/actor"),
    ],
)
def test_tensorboard_and_the_csv_hold_the_same_metrics(model, name):
    events = EventAccumulator(str(model.run_dir)).Reload().Scalars(name)
    assert {event.step: event.value for event in events} == pytest.approx(logged(model, name))


def test_the_loggers_experiment_takes_any_summary_even_after_the_run():
    model = fit(tiny())
    writer = model.logger.experiment
    writer.add_histogram("mine/weights", torch.arange(5.0), 7)
    writer.add_scalars("mine/pair", {"a": 2.0}, 7)
    writer.close()
    (event,) = EventAccumulator(str(model.run_dir)).Reload().Histograms("mine/weights")
    assert (event.step, event.histogram_value.sum) == (7, 10)
    (event,) = EventAccumulator(str(model.run_dir / "mine_pair_a")).Reload().Scalars("mine/pair")
    assert (event.step, event.value) == (7, 2)


def test_the_running_average_is_over_all_recent_episodes(model):
    returns = list(logged(model, "train/return").values())
    assert len(returns) == 4
    assert logged(model, "train/return_avg100")[20] == pytest.approx(sum(returns) / 4)


def test_the_summary_agrees_with_the_metrics(model):
    found, scores = summary(model.run_dir), logged(model, "eval/return")
    assert [found[key] for key in ("steps", "updates", "episodes", "finished")] == [24, 16, 4, True]
    assert found["eval_return"] == pytest.approx(scores[24])
    assert found["best_eval_return"] == pytest.approx(max(scores.values()))
    assert torch.__version__.startswith(found["versions"]["torch"]) and found["seconds"] > 0


def test_the_best_checkpoint_leaves_out_what_only_a_resume_needs(model):
    best = torch.load(model.run_dir / "checkpoints" / "best.ckpt")
    assert "optimizer_states" not in best and "run" not in best["lit_rl"]


@pytest.mark.parametrize("name", ["à b", "ALE/Pong-v5", "../..", "..", "/", "", "é" * 300])
def test_any_name_gives_a_new_folder_inside_the_root(name):
    root = Path("my lögs").absolute()
    first, second = (RunFolder.create(root, name, name).path.resolve() for _ in range(2))
    assert first.parents[2] == root.resolve()
    assert (first.name, second.name) == ("version_0", "version_1")
