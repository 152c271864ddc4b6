"""Times whole training (environment, replay, update, logging). Run it on an idle machine.

    python benchmarks/speed.py [CASE ...] [--laps N]

Each ``speed_*.py`` beside this file holds one family's ``CASES``. Set BENCHMARK_DEVICE=cuda
to train both sides on a GPU. With BENCHMARK_AGAINST=FOLDER, each of our learners is compared with
itself in that checkout, and not with the peers.
"""

import argparse
import importlib
import os
from collections.abc import Callable
from pathlib import Path


def main() -> None:
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # the usual check spoils CUDA for a fork
    cases: dict[str, Callable[[int], None]] = {}
    for path in sorted(Path(__file__).parent.glob("speed_*.py")):
        cases.update(importlib.import_module(path.stem).CASES)
    parser = argparse.ArgumentParser(description="Time whole training beside Stable-Baselines3.")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; by default all")
    parser.add_argument("--laps", type=int, default=10)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"no case {', '.join(unknown)}; choose from {', '.join(cases)}")
    for name in arguments.cases or cases:
        print(name, flush=True)
        cases[name](arguments.laps)


if __name__ == "__main__":
    main()
