"""A preset of ours and a peer, trained on one thread and scored on the same episodes."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
from lightning import Trainer, seed_everything
from lightning.pytorch.callbacks import LambdaCallback
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import lit_rl
from lit_rl.envs.task import Task
from lit_rl.settings.presets import read_preset
from lit_rl.support.imports import import_object

FIRST_EPISODE = 1_000_000
Predict = Callable[..., tuple[Any, Any]]
Watcher = Callable[[int, Predict], bool]
"""Hears the steps so far and the policy, and says whether to go on."""


def to_the_end(steps: int, predict: Predict) -> bool:
    return True


@dataclass
class Preset:
    name: str
    changes: dict[str, Any] = field(default_factory=dict)

    def read(self) -> tuple[Any, dict[str, Any]]:
        algorithm, arguments = read_preset(self.name)
        return getattr(lit_rl, algorithm), arguments | self.changes

    def make_env(self) -> gym.Env[Any, Any]:
        _, given = self.read()
        task = Task(given["env"], given.get("env_kwargs", {}), given.get("env_wrappers", ()), None)
        env: gym.Env[Any, Any] = task.wrap(task.make(render=False))
        return env

    def train(self, _: "Preset", seed: int, watcher: Watcher = to_the_end) -> Predict:
        algorithm, arguments = self.read()
        unwatched = {"eval_every": 0, "eval_episodes": 1, "eval_max_steps": 1}
        seed_everything(seed, verbose=False)
        model = algorithm(**arguments | unwatched, num_threads=1)
        predict: Predict = model.predict

        def watch(trainer: Trainer, *args: Any) -> None:
            trainer.should_stop |= not watcher(model.progress.steps, predict)

        with tempfile.TemporaryDirectory() as folder:
            watching = LambdaCallback(on_train_batch_end=watch)
            Trainer(default_root_dir=folder, accelerator="cpu", callbacks=watching).fit(model)
        return predict


@dataclass
class Peer:
    algorithm: Any
    """A class, or the import path of one that may not be installed."""
    policy: str
    arguments: dict[str, Any] = field(default_factory=dict)
    num_envs: int = 1
    normalize: bool = False
    wrapper: Any = None
    total_steps: int | None = None
    """By default the preset's."""

    def train(self, task: Preset, seed: int, watcher: Watcher = to_the_end) -> Predict:
        envs: Any = make_vec_env(task.make_env, self.num_envs, seed, wrapper_class=self.wrapper)
        if self.normalize:
            envs = VecNormalize(envs, gamma=self.arguments.get("gamma", 0.99))
        if is_named := isinstance(self.algorithm, str):  # JAX takes a thread for each core
            psutil.Process().cpu_affinity([psutil.Process().cpu_num()])
        algorithm = import_object(self.algorithm, "The peer") if is_named else self.algorithm
        model = algorithm(self.policy, envs, seed=seed, device="cpu", **self.arguments)
        seen = self.wrapper(task.make_env()).observation if self.wrapper else lambda obs: obs

        def predict(obs: Any, state: Any, **mask: Any) -> Any:
            obs = envs.normalize_obs(seen(obs)) if self.normalize else seen(obs)
            return model.predict(obs, state, deterministic=True, **mask)

        watch = ConvertCallback(lambda *_: watcher(model.num_timesteps, predict))
        model.learn(self.total_steps or task.read()[1]["total_steps"], watch)
        return predict


def falling_from(start: float) -> Callable[[float], float]:
    return lambda share_left: start * share_left


def scores(
    env: gym.Env[Any, Any], predict: Predict, episodes: int, first: int = FIRST_EPISODE
) -> dict[str, float]:
    rows = [_play(env, predict, first + index) for index in range(episodes)]
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def _play(env: gym.Env[Any, Any], predict: Predict, seed: int) -> dict[str, float]:
    (obs, info), state, total, is_over = env.reset(seed=seed), None, 0.0, False
    ask = getattr(env.unwrapped, "action_masks", None)
    while not is_over:
        action, state = predict(obs, state, **({"action_masks": ask()} if ask else {}))
        obs, reward, terminated, truncated, info = env.step(action)
        total, is_over = total + float(reward), terminated or truncated
    return {"return": total} | ({"success": info["is_success"]} if "is_success" in info else {})
