"""Stable-Baselines3 with its defaults, on the tasks that results.py gives to the choice.

    python benchmarks/sb3_defaults.py NAME=SECONDS ... [--seed 0]

It trains SAC on Box actions and PPO on Discrete ones, for so many processor seconds of one thread.
Starting and evaluating are off the clock. The best of ten evaluations then plays fresh episodes.
"""

import argparse
import copy
import time
from functools import partial
from typing import Any

import gymnasium as gym
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.callbacks import ConvertCallback

from lit_rl.envs.diagnose.text import filter_for_constant_text
from lit_rl.envs.task import Task

from learners import FIRST_EPISODE, scores
from results import ONLY_THE_TASK

EVALUATIONS, EPISODES, FRESH_EPISODES = 10, 5, 20
LONGEST_EPISODE = 1_000


def make_env(env_id: str) -> gym.Env[Any, Any]:
    """Flat where it has images, which are too small here for SB3's convolutions."""
    task = Task(env_id, {}, [], None)
    if wrapper := filter_for_constant_text(task):
        task.wrappers = [wrapper]
    return gym.wrappers.FlattenObservation(task.wrap(task.make(render=False)))


def train_and_score(env_id: str, seconds: float, seed: int) -> tuple[str, int, float]:
    """The algorithm's name, its steps and its score."""
    scoring = gym.wrappers.TimeLimit(make_env(env_id), LONGEST_EPISODE)
    algorithm: Any = sb3.SAC if isinstance(scoring.action_space, gym.spaces.Box) else sb3.PPO
    model = algorithm("MlpPolicy", make_env(env_id), seed=seed, device="cpu")

    def predict(obs: Any, state: Any, **_: Any) -> Any:
        action = model.predict(obs, deterministic=True)[0]
        return action if action.ndim else int(action), state

    score = partial(scores, scoring, predict)
    candidates: list[tuple[float, Any]] = []
    due = time.process_time() + seconds / EVALUATIONS

    def go_on(*_: Any) -> bool:
        nonlocal due
        if (late := time.process_time() - due) >= 0:
            own = score(EPISODES, first=FIRST_EPISODE + FRESH_EPISODES)["return"]
            candidates.append((own, copy.deepcopy(model.policy.state_dict())))
            due = time.process_time() + seconds / EVALUATIONS - late
        return len(candidates) < EVALUATIONS

    model.learn(10**9, ConvertCallback(go_on))
    model.policy.load_state_dict(max(reversed(candidates), key=lambda one: one[0])[1])
    return algorithm.__name__, model.num_timesteps, score(FRESH_EPISODES)["return"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+", help=f"NAME is any of {', '.join(ONLY_THE_TASK)}")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name, seconds in (run.split("=") for run in options.runs):
        env_id = ONLY_THE_TASK[name][0].split()[0]
        algorithm, steps, score = train_and_score(env_id, float(seconds), options.seed)
        print(f"| {name} | {algorithm} | {seconds} s | {steps:,} | {score:.4g} |", flush=True)


if __name__ == "__main__":
    main()
