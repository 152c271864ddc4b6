"""Speed cases for SAC, DDPG and TD3."""

import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch
from lightning import Callback, Trainer
from stable_baselines3.common.noise import NormalActionNoise
from torch.utils._python_dispatch import TorchDispatchMode

from lit_rl import DDPG, SAC, TD3
from lit_rl.experience.replay.transitions import TimeStep
from lit_rl.settings.presets import read_preset
from lit_rl.support.machine import emulates_bfloat16

from learners import Preset
from timing import (
    DEVICE,
    LONG_RUN,
    ON_GPU,
    Comparison,
    Learner,
    Ours,
    Peer,
    in_own_process,
    rltools,
    sbx,
)

CHEETAH = "HalfCheetahBulletEnv-v0"
WARM_UP = 300
BF16 = "bf16-mixed"
PRODUCTS = ("mm", "addmm", "bmm", "baddbmm")


def ours(algorithm: Any = SAC, env: str = CHEETAH, stored: int = 0, **arguments: Any) -> Ours:
    arguments = {"env": env, "learning_starts": WARM_UP, **arguments}
    return Ours(algorithm, arguments, lambda: [Prefilled(stored)] * bool(stored))


class Prefilled(Callback):
    """Starts the run with made-up transitions in its replay, as if it had taken that many steps."""

    def __init__(self, stored: int) -> None:
        self.stored = stored

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        self.total_steps, model.total_steps = model.total_steps, self.stored  # sizes the replay

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        model.total_steps, replay = self.total_steps, model.run_driver.run.experience.replay
        generator, no = np.random.default_rng(0), np.zeros(1, bool)
        for array in (replay.obs.values, replay.action, replay.reward):
            generator.random(out=array, dtype=np.float32)
        replay.count = self.stored - 1
        obs = replay.obs.values[:1]
        replay.add(TimeStep(obs, replay.action[:1], no, no, ~no, obs))


def sac_against_peers(env: str, width: int, timed_steps: int) -> Comparison:
    sizes = [width, width]
    peer = {"learning_starts": WARM_UP, "policy_kwargs": {"net_arch": sizes}}
    learners: dict[str, Learner] = {
        **sbx("SAC", env, peer),
        "SB3": Peer(sb3.SAC, env, peer),
        "lit_rl": (by_default := ours(env=env, hidden_sizes=sizes, total_steps=LONG_RUN)),
        "lit_rl, compile false": ours(env=env, hidden_sizes=sizes, compile=False),
    }
    if ON_GPU or not emulates_bfloat16():
        learners["lit_rl, bf16-mixed"] = replace(by_default, precision=BF16)
    return Comparison(learners, WARM_UP + 600, timed_steps)


def against_sb3(peer: Any, algorithm: Any) -> Comparison:
    shared: Any = {
        "batch_size": 256,
        "gamma": 0.99,
        "buffer_size": 50_000,
        "learning_starts": WARM_UP,
    }
    noise = NormalActionNoise(np.zeros(6), np.full(6, 0.1))
    theirs = {**shared, "policy_kwargs": {"net_arch": [256, 256]}, "action_noise": noise}
    own = ours(algorithm, **shared, hidden_sizes=[256, 256], noise_std=0.1)
    return Comparison({"SB3": Peer(peer, CHEETAH, theirs), "lit_rl": own}, WARM_UP + 30, 50)


class ProductRecorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.multiplications = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket.__name__ in PRODUCTS:
            self.multiplications += args[-2].numel() * args[-1].shape[-1]
        return func(*args, **(kwargs or {}))


class UpdateTimer(Callback):
    """Times the update alone, in turn with a square product that runs at the machine's peak."""

    def __init__(self, report: list[float]) -> None:
        self.report = report

    def on_train_end(self, trainer: Trainer, model: Any) -> None:
        (batch,) = model.run_driver.run.experience.source.batches(1)
        with ProductRecorder() as recorder:
            model.update(batch)
        square = torch.rand(512, 512)
        times = [
            (_seconds(model.learn, batch), _seconds(torch.mm, square, square)) for _ in range(100)
        ]
        update, product = map(statistics.median, zip(*times, strict=True))
        self.report += [update, product * recorder.multiplications / 512**3]


def _seconds(function: Callable[..., Any], *args: Any) -> float:
    began = time.perf_counter()
    function(*args)
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - began


def update_and_products(compile: bool, threads: int) -> list[float]:
    report: list[float] = []
    steps: Any = {"total_steps": WARM_UP + 10, "learning_starts": WARM_UP, "eval_max_steps": 1}
    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(default_root_dir=folder, accelerator="cpu", callbacks=UpdateTimer(report))
        trainer.fit(SAC(env=CHEETAH, compile=compile, num_threads=threads, **steps))
    return report


def floor(laps: int) -> None:
    for compile, threads in ((False, 1), (True, 1), (False, 2), (True, 2)):
        update, products = in_own_process(update_and_products, compile, threads)
        print(
            f"  compile {compile!s:<6} {threads} thread(s): update {1e3 * update:.2f} ms, "
            f"its products at peak {1e3 * products:.2f} ms, {update / products:.2f}x",
            flush=True,
        )


class PartsTimer(Callback):
    """Times each part of a step alone. In a run, a GPU's update overlaps the host's work."""

    def __init__(self, report: dict[str, float]) -> None:
        self.report = report

    def on_train_end(self, trainer: Trainer, model: Any) -> None:
        experience = model.run_driver.run.experience
        collector, (batch,) = experience.collector, experience.source.batches(1)
        action, _ = experience.policy(collector.obs, collector.memory)
        parts: dict[str, Callable[[], Any]] = {
            "update": lambda: model.learn(batch),
            "acting": lambda: experience.policy(collector.obs, collector.memory),
            "sampling": lambda: next(experience.source.batches(1)),
            "environment": lambda: collector.envs.step(action, 0),
        }
        for name, part in parts.items():
            self.report[name] = statistics.median(_seconds(part) for _ in range(300))


def parts_of_a_step(env: str, width: int) -> dict[str, float]:
    report: dict[str, float] = {}
    steps: Any = {"total_steps": WARM_UP + 10, "learning_starts": WARM_UP, "eval_max_steps": 1}
    with tempfile.TemporaryDirectory() as folder:
        timer = PartsTimer(report)
        trainer = Trainer(default_root_dir=folder, accelerator=DEVICE, devices=1, callbacks=timer)
        trainer.fit(SAC(env=env, hidden_sizes=[width] * 2, compile=True, num_threads=1, **steps))
    return report


def parts(laps: int) -> None:
    for env, width in (("Pendulum-v1", 64), ("BipedalWalker-v3", 256)):
        report = in_own_process(parts_of_a_step, env, width)
        times = ", ".join(f"{name} {1e3 * seconds:.2f} ms" for name, seconds in report.items())
        print(f"  {env}, 2x{width}: {times}", flush=True)


def fast_with(num_envs: int, num_workers: int = 0, **changes: Any) -> Ours:
    algorithm, preset = Preset("sac/fast", {"env": "BipedalWalker-v3", "eval_every": 0}).read()
    sizes = {"num_envs": num_envs, "num_workers": num_workers, "learning_starts": 1_024}
    return Ours(algorithm, preset | sizes | changes)


ROUNDS_OF_50 = {"max_wait": 50}  # so that a lap holds whole rounds
WALKER_CEA = read_preset("ddpg/walker-cea")[1]
WALKER = {name: WALKER_CEA[name] for name in ("env", "hidden_sizes", "n_step")}
CEA = WALKER_CEA["cea"]

CASES = {
    "sac-halfcheetah": sac_against_peers(CHEETAH, 256, 50),
    "sac-pendulum": sac_against_peers("Pendulum-v1", 64, 150),
    "sac-walker": sac_against_peers("BipedalWalker-v3", 256, 100),
    "sac-rltools": Comparison(
        {
            **rltools("sac"),
            "lit_rl": ours(
                env="Pendulum-v1", hidden_sizes=[64, 64], batch_size=100, total_steps=LONG_RUN
            ),
        },
        warm_up=1_024,
        lap=512,
        threads=(1,),
    ),
    "fast-halfcheetah": Comparison(
        {
            "sac/fast": fast_with(8, env=CHEETAH),
            "with overlap": replace(fast_with(8, env=CHEETAH, overlap=True), is_new=True),
        },
        warm_up=2_560,
        lap=256,
        threads=(1,),
    ),
    "sac-floor": floor,
    "sac-parts": parts,
    "fast-envs": Comparison(
        {
            "8 environments": fast_with(8),
            "64, on 8 workers": fast_with(64, 8),
            "and 1/16 updates of 1,024": fast_with(64, 8, updates_per_step=1 / 16, batch_size=1024),
        },
        warm_up=4_096,
        lap=1_024,
        threads=(1,),
    ),
    "sac-extensions": Comparison(
        {
            "plain": ours(),
            "n_step 3": ours(n_step=3),
            "prioritized, 1M stored": ours(prioritized=True, stored=1_000_000),
            "ere": ours(ere=ROUNDS_OF_50),
            "munchausen": ours(munchausen=True),
            "iqn": ours(iqn=True),
            "d2rl": ours(d2rl=True),
        },
        warm_up=WARM_UP + 50,
        lap=50,
        threads=(2,),
    ),
    "growth": Comparison(
        {
            f"{name}, {stored:,} stored": ours(stored=stored, hidden_sizes=[64, 64], prioritized=on)
            for name, on in (("uniform", False), ("prioritized", True))
            for stored in (100_000, 1_000_000)
        },
        warm_up=30,
        lap=100,
        threads=(1,),
    ),
    "ddpg-halfcheetah": against_sb3(sb3.DDPG, DDPG),
    "td3-halfcheetah": against_sb3(sb3.TD3, TD3),
    "cea-walker": Comparison(
        {
            "DDPG": ours(DDPG, **WALKER, compile=True, stored=100_000),
            "with cea": ours(DDPG, **WALKER, compile=True, cea=CEA, stored=100_000),
        },
        warm_up=600,
        lap=int(CEA["every"]),  # so that each lap pays for one round
        threads=(1,),
    ),
}
