from contextlib import closing

import numpy as np
import pytest
import torch

from lit_rl.envs.adapters.environment import Environment, Feedback
from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.batch.protocol import GroupPlan
from lit_rl.envs.batch.workers import open_envs
from lit_rl.experience.actor import Actor
from lit_rl.experience.collector import Collector
from lit_rl.graphs.tracing import trace
from tests.tiny_envs import Drift


class TwoParts(Environment):
    """Shows the time as a vector and as a picture, for three steps."""

    spaces = AgentSpaces(Drift.observation_space, Drift.action_space)

    def __init__(self):
        super().__init__(None)

    def open(self, index):
        return TwoParts()

    def reset(self, seed):
        self.time = -1
        return self.step(None).obs

    def step(self, action):
        self.time += 1
        obs = {"vector": np.float32([self.time]), "image": np.full((2, 2), self.time, np.uint8)}
        return Feedback(obs, 1.0, 1.0, False, self.time == 3, {})


def act(obs, memory):
    return obs["vector"] + obs["image"].sum((1, 2))[:, None], memory + 1


def for_one(vector, image, memory, level):
    return [vector + image.sum(), memory + 1]


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("num_workers", [0, 2])
def test_the_collector_carries_named_arrays_and_memory(num_workers, traced):
    with closing(open_envs(GroupPlan(TwoParts(), 2, 0), num_workers)) as envs:
        collector = Collector(envs, 1)
        collector.begin()
        if traced:
            example = [
                *map(torch.tensor, collector.obs.values()),
                torch.zeros(2, 1),
                torch.zeros(2),
            ]
            graph, _ = trace(for_one, [rows[0] for rows in example])
            steps, _ = collector.start_playing(Actor(graph, []), 1, 0, 5, 0, False)()
        else:
            steps, _ = collector.play(act, 5, 0)
    assert steps.obs["image"].dtype == np.uint8 and steps.obs["image"].shape == (5, 2, 2, 2)
    assert steps.action[:, 1, 0].tolist() == [0, 5, 10, 0, 5]
    assert steps.next_obs["vector"][:, 1, 0].tolist() == [1, 2, 3, 1, 2]
    assert steps.memory[:, 1, 0].tolist() == [0, 1, 2, 0, 1]
