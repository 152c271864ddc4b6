"""Short ways to run a model and compare runs."""

import csv

import torch
from lightning import Trainer, seed_everything

import lit_rl
from lit_rl.algorithms.catalog import SETTINGS_BY_NAME


def trainer(**settings):
    quiet = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}
    return Trainer(**{**quiet, **settings})


def fit(model, ckpt_path=None, **settings):
    trainer(**settings).fit(model, ckpt_path=ckpt_path)
    return model


def seeded(algorithm, seed=0, **arguments):
    seed_everything(seed, verbose=False)
    return algorithm(**{"eval_every": 0, "eval_episodes": 1, **arguments})


def last_checkpoint(model):
    return model.run_dir / "checkpoints" / "last.ckpt"


def logged(model, name):
    """A metric's values by step."""
    with open(model.run_dir / "metrics.csv") as file:
        return {int(row["step"]): float(row[name]) for row in csv.DictReader(file) if row.get(name)}


def same_weights(first, second):
    first, second = first.state_dict(), second.state_dict()
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def assert_resumes_exactly(algorithm, stop_at, **arguments):
    """A run stopped at a step and resumed by a new model ends as one that was left alone."""
    straight = fit(seeded(algorithm, **arguments))
    stopped = fit(seeded(algorithm, **arguments), max_steps=stop_at)
    assert stopped.progress.updates > 0 and not same_weights(stopped, straight)
    resumed = fit(seeded(algorithm, seed=99, **arguments), ckpt_path=last_checkpoint(stopped))
    assert resumed.run_dir == stopped.run_dir
    assert resumed.progress.updates == straight.progress.updates
    assert same_weights(resumed, straight)
    return resumed


def public_models():
    return {name: getattr(lit_rl, name) for name in SETTINGS_BY_NAME}
