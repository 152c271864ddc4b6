"""A time limit that an environment keeps by itself, and so does not declare."""

import numpy as np

from lit_rl.envs.diagnose.facts import Facts
from lit_rl.envs.diagnose.trial import seeded_trial
from lit_rl.envs.task import Task

MOST_STEPS = 400


def longest_episode(task: Task, facts: Facts) -> int | None:
    """It may play for longer than a first look does, which every model pays for."""
    is_settled = facts.longest_episode or facts.is_vector
    return facts.longest_episode if is_settled else _undeclared_limit(task)


def _undeclared_limit(task: Task) -> int | None:
    """The length at which two episodes of random play are both truncated, if none is longer."""
    with seeded_trial(task) as (environment, generator):
        obs = environment.reset(0)
        length, longest, cut = 0, 0, list[int]()
        for time in range(MOST_STEPS):
            step = environment.step(environment.random_action(generator, obs))
            obs, longest = step.obs, max(longest, length := length + 1)
            if step.done:
                cut += [length] * (not np.all(step.terminated))
                if len(cut) == 2:
                    break
                obs, length = environment.reset(time + 1), 0
    return longest if cut == [longest, longest] else None
