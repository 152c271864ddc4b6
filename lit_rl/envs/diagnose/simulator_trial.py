"""A few steps of a simulator, on the one instance that there is."""

from typing import Any

import numpy as np
import torch

from lit_rl.envs.adapters.environment import Feedback
from lit_rl.envs.simulators.batch import TensorBatch
from lit_rl.envs.simulators.environment import TensorEnvironment
from lit_rl.support.devices import on_host, send
from lit_rl.support.named_arrays import each, equal
from lit_rl.support.seeding import globals_untouched

STEPS = 8
ROWS_KEPT = 64


def try_simulator(environment: TensorEnvironment) -> tuple[list[Feedback], bool]:
    """Random steps of some environments as arrays, and whether its state repeats them."""
    (batch := TensorBatch(environment, 0, ())).begin()
    state, obs = environment.simulator.state(), environment.obs
    steps = _play(batch)
    if state is None:
        return steps, False
    environment.simulator.restore(state)
    environment.obs = obs
    pairs = zip(steps, _play(batch), strict=True)
    return steps, all(equal(a.obs, b.obs) and equal(a.reward, b.reward) for a, b in pairs)


@globals_untouched()
@torch.no_grad()
def _play(batch: TensorBatch) -> list[Feedback]:
    generator, steps = np.random.default_rng(0), []
    for time in range(STEPS):
        action = batch.environment.random_action(generator, batch.observe())
        step = batch.step(send(action, batch.device), time * batch.num_envs)
        parts = step.next_obs, step.reward, step.reward, step.terminated, step.done
        kept: Any = (each(lambda rows: on_host(rows[:ROWS_KEPT]), part) for part in parts)
        steps.append(Feedback._make([*kept, {}]))
    batch.ledger.check()
    return steps
