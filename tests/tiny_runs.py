"""A SAC run of a fraction of a second, from Python or from the command line."""

import csv
import json
import multiprocessing
import os
import sys
import threading
from pathlib import Path

import torch

import lit_rl
from lit_rl.cli import main
from tests.support import seeded
from tests.tiny_envs import DRIFT

TINY = {
    "env": DRIFT,
    "total_steps": 24,
    "learning_starts": 8,
    "hidden_sizes": [8],
    "batch_size": 4,
    "eval_every": 0,
    "eval_episodes": 1,
}


def tiny(algorithm=lit_rl.SAC, **arguments):
    return seeded(algorithm, **{**TINY, **arguments})


def fit_command(*flags, **arguments):
    config = {
        "seed_everything": 0,
        "model": {"class_path": "SAC", "init_args": {**TINY, **arguments}},
        "trainer": {"accelerator": "cpu"},
    }
    return ["fit", "--config", json.dumps(config), *map(str, flags)]


def resume(folder, *flags):
    main(["fit", "--ckpt_path", str(folder / "checkpoints" / "last.ckpt"), *map(str, flags)])


def run_folders(root="logs"):
    return sorted(Path(root).glob("*/*/version_*"))


def final_model(folder):
    return lit_rl.load(folder / "checkpoints" / "last.ckpt")


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def metric_rows(folder):
    """The rows of metrics.csv, without what depends on the clock."""
    with open(folder / "metrics.csv") as file:
        return [
            {name: value for name, value in row.items() if value and not name.startswith("time/")}
            for row in csv.DictReader(file)
        ]


def main_in_child(args, prepare):
    """Run the command line in a process of its own; return its exit status and output."""
    # A fork saves importing torch again, but autograd cannot fork once it has seen a GPU.
    forks = sys.platform == "linux" and not torch.cuda.is_available()
    context = multiprocessing.get_context("fork" if forks else "spawn")
    child = context.Process(target=_child, args=(args, prepare))
    child.start()
    child.join(120)
    child.kill()
    child.join()
    return child.exitcode, Path("output.txt").read_text()


def _child(args, prepare):
    os.setsid()  # so that it can signal its whole group, as a terminal does
    threading.excepthook = threading.__excepthook__  # pytest's would hide a thread's traceback
    with open("output.txt", "w", buffering=1) as output:
        sys.stdout = sys.stderr = output
        try:
            prepare()
            main(args)
        finally:
            sys.stdout = sys.stderr = open(os.dup(output.fileno()), "w")  # noqa: SIM115
