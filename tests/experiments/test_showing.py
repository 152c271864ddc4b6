"""``plot``, ``watch``, and a notebook in a real kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from PIL import Image

import lit_rl
from lit_rl.support.messages import UserError
from tests.support import fit, logged
from tests.tiny_envs import EPISODE_LENGTH
from tests.tiny_runs import final_model, run_folders, tiny

NOTEBOOK = Path(__file__).parents[2] / "docs" / "notebooks" / "first-policy.ipynb"
INTERRUPTED = """
import os, signal
from lightning.pytorch.callbacks import LambdaCallback

def interrupt(trainer, model, *_):
    if model.progress.steps == 10:
        os.kill(os.getpid(), signal.SIGINT)

stopped = lit_rl.SAC(env="Pendulum-v1", eval_every=0)
Trainer(devices=1, callbacks=[LambdaCallback(on_train_batch_end=interrupt)]).fit(stopped)
print("returned at", stopped.progress.steps)
"""


def test_plot_draws_the_scores_and_random_play():
    model = fit(tiny(eval_every=8))
    lines = [list(line.get_ydata()) for line in lit_rl.plot(model).axes[0].lines]
    scores, random = logged(model, "eval/return"), logged(model, "eval/random_return")[24]
    assert any(line[-1] == pytest.approx(scores[24]) for line in lines if line)
    assert pytest.approx([random, random]) in lines


def test_plot_refuses_an_untrained_model_and_runs_of_two_tasks():
    with pytest.raises(UserError, match="have been trained"):
        lit_rl.plot(tiny())
    with pytest.raises(UserError, match="one task"):
        lit_rl.plot(fit(tiny()), fit(tiny(env="Pendulum-v1")))


def test_watch_records_one_episode_and_leaves_the_model_as_it_was():
    model = fit(tiny(eval_episodes=3))
    first, second = lit_rl.watch(model), lit_rl.watch(model.run_dir.parent)
    assert first.path != second.path and first.score == second.score
    with Image.open(first) as video:
        assert video.n_frames == EPISODE_LENGTH
    assert (model.render, model.eval_episodes) == (None, 3)


@pytest.mark.slow
def test_the_notebook_shows_a_curve_and_a_video_and_an_interrupt_returns_quietly():
    notebook = nbformat.read(NOTEBOOK, 4)
    _, train, _, plot, _, watch = notebook.cells
    train.source = train.source.replace("20_000", "4_100, eval_episodes=1")
    notebook.cells.append(interrupted := nbformat.v4.new_code_cell(INTERRUPTED))
    NotebookClient(notebook, timeout=180).execute()
    assert "image/png" in plot.outputs[-1].data
    assert "data:image/gif" in watch.outputs[-1].data["text/html"]
    said = "".join(output.get("text", "") for output in interrupted.outputs)
    assert "returned at 10\n" in said and "Trainer(" in said and "--ckpt_path" not in said
    assert sorted(final_model(folder).progress.steps for folder in run_folders()) == [10, 4104]
