"""d3rlpy's IQL on the battery's log. offline.py starts it, with d3rlpy's own Gymnasium."""

import contextlib
import importlib.util
import io
import sys
import time
from pathlib import Path
from typing import Any

import d3rlpy
import numpy as np
import torch


def battery_class() -> Any:
    """Without the rest of lit_rl, which needs a newer Gymnasium."""
    path = Path(__file__).parents[1] / "lit_rl/envs/examples/battery.py"
    spec: Any = importlib.util.spec_from_file_location("battery", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.Battery


def main(path: str, seed: int, updates: int, warm_up: int, episodes: int) -> None:
    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    table, scalers = np.loadtxt(path, np.float32, delimiter=",", skiprows=1), d3rlpy.preprocessing
    timeouts = np.append(table[1:, 0] != table[:-1, 0], True)
    with contextlib.redirect_stdout(io.StringIO()):
        data = d3rlpy.dataset.MDPDataset(
            table[:, 1:4], table[:, 4:5], table[:, 5], timeouts * 0.0, timeouts
        )
        learner = d3rlpy.algos.IQLConfig(
            observation_scaler=scalers.StandardObservationScaler(),
            action_scaler=scalers.MinMaxActionScaler(),
            reward_scaler=scalers.ReturnBasedRewardScaler(multiplier=len(data.episodes[0]) - 1),
        ).create()
        settings = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
        learner.fit(data, warm_up, warm_up, **settings)
        began = time.perf_counter()
        learner.fit(data, updates - warm_up, updates - warm_up, **settings)
    speed = (updates - warm_up) / (time.perf_counter() - began)
    envs, total = [battery_class()() for _ in range(episodes)], 0.0
    obs = [env.reset(seed=index)[0] for index, env in enumerate(envs)]
    for _ in range(336):
        steps = [
            env.step(action)
            for env, action in zip(envs, learner.predict(np.array(obs)), strict=True)
        ]
        obs, total = (
            [step[0] for step in steps],
            total + float(np.mean([step[1] for step in steps])),
        )
    print(f"| d3rlpy | {seed} | {speed:,.0f} | {total:,.0f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
