"""Time ``report`` on a large made-up sweep, and ``--help``.

python benchmarks/report.py [--variants 300] [--seeds 5] [--keep DIR]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from lit_rl.algorithms.sac.settings import SACSettings
from lit_rl.settings.arguments import defaults_of
from lit_rl.settings.declaration import declared_in

CLI = Path(__file__).parents[1] / "cli.py"
STEPS = np.arange(500, 100_001, 500)
COLUMNS = "step,train/return,loss/critic,loss/actor,time/seconds,eval/return"


def write_runs(root: Path, variants: int, seeds: int) -> None:
    """A random search over SAC, with 200 rows and 100 evaluations in each run."""
    generator = np.random.default_rng(0)
    defaults = defaults_of(declared_in(SACSettings))
    arguments = {name: value for name, value in defaults.items() if "." not in name}
    arguments |= {"env": "Pendulum-v1", "total_steps": int(STEPS[-1])}
    for variant in range(variants):
        rate, n_step = 10 ** generator.uniform(-5, -2), int(generator.choice([1, 3, 5]))
        arguments |= {"actor_lr": rate, "tau": generator.uniform(0.001, 0.05), "n_step": n_step}
        for seed in range(seeds):
            folder = root / f"variant_{variant}" / f"version_{seed}"
            folder.mkdir(parents=True)
            model = {"class_path": "lit_rl.SAC", "init_args": arguments}
            config = yaml.safe_dump({"seed_everything": seed, "model": model})
            (folder / "config.yaml").write_text(config)
            final = -150 - 200 * (np.log10(rate) + 3.3) ** 2 + generator.normal(0, 60)
            scores = final + (-1300 - final) * np.exp(-STEPS / (3e4 / n_step))
            scores += generator.normal(0, 25, len(STEPS))
            seconds = STEPS / generator.uniform(450, 550)
            rows = [
                f"{step},{score:.9g},1.5,-2.5,{at:.9g},{f'{score:.9g}' * (step % 1000 == 0)}"
                for step, score, at in zip(STEPS.tolist(), scores, seconds, strict=True)
            ]
            (folder / "metrics.csv").write_text("\n".join([COLUMNS, *rows, ""]))
            summary = {"format": 1, "steps": int(STEPS[-1]), "episodes": 500, "finished": True}
            summary |= {"seconds": seconds[-1]}
            (folder / "summary.json").write_text(json.dumps({**summary, "evaluation": {}}))


def timed(*words: str | Path) -> str:
    began, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, CLI, *words], check=True, stdout=subprocess.DEVNULL)
    wall, after = time.perf_counter() - began, os.times()
    cpu = after.children_user + after.children_system
    return f"{wall:.2f} s, {cpu - before.children_user - before.children_system:.2f} s of CPU"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="A new folder for the runs and the report.")
    options = parser.parse_args()
    for words in (["--help"], ["fit", "--help"], ["sweep", "--help"], ["report", "--help"]):
        print(f"{' '.join(words)}: {timed(*words)}")
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        write_runs(root / "logs", options.variants, options.seeds)
        took = timed("report", root / "logs", "--out", root / "report")
        size = (root / "report" / "index.html").stat().st_size / 1e6
    print(f"report on {options.variants} x {options.seeds} runs: {took}; a page of {size:.1f} MB")


if __name__ == "__main__":
    main()
