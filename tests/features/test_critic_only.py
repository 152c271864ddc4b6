"""What only critics see reaches every critic, and no actor."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv

from lit_rl import DDPG, MADDPG, MAPPO, PPO, SAC, TD3, TRPO, BootstrappedDQN
from lit_rl.cli import main
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import each, stack
from tests.support import fit, same_weights, seeded

VECTORS = {"a_secret": Box(-1, 1, (2,)), "seen": Box(-1, 1, (3,)), "z_choice": Discrete(3)}
IMAGES = {"map": Box(0, 255, (1, 8, 8), np.uint8), "camera": Box(0, 255, (1, 8, 8), np.uint8)}
PRIVATE = ["a_secret", "z_choice", "map"]
REPLAY = {"total_steps": 16, "learning_starts": 8, "batch_size": 4, "updates_per_step": 0.5}
ROLLOUT = {"total_steps": 16, "batch_size": 8, "epochs": 1}


class Secrets(gym.Env):
    """``salt`` changes only what is private."""

    action_space = Box(-1, 1, (1,))

    def __init__(self, images=False, salt=0):
        self.observation_space, self.salt = Dict(VECTORS | (IMAGES if images else {})), salt

    def observe(self):
        seed = int(self.np_random.integers(2**20))
        for name, space in self.observation_space.items():
            space.seed(seed + self.salt * (name in PRIVATE))
        return self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), float(action[0]), False, self.np_random.random() < 0.3, {}


class SecretTeam(ParallelEnv):
    possible_agents: ClassVar = ["agent_0", "agent_1"]

    def __init__(self, **arguments):
        self.own = Secrets(**arguments)
        self.observation_spaces = dict.fromkeys(self.possible_agents, self.own.observation_space)
        self.action_spaces = dict.fromkeys(self.possible_agents, self.own.action_space)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, self.own.reset(seed=seed)[0]), {}

    def step(self, actions):
        *outcome, _ = self.own.step(actions["agent_0"])
        return *(dict.fromkeys(self.agents, part) for part in outcome), {}


class Flat(torch.nn.Module):
    def __init__(self, obs_shapes):
        super().__init__()
        self.layer = torch.nn.Linear(sum(map(np.prod, obs_shapes.values())), 4)

    def forward(self, parts):
        return self.layer(torch.cat([part.flatten(1) for part in parts.values()], 1))


def made(algorithm, images=False, salt=0, **more):
    is_team = algorithm in (MADDPG, MAPPO)
    budget = ROLLOUT if algorithm in (PPO, TRPO, MAPPO) else REPLAY
    task = {
        "env": SecretTeam if is_team else Secrets,
        "env_kwargs": {"images": images, "salt": salt},
    }
    private = PRIVATE[: 2 + images]
    return seeded(
        algorithm,
        **task,
        **budget,
        critic_only=private,
        hidden_sizes=[8],
        num_envs=1,
        normalize_obs=True,
        **more,
    )


CASES = [
    *((algorithm, {}) for algorithm in (SAC, DDPG, TD3, PPO, TRPO, MADDPG, MAPPO)),
    (SAC, {"images": True, "categorical": True}),
    (PPO, {"images": True, "recurrent": {"size": 4}}),
    (MAPPO, {"images": True, "recurrent": {"size": 4}, "central_critic": False}),
    (TD3, {"images": True, "encoder": Flat}),
]


@pytest.mark.parametrize(("algorithm", "more"), CASES)
def test_it_changes_what_is_learned_and_never_an_action_or_a_memory(algorithm, more):
    model, salted = (fit(made(algorithm, salt=salt, **more)) for salt in (0, 1))
    weights = [dict(one.named_parameters()) for one in (model, salted)]
    assert any(not torch.equal(weights[0][k], weights[1][k]) for k in weights[0] if "critic" in k)

    memory = np.ones((1, model.memory_size), np.float32)
    seen = [stack([one.task.open().reset(5)]) for one in (model, salted)]
    assert not all(np.array_equal(*pair) for pair in zip(*map(parts_of, seen), strict=True))
    first, second = (model.policy(obs, memory) for obs in seen)
    assert np.array_equal(first[0], second[0]) and np.array_equal(first[1], second[1])

    shown = Secrets(more.get("images", False)).reset(seed=5)[0]
    shown = {name: part for name, part in shown.items() if name not in PRIVATE}
    action, _ = model.predict(
        {"agent_0": shown, "agent_1": shown} if model.spaces.agents else shown, memory
    )
    assert np.allclose(
        np.ravel(each(np.ravel, action)["agent_1"] if model.spaces.agents else action),
        first[0].ravel()[-1],
    )


def parts_of(obs):
    return obs.values() if isinstance(obs, dict) else [obs]


@pytest.mark.parametrize("out", ["policy.c", pytest.param("policy.onnx", marks=pytest.mark.slow)])
def test_an_export_does_not_ask_for_it(out, capsys):
    model = fit(made(PPO, images=True, recurrent={"size": 4}))
    main(["export", "--ckpt_path", str(model.run_dir / "checkpoints/best.ckpt"), "--out", out])
    inputs = capsys.readouterr().out.partition("Inputs:")[2]
    assert "seen" in inputs and "camera" in inputs and not any(name in inputs for name in PRIVATE)


def test_workers_change_nothing():
    assert same_weights(fit(made(PPO)), fit(made(PPO, num_workers=1)))


@pytest.mark.parametrize(
    ("algorithm", "env", "keys", "message"),
    [
        (PPO, Secrets, ["secret"], "has the keys a_secret, seen, z_choice. Did you mean a_secret"),
        (MAPPO, SecretTeam, ["sen"], "Did you mean seen"),
        (PPO, Secrets, list(VECTORS), "leaves the actor nothing"),
        (SAC, "Pendulum-v1", "critic", "the observation is no Dict"),
        (BootstrappedDQN, Secrets, ["a_secret"], "cannot learn"),
    ],
)
def test_keys_that_do_not_fit_are_refused(algorithm, env, keys, message):
    with pytest.raises(UserError, match=message):
        algorithm(env=env, critic_only=keys)
