"""Logs of the operations tasks, as a controller with a rule and some noise would leave them.

python -m lit_rl.envs.examples.rule_logs battery battery.csv
"""

import argparse
import csv
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from lit_rl.envs.examples import battery, stockroom
from lit_rl.envs.suites.registry import find_spec

TASKS: dict[str, Any] = {
    "battery": ("lit_rl/Battery-v0", battery.rule, ["charge", "price", "hour", "power", "takings"]),
    "stockroom": ("lit_rl/Stockroom-v0", stockroom.rule, ["stock", "day", "crates", "profit"]),
}
"""The environment, its rule, and the names of its observation's, action's and reward's columns."""
NOISE = 0.3


def with_noise(action: Any, space: Any, generator: np.random.Generator, noise: float) -> Any:
    """``noise`` is the chance of a random choice, or a deviation as a share of a Box's width."""
    if isinstance(space, gym.spaces.Discrete):
        return int(generator.integers(space.n)) if generator.random() < noise else action
    moved = action + noise * (space.high - space.low) * generator.standard_normal(space.shape)
    return moved.clip(space.low, space.high)


def write_log(
    task: str, path: Path, episodes: int = 150, seed: int = 0, noise: float = NOISE
) -> None:
    name, rule, columns = TASKS[task]
    env, generator = gym.make(find_spec(name)), np.random.default_rng(seed)
    with open(path, "x", newline="") as file:
        (writer := csv.writer(file)).writerow(["episode", *columns])
        for episode in range(episodes):
            (observation, _), is_over = env.reset(seed=int(generator.integers(2**31))), False
            while not is_over:
                action = with_noise(rule(observation), env.action_space, generator, noise)
                reached, reward, _, is_over, _ = env.step(action)
                numbers = np.hstack([observation, action, float(reward)])
                writer.writerow([episode, *(f"{number:.6g}" for number in numbers)])
                observation = reached


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the log of a noisy rule as a CSV file.")
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("path", type=Path)
    if (options := parser.parse_args()).path.exists():
        parser.error(f"{options.path} is there already. Name a new file.")
    write_log(options.task, options.path)
