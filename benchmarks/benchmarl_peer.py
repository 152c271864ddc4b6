"""BenchMARL's MAPPO on a VMAS task, with its defaults and one thread.

    pip install --target FOLDER benchmarl vmas
    PYTHONPATH=FOLDER python benchmarks/benchmarl_peer.py navigation SEED STEPS

Prints the steps, the processor seconds without evaluating, and each agent's mean return.
"""

import contextlib
import io
import sys
import tempfile
import time
from typing import Any

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models.mlp import MlpConfig

EVALUATE_EVERY, EPISODES = 30_000, 100


class Printer(Callback):
    def __init__(self) -> None:
        super().__init__()
        self.seconds, self.since = 0.0, time.process_time()

    def on_train_end(self, *_: Any) -> None:
        self.seconds += (now := time.process_time()) - self.since
        self.since = now

    def on_evaluation_end(self, rollouts: list[Any]) -> None:
        returns = [one["next", "agents", "reward"].sum(0).mean() for one in rollouts]
        score, steps = float(torch.stack(returns).mean()), self.experiment.total_frames
        print(f"| {steps:,} | {self.seconds:.0f} | {score:.2f} |", file=sys.__stdout__, flush=True)
        self.since = time.process_time()


def main(task: str, seed: int, steps: int) -> None:
    torch.set_num_threads(1)
    config = ExperimentConfig.get_from_yaml()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        vars(config).update(max_n_frames=steps, save_folder=folder, loggers=[], render=False)
        vars(config).update(evaluation_interval=EVALUATE_EVERY, evaluation_episodes=EPISODES)
        Experiment(
            task=VmasTask[task.upper()].get_from_yaml(),
            algorithm_config=MappoConfig.get_from_yaml(),
            model_config=MlpConfig.get_from_yaml(),
            seed=seed,
            config=config,
            callbacks=[Printer()],
        ).run()


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
