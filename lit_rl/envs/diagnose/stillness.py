"""Whether a task's picture stands still but for a few things in it, by what random play shows."""

import numpy as np

from lit_rl.envs.diagnose.trial import seeded_trial
from lit_rl.envs.task import Task

STEPS = 100


def changing_share(task: Task) -> float:
    """The share of an observation's values that a usual step changes."""
    shares = []
    with seeded_trial(task) as (environment, generator):
        obs = environment.reset(0)
        for time in range(STEPS):
            before = np.array(obs)  # an environment may draw into the same array again
            step = environment.step(environment.random_action(generator, obs))
            shares.append(np.mean((obs := step.obs) != before))
            if not environment.size and step.done:
                obs = environment.reset(time + 1)
    return float(np.median(shares))
