"""Scripted MountainCarContinuous episodes. ``python -m lit_rl.envs.scripted_car`` writes them."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from lit_rl.support.messages import import_extra, say

DATASET = "lit_rl/scripted-car-v0"
EPISODES, NOISE = 20, 0.2
COLUMNS = ("actions", "rewards", "terminations", "truncations")


def play(env: gym.Env[Any, Any], seed: int) -> dict[str, Any]:
    """Push the way that the car already rolls, with noise so that the episodes differ."""
    generator, observations = np.random.default_rng(seed), [env.reset(seed=seed)[0]]
    steps, is_over = [], False
    while not is_over:
        push = np.copysign(0.8, observations[-1][1]) + generator.normal(0, NOISE, 1)
        action = push.clip(-1, 1).astype(np.float32)
        observation, reward, terminated, truncated, _ = env.step(action)
        observations.append(observation)
        steps.append((action, reward, terminated, truncated))
        is_over = terminated or truncated
    columns = zip(COLUMNS, map(np.array, zip(*steps, strict=True)), strict=True)
    return {"observations": np.array(observations), **dict(columns)}


def write_dataset() -> None:
    """Add them to the local Minari datasets, unless they are there."""
    minari = import_extra("minari", "minari", "A Minari dataset")
    if DATASET in minari.list_local_datasets():
        say(f"{DATASET} is there already.")
        return
    with gym.make("MountainCarContinuous-v0") as env, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="minari")  # that it names no author and the like
        episodes = [play(env, seed) for seed in range(EPISODES)]
        buffers = [minari.data_collector.EpisodeBuffer(**one, infos={}) for one in episodes]
        spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
        minari.create_dataset_from_buffers(DATASET, buffers, **spaces)
    score = np.mean([one["rewards"].sum() for one in episodes])
    say(f"Wrote {DATASET}: {EPISODES} episodes with a mean return of {score:.1f}.")


if __name__ == "__main__":
    write_dataset()
