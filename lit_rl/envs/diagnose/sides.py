"""Whether two sides' rewards are opposed, by what random play earns."""

from typing import Any

import numpy as np

from lit_rl.envs.diagnose.trial import seeded_trial
from lit_rl.envs.task import Task
from lit_rl.support.devices import on_host

MOST_STEPS, MOST_STEPS_OF_A_BATCH = 2_000, 100
ENOUGH_PAID_STEPS, ENOUGH_EPISODES = 12, 8
CLEAR_CORRELATION = 0.5


def are_opposed(task: Task) -> bool | None:
    """None where the steps do not tell, as when random play is never paid."""
    with seeded_trial(task) as (environment, generator):
        spaces: Any = environment.spaces
        if not spaces.agents or (sides := spaces.sides()) is None:
            return False
        to_sides = np.eye(2)[sides] / np.bincount(sides)
        obs = environment.reset(0)
        totals, paid, returns = np.zeros((environment.size or 1, 2)), np.zeros((0, 2)), list[Any]()
        for time in range(MOST_STEPS_OF_A_BATCH if environment.size else MOST_STEPS):
            step = environment.step(environment.random_action(generator, obs))
            reward = np.atleast_2d(on_host(step.score)) @ to_sides
            totals, done = totals + reward, np.atleast_1d(on_host(step.done))
            paid, returns = np.vstack([paid, reward[reward.all(1)]]), [*returns, *totals[done]]
            totals[done], obs = 0, getattr(environment, "obs", step.obs)
            if _are_alike(np.abs(paid)):
                break  # each is paid as much as the other, so the signs tell
            if not environment.size and step.done:
                obs = environment.reset(time + 1)
    return _verdict(paid, np.reshape(returns, (-1, 2)))


def _are_alike(paid: np.ndarray) -> bool:
    return len(paid) >= ENOUGH_PAID_STEPS and np.allclose(paid[:, 0], paid[:, 1], rtol=0.5)


def _verdict(paid: np.ndarray, returns: np.ndarray) -> bool | None:
    """``paid`` holds the two sides' rewards at the steps that paid both."""
    if len(paid) > 1 and np.mean(paid.prod(1) < 0) > 0.9:
        return True
    if len(returns) >= ENOUGH_EPISODES and returns.std(0).all():
        correlation = np.corrcoef(returns.T)[0, 1]
        return bool(correlation < 0) if abs(correlation) > CLEAR_CORRELATION else None
    return False if _are_alike(paid) else None
