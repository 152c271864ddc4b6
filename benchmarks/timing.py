"""Timing whole training, ours and Stable-Baselines3's, over the same span of steps."""

import contextlib
import importlib.util
import io
import itertools
import json
import logging
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from lightning import Callback, Trainer, seed_everything
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from lit_rl.driver.lightning.fit import STEPS_IN_A_BATCH
from lit_rl.envs.suites.registry import find_spec, silenced_native_output
from lit_rl.support.imports import import_object

DEVICE = os.environ.get("BENCHMARK_DEVICE", "cpu")
ON_GPU = DEVICE == "cuda"
HERE = Path(__file__).parent
OTHER_CHECKOUT = os.environ.get("BENCHMARK_AGAINST", "")
LONG_RUN = 1_000_000  # the default budget, which decides about compiling


class Stopwatch:
    """Lives in a learner's process. After the warm-up, it lets that run one lap at a time."""

    def __init__(self, pipe: Connection, warm_up: int, lap: int, laps: int) -> None:
        self.pipe, self.lap = pipe, lap
        self.next_stop, self.total_steps = warm_up, warm_up + lap * laps
        self.total_steps += STEPS_IN_A_BATCH * (laps + 1)  # a lap can end only with a batch
        self.began: tuple[int, float] | None = None

    def read(self, steps: int) -> None:
        if steps < self.next_stop:
            return
        if ON_GPU:
            torch.cuda.synchronize()
        began, now = self.began, time.perf_counter()
        self.pipe.send(began and (now - began[1]) / (steps - began[0]))
        self.pipe.recv()
        self.next_stop = steps + self.lap
        self.began = steps, time.perf_counter()


class OurReader(Callback):
    needs_every_round = False  # a run without callbacks is what is timed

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
    precision: Any = None
    is_new: bool = False
    """Whether the last release lacks one of the arguments."""

    def __call__(self, watch: Stopwatch, threads: int, folder: str) -> None:
        seed_everything(0, verbose=False)
        callbacks = [OurReader(watch), *self.callbacks()]
        trainer = Trainer(
            default_root_dir=folder,
            accelerator=DEVICE,
            devices=1,
            callbacks=callbacks,
            precision=self.precision,
        )
        trainer.fit(self.algorithm(**self._arguments(watch, threads)))

    def _arguments(self, watch: Stopwatch, threads: int) -> dict[str, Any]:
        unwatched = {"eval_every": 0, "eval_episodes": 1, "eval_max_steps": 1}
        own = {"total_steps": watch.total_steps, "num_threads": threads}
        return own | unwatched | self.arguments

    def in_other_checkout(self, watch: Stopwatch, threads: int, folder: str) -> None:
        given = self.algorithm.__name__, json.dumps(self._arguments(watch, threads)), folder
        command = [sys.executable, str(HERE / "other_checkout.py"), *given]
        External(command, {"PYTHONPATH": OTHER_CHECKOUT})(watch, threads, folder)


@dataclass
class External:
    """A program that reads a number of steps, trains up to it, and prints ``steps COUNT``."""

    command: list[str]
    variables: dict[str, str] = field(default_factory=dict)

    def __call__(self, watch: Stopwatch, threads: int, folder: str) -> None:
        variables = os.environ | {"OMP_NUM_THREADS": str(threads)} | self.variables
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        program: Any = subprocess.Popen(self.command, env=variables, **pipes)
        print(watch.next_stop, file=program.stdin, flush=True)
        for line in program.stdout:
            if line.startswith("steps "):
                watch.read(int(line.split()[1]))
                print(watch.next_stop, file=program.stdin, flush=True)
        raise RuntimeError(f"{self.command} ended with {program.wait()}")


@dataclass
class Peer:
    algorithm: Any
    """A class, or the import path of one that starts threads which a fork would lose."""
    env: str | Callable[[], Any]
    """An id, or a function that makes the vector environment."""
    arguments: dict[str, Any] = field(default_factory=dict)
    policy: str = "MlpPolicy"

    def __call__(self, watch: Stopwatch, threads: int, folder: str) -> None:
        torch.set_num_threads(threads)
        if isinstance(self.algorithm, str):  # JAX takes a thread for each core that it may use
            psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:threads])
        env = make_vec_env(find_spec(self.env).id) if isinstance(self.env, str) else self.env()
        is_named = isinstance(self.algorithm, str)
        algorithm = import_object(self.algorithm, "The peer") if is_named else self.algorithm
        model = algorithm(
            self.policy, env, seed=0, device=DEVICE, tensorboard_log=folder, **self.arguments
        )
        model.learn(watch.total_steps, callback=PeerReader(watch))
        env.close()


Learner = Callable[[Stopwatch, int, str], None]


def sbx(algorithm: str, *settings: Any) -> dict[str, Learner]:
    """SB3's interface on JAX, where it is installed: pip install sbx-rl."""
    is_installed = importlib.util.find_spec("sbx") and not ON_GPU
    return {"SBX": Peer(f"sbx.{algorithm}", *settings)} if is_installed else {}


def rltools(algorithm: str) -> dict[str, Learner]:
    """Where it is installed, here or for the Python that RLTOOLS_PYTHON names."""
    python = os.environ.get("RLTOOLS_PYTHON") or (
        importlib.util.find_spec("rltools") and sys.executable
    )
    command = [str(python), str(HERE / "rltools_peer.py"), algorithm]
    return {"RLtools": External(command)} if python and not ON_GPU else {}


class Job:
    """A process of its own, so that no side inherits another's threads or allocator settings."""

    def __init__(self, work: Callable[[Connection], Any]) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=self._run, args=(work, theirs))
        self.process.start()
        theirs.close()

    @staticmethod
    def _run(work: Callable[[Connection], Any], pipe: Connection) -> None:
        logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
        try:
            with silenced_native_output(), contextlib.redirect_stdout(io.StringIO()):
                pipe.send(work(pipe))
        except Exception:
            pipe.send(RuntimeError(traceback.format_exc()))

    def result(self) -> Any:
        if isinstance(value := self.pipe.recv(), Exception):
            raise value
        return value

    def close(self) -> None:
        for worker in psutil.Process(self.process.pid).children(recursive=True):
            worker.kill()
        self.process.kill()
        self.process.join()


def in_own_process(function: Callable[..., Any], *args: Any) -> Any:
    with contextlib.closing(Job(lambda pipe: function(*args))) as job:
        return job.result()


@dataclass
class Comparison:
    """Learners that stay alive and run short laps in turn, since a machine's speed drifts.

    Each counts at its best thread count, and a list of learners at its best member's. The first
    is the baseline of the ratios. Speeds are over all laps; the range is the laps' middle half.
    """

    learners: Mapping[str, Learner | list[Learner]]
    warm_up: int
    lap: int
    threads: tuple[int, ...] = (1, 2)

    def __call__(self, laps: int) -> None:
        if not OTHER_CHECKOUT:
            return self._compare(laps)
        for name, one in self.learners.items():
            if isinstance(one, Ours) and not (one.callbacks() or one.precision or one.is_new):
                pair: Any = {"the other checkout": one.in_other_checkout, name: one}
                replace(self, learners=pair)._compare(laps)

    def _compare(self, laps: int) -> None:
        baseline = None
        for name, times in self.seconds_per_step(laps).items():
            (threads, _), best = min(times.items(), key=lambda item: sum(item[1]))
            baseline = baseline or best
            low, high = np.quantile(np.divide(baseline, best), [0.25, 0.75])
            print(
                f"  {name:<32}{laps / sum(best):>8,.1f} steps/s on {threads} thread(s)  "
                f"{sum(baseline) / sum(best):5.2f}x ({low:.2f} to {high:.2f})",
                flush=True,
            )

    def seconds_per_step(self, laps: int) -> dict[str, dict[tuple[int, int], list[float]]]:
        times: dict[str, dict[tuple[int, int], list[float]]] = {name: {} for name in self.learners}
        runners = []
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            for name, entry in self.learners.items():
                members = enumerate(entry if isinstance(entry, list) else [entry])
                for (member, learner), threads in itertools.product(members, self.threads):
                    job = Job(partial(self._train, learner, threads, laps, folder))
                    stack.callback(job.close)
                    runners.append((job, times[name].setdefault((threads, member), [])))
            for job, _ in runners:
                job.result()  # warmed up
            for job, record in runners * laps:
                job.pipe.send("go")
                record.append(job.result())
        return times

    def _train(
        self, learner: Learner, threads: int, laps: int, root: str, pipe: Connection
    ) -> None:
        learner(Stopwatch(pipe, self.warm_up, self.lap, laps), threads, tempfile.mkdtemp(dir=root))
