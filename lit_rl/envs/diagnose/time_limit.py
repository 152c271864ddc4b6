"""A time limit that an environment keeps by itself, and so does not declare."""

from contextlib import closing

import numpy as np

from lit_rl.envs.task import Task
from lit_rl.support.seeding import generator_for, globals_untouched, seed_globals

MOST_STEPS = 400


@globals_untouched()
def undeclared_limit(task: Task) -> int | None:
    """The length at which two episodes of random play are both truncated, if none is longer."""
    seed_globals(generator := generator_for(0))
    with closing(task.open()) as environment:
        start, obs = environment.layers.state(), environment.reset(0)
        length, longest, cut = 0, 0, list[int]()
        for time in range(MOST_STEPS):
            step = environment.step(environment.random_action(generator, obs))
            obs, longest = step.obs, max(longest, length := length + 1)
            if step.done:
                cut += [length] * (not np.all(step.terminated))
                if len(cut) == 2:
                    break
                obs, length = environment.reset(time + 1), 0
        environment.layers.go_back(start)
    return longest if cut == [longest, longest] else None
