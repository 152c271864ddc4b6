"""How often a report gives any verdict among variants that are equally good.

python benchmarks/false_verdicts.py
"""

from collections.abc import Callable

import numpy as np

from lit_rl.experiments.significance import BETTER, contests

SIZES = ((2, 5), (2, 10), (2, 20), (3, 5), (4, 7), (8, 5), (8, 7), (8, 15), (16, 10))
Scores = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
KINDS: dict[str, Scores] = {
    "normal": lambda generator, shape: generator.normal(size=shape),
    "half at a cap": lambda generator, shape: generator.normal(size=shape).clip(max=0),
    "0 or 1": lambda generator, shape: generator.integers(2, size=shape),
    "shared seeds": lambda generator, shape: (
        generator.normal(size=shape) + generator.normal(size=shape[1])
    ),
    "one with 4 times the spread": lambda generator, shape: (
        generator.normal(size=shape) * np.where(np.arange(shape[0]), 1, 4)[:, None]
    ),
}


def main() -> None:
    print("| variants | seeds | reports |", " | ".join(KINDS), "|")
    for shape in SIZES:
        shares, reports = [], 20_000 if shape[0] <= 3 else 2_000
        for draw in KINDS.values():
            generator, misled = np.random.default_rng(0), 0
            for _ in range(reports):
                results = contests(draw(generator, shape).tolist()).values()
                misled += any(result.verdict == BETTER for result in results)
            shares.append(f"{misled / reports:.1%}")
        print("|", " | ".join([*map(str, shape), f"{reports:,}", *shares]), "|", flush=True)


if __name__ == "__main__":
    main()
