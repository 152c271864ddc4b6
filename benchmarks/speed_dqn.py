"""Speed cases for Bootstrapped DQN on Atari."""

from typing import Any

import stable_baselines3 as sb3
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

from lit_rl import BootstrappedDQN
from lit_rl.envs.suites.registry import find_spec

from timing import Comparison, Ours, Peer

BREAKOUT = "BreakoutNoFrameskip-v4"
SHARED = {"buffer_size": 10_000, "learning_starts": 400, "batch_size": 32, "train_freq": 4}


def peer_env() -> Any:
    return VecFrameStack(make_atari_env(find_spec(BREAKOUT).id), 4)


def ours(**arguments: Any) -> Ours:
    return Ours(BootstrappedDQN, {"env": BREAKOUT, **SHARED, **arguments})


EPSILON = {"exploration_fraction": 0.05, "exploration_final_eps": 0.1}

CASES = {
    "dqn-breakout": Comparison(
        {
            "SB3": Peer(sb3.DQN, peer_env, {**SHARED, **EPSILON}, "CnnPolicy"),
            "lit_rl, one head": ours(num_heads=1),
        },
        warm_up=440,
        lap=60,
    ),
    "heads-breakout": Comparison(
        {"one head": ours(num_heads=1), "ten heads": ours(), "OB2I": ours(ebu=True, bonus=True)},
        warm_up=440,
        lap=40,
        threads=(2,),
    ),
}
