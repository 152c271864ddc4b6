"""How near estimate comes to the truth, for policies whose value the simulator can tell.

    python benchmarks/estimates.py [--seed N]

Each policy is judged from a log of its own, so that the intervals' misses are independent.
"""

import argparse
import contextlib
import io
import logging
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from lightning import Trainer, seed_everything
from scipy.stats import spearmanr

import lit_rl
from lit_rl.envs.examples.rule_logs import TASKS, write_log
from lit_rl.experiments.estimate.verdict import estimate

TRUE_EPISODES = 400
Rule = Callable[[np.ndarray], np.ndarray]
"""From rows of observations to actions in the networks' units."""


def trading(buy: float, sell: float, share: float = 1.0) -> Rule:
    return lambda obs: share * ((obs[:, 1:2] > sell) * 1.0 - (obs[:, 1:2] < buy))


def by_the_hour(buy: int, sell: int) -> Rule:
    return lambda obs: (abs(obs[:, 2:] - sell) <= 2) * 1.0 - (abs(obs[:, 2:] - buy) <= 2)


def ordering(below: int, crates: int) -> Rule:
    return lambda obs: crates * (obs[:, 0] < below)


RULES: dict[str, dict[str, Rule]] = {
    "battery": {
        "the rule": trading(0.075, 0.125),
        "eager": trading(0.09, 0.11),
        "choosy": trading(0.06, 0.14),
        "at a third of the power": trading(0.075, 0.125, 1 / 3),
        "by the hour": by_the_hour(4, 16),
        "at the wrong hours": by_the_hour(8, 20),
    },
    "stockroom": {
        f"{crates} crates below {below}": ordering(below, crates)
        for below, crates in [(20, 2), (10, 2), (10, 4), (25, 4), (40, 3), (15, 1)]
    },
}


@dataclass
class Ruled:
    """A rule in the shape of a model."""

    rule: Rule
    spaces: Any
    action_size: int
    gamma: float = 0.99
    memory_size: int = 0

    def policy(self, obs: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.rule(obs), memory


def true_value(task: str, model: Any, horizon: int) -> float:
    envs, total = gym.make_vec(TASKS[task][0], TRUE_EPISODES, "sync"), 0.0
    obs = envs.reset(seed=10**6)[0]
    for step in range(horizon):
        action = model.policy(obs, np.zeros((len(obs), 0), np.float32))[0]
        obs, reward, *_ = envs.step(model.spaces.actions.decode(action))
        total += model.gamma**step * reward.mean()
    return float(total)


def learner_for(task: str, folder: Path, seed: int, noise: float, **arguments: Any) -> Any:
    write_log(task, path := folder / f"{task}-{seed}-{noise}.csv", seed=seed, noise=noise)
    *observations, action, reward = TASKS[task][2]
    columns = {"observations": observations, "actions": action, "rewards": reward}
    seed_everything(seed, verbose=False)
    return lit_rl.auto(dataset={"source": str(path), **columns}, num_threads=1, **arguments)


def cases(task: str, folder: Path, seed: int) -> Iterator[tuple[str, Any, Any]]:
    """Each policy's name, the policy, and the model that holds its log."""
    seeds = iter(range(100 * seed, 100 * seed + 100))
    for name, rule in RULES[task].items():
        learner = learner_for(task, folder, next(seeds), 0.3)
        yield name, Ruled(rule, learner.spaces, learner.action_size), learner
    for name, beta in ("a copy", 0.0), ("IQL", 3.0):  # each is judged on what it learned from
        learner = learner_for(task, folder, next(seeds), 0.3, beta=beta, total_updates=4_000)
        Trainer(default_root_dir=folder, accelerator="cpu", enable_progress_bar=False).fit(learner)
        yield name, learner, learner
    learner = learner_for(task, folder, next(seeds), 0.002 if task == "battery" else 0.0)
    far = trading(0.075, 0.125, -1) if task == "battery" else ordering(50, 1)
    yield "far from a log without noise", Ruled(far, learner.spaces, learner.action_size), learner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    for task in TASKS:
        rows = []
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            for name, model, learner in cases(task, Path(folder), seed):
                found = estimate(model, learner.logged_steps()[0])
                rows.append((name, true_value(task, model, found.horizon), found))
        for name, truth, one in rows:
            figure = one.declined or f"{one.value:,.0f} ± {one.margin:,.0f}"
            print(f"| {task} | {name} | {truth:,.0f} | {figure} |")
        truths, values, margins = np.array(
            [(t, e.value, e.margin) for _, t, e in rows if not e.declined]
        ).T
        print(
            f"{task}: median error {np.median(abs(values / truths - 1)):.1%}, rank correlation "
            f"{spearmanr(truths, values)[0]:.2f}, and {(abs(values - truths) <= margins).sum()} of "
            f"{len(truths)} intervals hold the truth.",
            flush=True,
        )


if __name__ == "__main__":
    main()
