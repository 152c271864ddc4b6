"""Timing whole training, ours and Stable-Baselines3's, over the same span of steps."""

import contextlib
import io
import logging
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import torch
from lightning import Callback, Trainer, seed_everything
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from lit_rl.envs.registry import find_spec, silenced_native_output


class Stopwatch:
    """Times from the first reading at or past ``start`` to the first at or past ``stop``."""

    def __init__(self, start: int, stop: int) -> None:
        self.limits = [start, stop]
        self.readings: list[tuple[int, float]] = []

    def read(self, steps: int) -> None:
        if len(self.readings) < 2 and steps >= self.limits[len(self.readings)]:
            self.readings.append((steps, time.perf_counter()))

    @property
    def steps_per_second(self) -> float:
        (first, began), (last, ended) = self.readings
        return (last - first) / (ended - began)


class OurReader(Callback):
    def __init__(self, watch: Stopwatch) -> None:
        self.watch = watch

    def on_train_batch_end(self, trainer: Trainer, *args: Any) -> None:
        self.watch.read(trainer.global_step)


class PeerReader(BaseCallback):
    def __init__(self, watch: Stopwatch) -> None:
        super().__init__()
        self.watch = watch

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:  # after the updates that the last rollout earned
        self.watch.read(self.model.num_timesteps)

    def _on_training_end(self) -> None:
        self.watch.read(self.model.num_timesteps)


@dataclass
class Ours:
    algorithm: Any
    arguments: dict[str, Any]
    callbacks: Callable[[], list[Callback]] = list

    def __call__(self, watch: Stopwatch, threads: int, folder: str) -> None:
        seed_everything(0, verbose=False)
        unwatched = {"eval_every": 0, "eval_episodes": 1, "eval_max_steps": 1}
        arguments = {"total_steps": watch.limits[1], **unwatched, **self.arguments}
        callbacks = [OurReader(watch), *self.callbacks()]
        trainer = Trainer(default_root_dir=folder, accelerator="cpu", callbacks=callbacks)
        trainer.fit(self.algorithm(num_threads=threads, **arguments))


@dataclass
class Peer:
    algorithm: Any
    env: str | Callable[[], Any]
    """An id, or a function that makes the vector environment."""
    arguments: dict[str, Any] = field(default_factory=dict)
    policy: str = "MlpPolicy"

    def __call__(self, watch: Stopwatch, threads: int, folder: str) -> None:
        torch.set_num_threads(threads)
        env = make_vec_env(find_spec(self.env).id) if isinstance(self.env, str) else self.env()
        model = self.algorithm(
            self.policy, env, seed=0, device="cpu", tensorboard_log=folder, **self.arguments
        )
        model.learn(watch.limits[1], callback=PeerReader(watch))
        env.close()


Learner = Callable[[Stopwatch, int, str], None]
_job: Callable[[], Any]


def _run_job() -> Any:
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with silenced_native_output(), contextlib.redirect_stdout(io.StringIO()):
        return _job()


def in_own_process(job: Callable[[], Any]) -> Any:
    """So that neither side inherits the other's threads or allocator settings."""
    global _job
    _job = job
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_run_job).result()


def steps_per_second(learner: Learner, threads: int, span: tuple[int, int]) -> float:
    def job() -> float:
        watch = Stopwatch(*span)
        with tempfile.TemporaryDirectory() as folder:
            learner(watch, threads, folder)
        return watch.steps_per_second

    return float(in_own_process(job))


@dataclass
class Comparison:
    """Learners timed in turn, again and again, since a machine's speed drifts.

    Each counts at its best thread count. The first is the baseline of the ratios.
    """

    learners: dict[str, Learner]
    span: tuple[int, int]
    threads: tuple[int, ...] = (1, 2)

    def __call__(self, repeats: int) -> None:
        speeds: dict[tuple[str, int], list[float]] = {}
        for _ in range(repeats):
            for threads in self.threads:
                for name, learner in self.learners.items():
                    speed = steps_per_second(learner, threads, self.span)
                    speeds.setdefault((name, threads), []).append(speed)
        baseline: list[float] = []
        for name in self.learners:
            medians = {
                threads: statistics.median(speeds[name, threads]) for threads in self.threads
            }
            best = max(medians, key=medians.__getitem__)
            baseline = baseline or speeds[name, best]
            ratios = [own / other for own, other in zip(speeds[name, best], baseline, strict=True)]
            print(
                f"  {name:<28}{medians[best]:>9,.1f} steps/s on {best} thread(s)  "
                f"{statistics.median(ratios):5.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
                flush=True,
            )
