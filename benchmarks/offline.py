"""Learning from logs: the scores, the speed of loading, and d3rlpy beside it.

    python benchmarks/offline.py rules | hopper | loading | d3rlpy [--root logs/offline]

It makes each log itself, once. d3rlpy pins another Gymnasium, so install it apart, with
pip install --target FOLDER d3rlpy, and set D3RLPY_PATH to that folder.
"""

import argparse
import contextlib
import io
import logging
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas
import torch
from lightning import Trainer, seed_everything

import lit_rl
from lit_rl.envs.examples.rule_logs import TASKS, write_log
from lit_rl.settings.presets import read_preset

SEEDS, EPISODES = (0, 1, 2), 20
HOPPER, HALF_TRAINED = "HopperBulletEnv-v0", 30_000
PEER_UPDATES, PEER_WARM_UP = 6_000, 500
LONG_ROWS, LONG_WIDTH = 10_000_000, 8


def quiet(root: Path, **settings: Any) -> Trainer:
    return Trainer(default_root_dir=root, accelerator="cpu", enable_progress_bar=False, **settings)


def trained(make: Any, seed: int, root: Path, **arguments: Any) -> Any:
    seed_everything(seed, verbose=False)
    with contextlib.redirect_stdout(io.StringIO()):
        quiet(root).fit(model := make(num_threads=1, **arguments))
    return model


def scored(model: Any, root: Path, **task: Any) -> dict[str, float]:
    """The environment only scores the checkpoint that the run chose without it."""
    best = lit_rl.load(model.run_dir / "checkpoints/best.ckpt", eval_episodes=EPISODES, **task)
    return dict(quiet(root, logger=False).validate(best, verbose=False)[0])


def rule_log(task: str, root: Path) -> dict[str, Any]:
    if not (path := root / f"{task}.csv").exists():
        write_log(task, path)
    *observations, action, reward = TASKS[task][2]
    return {"source": str(path), "observations": observations, "actions": action, "rewards": reward}


def compare(name: str, dataset: Any, root: Path, **task: Any) -> None:
    """As fit chooses for the log, and the preset that only copies it."""
    _, copying = read_preset("bc/fast")
    for method, make, arguments in ("BC", lit_rl.BC, copying), ("IQL", lit_rl.auto, {}):
        models = [trained(make, seed, root, dataset=dataset, **arguments) for seed in SEEDS]
        scores = [scored(model, root, **task) for model in models]
        each = ", ".join(f"{one['eval/return']:,.0f}" for one in scores)
        rule = np.mean([one.get("eval/baseline_return", np.nan) for one in scores])
        logged = models[0].logged_steps()[0].returns().mean()
        print(f"| {name} | {method} | {each} | log {logged:,.0f} | rule {rule:,.0f} |", flush=True)


def rules(root: Path) -> None:
    for task, (env, rule, _) in TASKS.items():
        compare(task, rule_log(task, root), root, env=env, baseline=rule)


def hopper(root: Path) -> None:
    if not (runs := list(root.glob(f"{HOPPER}/SAC*/version_0"))):
        runs = [trained(lit_rl.auto, 0, root, env=HOPPER, total_steps=HALF_TRAINED).run_dir]
    print(
        f"Its own last policy: {lit_rl.load(runs[0] / 'checkpoints/last.ckpt').progress.evaluation}"
    )
    compare("hopper", str(runs[0]), root, env=HOPPER)


def loading(root: Path) -> None:
    """A hundred machines' rows, interleaved."""
    if not (path := root / "long.csv").exists():
        names = [*(f"obs_{i}" for i in range(LONG_WIDTH)), "action", "reward"]
        frame = pandas.DataFrame(
            np.random.default_rng(0).normal(size=(10**5, len(names))), columns=names
        )
        text = frame.assign(episode=np.arange(len(frame)) % 100).to_csv(
            index=False, float_format="%.5g"
        )
        header, rows = text.split("\n", 1)
        with open(path, "w") as file:
            file.writelines([f"{header}\n", *[rows] * (LONG_ROWS // len(frame))])
    make, before, began = lit_rl.BC, _peak_megabytes(), time.perf_counter()
    steps, _ = make(dataset=str(path)).logged_steps()
    seconds, added = time.perf_counter() - began, _peak_megabytes() - before
    size = LONG_ROWS * (LONG_WIDTH + 3) * 4 / 1e6
    print(f"{len(steps.done):,} steps in {seconds:.0f} s, {added:,.0f} MB for {size:,.0f} MB.")


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def d3rlpy(root: Path) -> None:
    """Both have IQL's published settings, and are scored on the same episodes."""
    dataset = rule_log("battery", root)
    peer = [sys.executable, str(Path(__file__).with_name("d3rlpy_peer.py")), dataset["source"]]
    paths = os.pathsep.join([os.environ["D3RLPY_PATH"], os.environ.get("PYTHONPATH", "")])
    for seed in SEEDS:
        settings = {"dataset": dataset, "total_updates": PEER_UPDATES, "eval_every": 0}
        model = trained(lit_rl.IQL, seed, root, **settings, log_every=PEER_WARM_UP)
        rows = pandas.read_csv(model.run_dir / "metrics.csv").set_index("step")["time/seconds"]
        speed = (PEER_UPDATES - PEER_WARM_UP) / (rows[PEER_UPDATES].min() - rows[PEER_WARM_UP])
        print(f"| lit_rl | {seed} | {speed:,.0f} | {battery_score(model):,.0f} |", flush=True)
        arguments = map(str, (seed, PEER_UPDATES, PEER_WARM_UP, EPISODES))
        subprocess.run([*peer, *arguments], env=os.environ | {"PYTHONPATH": paths}, check=True)


def battery_score(model: Any) -> float:
    envs, total = gym.make_vec(TASKS["battery"][0], EPISODES, "sync"), 0.0
    obs = envs.reset(seed=0)[0]
    for _ in range(336):
        obs, reward, *_ = envs.step(model.predict(obs)[0])
        total += reward.mean()
    return total


def main() -> None:
    parts = {one.__name__: one for one in (rules, hopper, loading, d3rlpy)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--root", type=Path, default=Path("logs/offline"))
    options = parser.parse_args()
    options.root.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    parts[options.part](options.root)


if __name__ == "__main__":
    main()
