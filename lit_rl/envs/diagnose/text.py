"""Parts of an observation that no network can read, such as MiniGrid's mission."""

from contextlib import closing
from typing import Any

import gymnasium as gym
from gymnasium.spaces import Dict

from lit_rl.envs.task import Task
from lit_rl.support.seeding import generator_for, globals_untouched, seed_globals

EPISODES, STEPS = 30, 20


def filter_for_constant_text(task: Task) -> dict[str, Any] | None:
    """The wrapper that drops a Dict's texts, if random play never sees one of them change."""
    with globals_untouched(), closing(task.make(render=False)) as env:
        if not (isinstance(env, gym.Env) and isinstance(env.observation_space, Dict)):
            return None
        seed_globals(generator_for(0))
        env.action_space.seed(0)
        seen = []
        for seed in range(EPISODES):
            seen.append(env.reset(seed=seed)[0])
            for _ in range(STEPS):
                observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
                seen.append(observation)
                if terminated or truncated:
                    break
        keys = list(env.observation_space.keys())
    texts = [key for key in keys if isinstance(seen[0][key], str)]
    if len(texts) in (0, len(keys)) or len({tuple(one[k] for k in texts) for one in seen}) > 1:
        return None
    kept = {"filter_keys": [key for key in keys if key not in texts]}
    return {"class_path": "gymnasium.wrappers.FilterObservation", "init_args": kept}
