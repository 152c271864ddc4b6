"""Measures the memory of whole runs, each in a process of its own. Needs Linux.

python benchmarks/memory.py [CASE ...]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from lightning import Callback, Trainer

from lit_rl import SAC, BootstrappedDQN

from timing import in_own_process

QUIET: Any = {"eval_every": 0, "eval_episodes": 1, "eval_max_steps": 1}
ENVS = 50


def megabytes(field: str) -> float:
    """``VmRSS`` is the resident memory now, and ``VmHWM`` its peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


class CheetahShaped(gym.Env[np.ndarray, np.ndarray]):
    """HalfCheetah's spaces and episode length without its physics, which takes the time."""

    observation_space = gym.spaces.Box(-1, 1, (26,))
    action_space = gym.spaces.Box(-1, 1, (6,))

    def reset(self, **_: Any) -> Any:
        self.time = 0
        return np.ones(26, np.float32), {}

    def step(self, action: np.ndarray) -> Any:
        self.time += 1
        return np.ones(26, np.float32), 1.0, False, self.time == 1000, {}


def fit(model: Any, folder: str, checkpoint: Path | None = None, **settings: Any) -> Any:
    Trainer(default_root_dir=folder, accelerator="cpu", **settings).fit(model, ckpt_path=checkpoint)
    return model


def our_peak(folder: str) -> float:
    steps: Any = {"total_steps": 1_000_100, "learning_starts": 1_000_000, "log_every": 50_000}
    fit(SAC(env=CheetahShaped, num_envs=ENVS, **steps, **QUIET), folder)
    return megabytes("VmHWM")


def peer_peak() -> float:
    envs = sb3.common.vec_env.DummyVecEnv([CheetahShaped] * ENVS)
    sb3.SAC("MlpPolicy", envs, learning_starts=1_000_000, gradient_steps=-1).learn(1_000_100)
    return megabytes("VmHWM")


def full_buffer(folder: str) -> None:
    ours, theirs = in_own_process(our_peak, folder), in_own_process(peer_peak)
    print(f"  peak with 1M stored: lit_rl {ours:,.0f} MB (saving included), SB3 {theirs:,.0f} MB")


def atari_peak(folder: str, steps: int, resume: bool) -> float:
    warm_up: Any = {
        "total_steps": steps + 8 * resume,
        "buffer_size": steps,
        "learning_starts": steps,
    }
    model = BootstrappedDQN(env="BreakoutNoFrameskip-v4", num_heads=1, **warm_up, **QUIET)
    model.learning_starts = 2 * steps  # no updates, whose tensors would hide the replay's share
    root = Path(folder, str(steps))
    fit(model, str(root), next(root.rglob("last.ckpt")) if resume else None)
    return megabytes("VmHWM")


def atari(folder: str) -> None:
    few, many = 6_000, 24_000  # under 32 MB, a replay would reuse memory that was freed before
    for name, resume in (("training and saving", False), ("resuming", True)):
        small, large = (in_own_process(atari_peak, folder, steps, resume) for steps in (few, many))
        print(f"  {name}: the peak grows by {1e3 * (large - small) / (many - few):.2f} kB a step")


class Readings(Callback):
    def __init__(self) -> None:
        self.megabytes: dict[int, float] = {}

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        self.megabytes[model.progress.steps] = megabytes("VmRSS")


def long_run_readings(folder: str) -> dict[int, float]:
    small: Any = {
        "hidden_sizes": [16],
        "batch_size": 32,
        "updates_per_step": 0.02,
        "prioritized": True,
    }
    steps: Any = {"total_steps": 300_000, "buffer_size": 20_000, "checkpoint_every": 50_000}
    readings = Readings()
    model = SAC(env=CheetahShaped, num_envs=ENVS, **small, **steps, **QUIET)
    fit(model, folder, callbacks=[readings])
    return readings.megabytes


def long_run(folder: str) -> None:
    for step, resident in in_own_process(long_run_readings, folder).items():
        print(f"  step {step:>7,}: {resident:,.1f} MB")


CASES = {"full-buffer": full_buffer, "atari": atari, "long-run": long_run}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the memory of whole runs.")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"no case {', '.join(unknown)}; choose from {', '.join(CASES)}")
    for name in names:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            CASES[name](folder)


if __name__ == "__main__":
    main()
