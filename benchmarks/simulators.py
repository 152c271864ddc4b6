"""PPO on the example simulator, beside rsl_rl and skrl.

    pip install skrl tensordict GitPython && pip install --no-deps rsl-rl-lib
    python benchmarks/simulators.py speed | wait | sizes | critic

Each run has a process of its own. BENCHMARK_DEVICE=cuda puts simulator and networks on the GPU.
"""

import argparse
import contextlib
import io
import logging
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import psutil
import torch
from gymnasium.spaces import Dict
from lightning import Trainer, seed_everything
from lightning.pytorch.callbacks import LambdaCallback

import lit_rl
from lit_rl.envs.examples.quadrotor import Quadrotors

from simulator_peers import Report, with_rsl_rl, with_skrl

DEVICE = os.environ.get("BENCHMARK_DEVICE", "cpu")
THREADS, ENVS = 2, 4096
GOOD_SCORE, MOST_SECONDS = 150, 120
WARM_UP, TIMED = 4, 6
"""In rollouts."""
EQUAL = {
    **{"rollout_length": 24, "max_minibatches": 4, "epochs": 5, "lr": 1e-3, "kl_target": 0.01},
    **{"activation": "elu", "normalize_obs": True, "entropy_coef": 0.01, "value_coef": 1.0},
    **{"max_grad_norm": 1.0, "critic_only": ["critic"], "total_steps": 10**8},
}
"""rsl_rl's defaults, on two hidden layers of 64."""


class Blind(Quadrotors):
    single_observation_space = Dict(policy=Quadrotors.single_observation_space["policy"])


class Enough(Exception):
    pass


def with_lit_rl(simulator: Quadrotors, is_equal: bool, report: Report) -> None:
    unwatched: Any = {"eval_episodes": 0, "eval_every": 0, "checkpoint_every": 0}
    make: Any = lit_rl.PPO if is_equal else lit_rl.auto
    model = make(
        env=lambda: simulator, num_threads=THREADS, **unwatched, **EQUAL if is_equal else {}
    )

    def policy(obs: Any) -> Any:
        return model.predict(obs)[0]

    watch = LambdaCallback(on_train_batch_end=lambda *_: report(model.progress.steps, policy))
    with tempfile.TemporaryDirectory() as folder:
        Trainer(default_root_dir=folder, accelerator=DEVICE, devices=1, callbacks=[watch]).fit(
            model
        )


LEARNERS = {"lit_rl": with_lit_rl, "rsl_rl": with_rsl_rl, "skrl": with_skrl}


def clock() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def train(name: str, seed: int, is_equal: bool, report: Report, envs: int = ENVS) -> None:
    logging.disable(logging.WARNING)
    torch.set_num_threads(THREADS)
    seed_everything(seed, verbose=False)
    with contextlib.suppress(Enough), contextlib.redirect_stdout(io.StringIO()):
        LEARNERS[name](Quadrotors(envs, DEVICE), is_equal, report)


def speed(name: str, seed: int, envs: int = ENVS) -> float:
    """Steps a second at equal settings, over whole rollouts with their updates."""
    laps: list[tuple[int, float]] = []

    def report(steps: int, _: Any) -> None:
        laps.append((steps, clock()))
        if len(laps) == WARM_UP + TIMED:
            raise Enough

    train(name, seed, True, report, envs)
    return (laps[-1][0] - laps[WARM_UP - 1][0]) / (laps[-1][1] - laps[WARM_UP - 1][1])


@torch.no_grad()
def score(policy: Callable[[Any], Any]) -> float:
    simulator = Quadrotors(256, DEVICE)
    obs, is_flying = simulator.reset(seed=1234)[0], torch.ones(256, device=DEVICE)
    total = torch.zeros_like(is_flying)
    for _ in range(simulator.max_episode_steps):
        obs, reward, terminated, *_ = simulator.step(policy(obs))
        total, is_flying = total + is_flying * reward, is_flying * ~terminated
    return float(total.mean())


def wait(name: str, seed: int) -> float:
    """Seconds to a good score with its own defaults. Building counts, and scoring does not."""
    torch.zeros(1, device=DEVICE)
    began, taken = clock(), float("inf")

    def report(steps: int, policy: Any) -> None:
        nonlocal began, taken
        seconds = (now := clock()) - began
        if (is_good := score(policy) >= GOOD_SCORE) or seconds > MOST_SECONDS:
            taken = seconds if is_good else taken
            raise Enough
        began += clock() - now

    train(name, seed, False, report)
    return taken


def memory(envs: int) -> tuple[float, float]:
    """A rollout's megabytes, and the most that collecting one adds."""
    from lit_rl.experience.rollouts import RolloutExperience

    collect, found = RolloutExperience.next_round, list[float]()

    def measured(experience: Any) -> Any:
        with torch.profiler.profile(profile_memory=True) as profile:
            (rollout,) = (round := collect(experience)).batches
        changes = sorted(
            (one.start_ns(), one.nbytes())
            for one in profile.profiler.kineto_results.events()
            if one.name() == "[memory]"
        )
        found.append(sum(part.nbytes for part in rollout if isinstance(part, torch.Tensor)) / 1e6)
        found.append(float(torch.tensor([size for _, size in changes]).cumsum(0).max()) / 1e6)
        return round

    def report(*_: Any) -> None:
        raise Enough

    RolloutExperience.next_round = measured  # type: ignore[method-assign, assignment]
    train("lit_rl", 0, True, report, envs)
    return found[0], found[1]


def final_score(critic_only: bool, seed: int) -> float:
    """With the critic's group, or on a simulator that does not give it."""
    logging.disable(logging.WARNING)
    seed_everything(seed, verbose=False)
    env = Quadrotors if critic_only else Blind
    unwatched: Any = {"eval_episodes": 0, "eval_every": 0, "checkpoint_every": 0}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        model = lit_rl.auto(
            partial(env, ENVS, DEVICE), total_steps=2_000_000, num_threads=1, **unwatched
        )
        Trainer(default_root_dir=folder, accelerator=DEVICE, devices=1).fit(model)
    return score(lambda obs: model.predict(obs)[0])


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["speed", "wait", "sizes", "critic"])
    parser.add_argument("--learners", nargs="+", default=list(LEARNERS), choices=LEARNERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:THREADS])
    if options.what == "sizes":
        for envs in (1_024, 4_096, 16_384):
            step, (held, peak) = 1000 * envs / apart(speed, "lit_rl", 0, envs), apart(memory, envs)
            print(f"| {envs:,} | {step:.1f} ms | {held:.1f} MB | {peak:.1f} MB |", flush=True)
        return
    if options.what == "critic":
        for is_on in (True, False):
            each = ", ".join(f"{apart(final_score, is_on, seed):.1f}" for seed in options.seeds)
            print(f"| critic_only {is_on} | {each} |", flush=True)
        return
    measure = {"speed": speed, "wait": wait}[options.what]
    rounds = [[apart(measure, name, seed) for name in options.learners] for seed in options.seeds]
    for name, own in zip(options.learners, zip(*rounds, strict=True), strict=True):
        each = ", ".join(f"{one:,.1f}" for one in own)
        print(f"| {name} | {statistics.median(own):,.1f} | {each} |")


if __name__ == "__main__":
    main()
