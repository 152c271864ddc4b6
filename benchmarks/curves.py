"""Score against CPU time on one thread: a preset of ours beside its peers.

    python benchmarks/curves.py CASE [--learners NAME ...] [--seeds 0 1 2] [--minutes M]
    python benchmarks/curves.py CASE --draw

Each run writes its rows of benchmarks/studies/CASE.csv as it goes. Starting and compiling, from an
empty cache, are on the clock, and the evaluations are not.
"""

import argparse
import csv
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch
from filelock import FileLock
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from learners import Peer, Predict, Preset, falling_from, scores
from timing import in_own_process

DOCS = Path(__file__).parents[1] / "docs"
STUDIES = Path(__file__).parent / "studies"
Curves = dict[str, list[np.ndarray]]
"""For each learner and seed, rows of steps, seconds and score."""


@dataclass
class Case:
    task: Preset
    learners: dict[str, Preset | Peer]
    minutes: float
    seconds_between: float
    episodes: int
    metric: str = "return"


PUSH = Preset("sac/panda_push")
# The preset's settings: the zoo's for this task are sized for a GPU.
PUSH_PEER = {
    **{"gamma": 0.95, "learning_rate": 1e-3, "tau": 0.05, "learning_starts": 4000},
    **{"train_freq": 1, "gradient_steps": 1, "ent_coef": "auto_0.1"},
    **{"replay_buffer_class": sb3.HerReplayBuffer, "policy_kwargs": {"net_arch": [128, 128, 128]}},
}
PUSH_LEARNERS: dict[str, Preset | Peer] = {
    "lit_rl SAC": PUSH,
    "SB3 SAC": Peer(sb3.SAC, "MultiInputPolicy", PUSH_PEER, 4, normalize=True),
}

# RL Baselines3 Zoo's settings for PyBullet.
ZOO_SAC: dict[str, Any] = {
    **{"learning_rate": 7.3e-4, "buffer_size": 300_000, "gamma": 0.98, "tau": 0.02},
    **{"train_freq": 8, "gradient_steps": 8, "learning_starts": 10_000, "use_sde": True},
    "policy_kwargs": {"log_std_init": -3, "net_arch": [400, 300]},
}
ZOO_PPO: dict[str, Any] = {
    **{"n_steps": 512, "batch_size": 128, "n_epochs": 20, "gae_lambda": 0.9, "clip_range": 0.4},
    **{"learning_rate": 3e-5, "use_sde": True, "sde_sample_freq": 4},
    "policy_kwargs": {
        **{"log_std_init": -2, "ortho_init": False},
        **{"activation_fn": torch.nn.ReLU, "net_arch": [256, 256]},
    },
}


def robot(name: str, sac: Any = (), tqc: Any = (), ppo: Any = ()) -> Case:
    """With what the zoo changes for this robot."""
    ours = Preset("sac/fast", {"env": f"{name}BulletEnv-v0"})
    sac, ppo = ZOO_SAC | dict(sac), ZOO_PPO | dict(ppo)
    learners: dict[str, Preset | Peer] = {
        "lit_rl sac/fast": ours,
        "SBX SAC": Peer("sbx.SAC", "MlpPolicy", sac, total_steps=1_000_000),
        "SBX TQC": Peer("sbx.TQC", "MlpPolicy", sac | dict(tqc), total_steps=1_000_000),
        "SB3 PPO": Peer(sb3.PPO, "MlpPolicy", ppo, 16, normalize=True, total_steps=2_000_000),
    }
    return Case(ours, learners, 12, 45, 3)


CASES = {
    "push": Case(PUSH, PUSH_LEARNERS, 60, 180, 50, "success"),
    "halfcheetah": robot("HalfCheetah"),
    "hopper": robot(
        "Hopper",
        sac={"learning_rate": falling_from(7.3e-4)},
        tqc={"top_quantiles_to_drop_per_net": 5},
        ppo={"clip_range": falling_from(0.4)},
    ),
}


def cpu_seconds() -> float:
    """With those of the compiler, which is a child."""
    return sum(os.times()[:4])


class Curve:
    def __init__(self, name: str, learner: str, seed: int, minutes: float) -> None:
        self.name, self.case, self.limit = name, CASES[name], 60 * minutes
        self.key, self.rows = [learner, str(seed)], list[list[str]]()
        self.env, self.steps = self.case.task.make_env(), 0
        self.began, self.due = cpu_seconds(), self.case.seconds_between

    def watch(self, steps: int, predict: Predict) -> bool:
        self.steps = steps
        if (seconds := cpu_seconds() - self.began) >= min(self.due, self.limit):
            self.add(predict)
        return seconds < self.limit

    def add(self, predict: Predict) -> None:
        seconds = cpu_seconds() - self.began
        score = scores(self.env, predict, self.case.episodes)[self.case.metric]
        self.rows.append([*self.key, str(self.steps), f"{seconds:.0f}", f"{score:.4g}"])
        self.store()
        self.began = cpu_seconds() - seconds
        self.due = seconds + self.case.seconds_between

    def store(self) -> None:
        """Replaces this run's rows in the table, which other runs may be writing too."""
        with FileLock(Path(tempfile.gettempdir(), f"lit_rl-curves-{self.name}.lock")):
            others = [row for row in stored_rows(self.name) if row[:2] != self.key]
            header = ["learner", "seed", "steps", "seconds", self.case.metric]
            with (STUDIES / f"{self.name}.csv").open("w", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows([header, *others, *self.rows])


def stored_rows(name: str) -> list[list[str]]:
    table = STUDIES / f"{name}.csv"
    return list(csv.reader(table.read_text().splitlines()))[1:] if table.exists() else []


def record(name: str, learner: str, seed: int, minutes: float) -> None:
    torch.set_num_threads(1)
    case = CASES[name]
    curve = Curve(name, learner, seed, minutes)
    with tempfile.TemporaryDirectory() as empty:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = empty
        predict = case.learners[learner].train(case.task, seed, curve.watch)
    if cpu_seconds() - curve.began < curve.limit:
        curve.add(predict)


def recorded(name: str) -> Curves:
    def read(learner: str) -> list[np.ndarray]:
        rows = np.array([row[1:] for row in stored_rows(name) if row[0] == learner], float)
        return [rows[rows[:, 0] == seed, 1:] for seed in sorted({row[0] for row in rows})]

    return {learner: read(learner) for learner in CASES[name].learners}


def plot(axes: Axes, case: Case, curves: Curves) -> None:
    for index, (learner, seeds) in enumerate(curves.items()):
        for curve in seeds:
            label = learner if curve is seeds[0] else None
            axes.plot(curve[:, 1] / 60, curve[:, 2], color=f"C{index}", label=label)
    axes.set(title=case.task.read()[1]["env"], xlabel="minutes of one core", ylabel=case.metric)
    axes.grid(alpha=0.3)


def draw(name: str) -> Path:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    plot(axes := figure.subplots(), CASES[name], recorded(name))
    axes.legend()
    figure.savefig(picture := DOCS / "images" / f"{name}.png", dpi=110)
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--learners", nargs="+", metavar="NAME", help="by default all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, help="in place of the case's own limit")
    parser.add_argument("--draw", action="store_true", help="only draw what is stored")
    given = parser.parse_args()
    case = CASES[given.case]
    if unknown := set(given.learners or ()) - case.learners.keys():
        parser.error(f"there is no learner {unknown.pop()}. Choose from {[*case.learners]}.")
    for learner in () if given.draw else given.learners or case.learners:
        for seed in given.seeds:
            in_own_process(record, given.case, learner, seed, given.minutes or case.minutes)
    print(draw(given.case))


if __name__ == "__main__":
    main()
