"""Seeded play of a task that leaves no trace."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from lit_rl.envs.adapters.environment import Environment
from lit_rl.envs.task import Task
from lit_rl.support.seeding import generator_for, globals_untouched, seed_globals


@contextmanager
def seeded_trial(task: Task) -> Iterator[tuple[Environment, np.random.Generator]]:
    """An environment, and a generator for its actions."""
    with globals_untouched():
        seed_globals(generator := generator_for(0))
        with closing(task.open()) as environment:
            start = environment.layers.state()
            yield environment, generator
            environment.layers.go_back(start)  # the user may have lent us the one that will train
