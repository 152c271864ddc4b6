"""Speed cases for TRPO and PPO."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from lit_rl import PPO, TRPO
from lit_rl.envs.batch.protocol import GroupPlan
from lit_rl.envs.batch.workers import open_envs
from lit_rl.envs.suites.registry import find_spec
from lit_rl.experience.collector import Collector
from lit_rl.support.ranks import Ranks

from timing import LONG_RUN, Comparison, Learner, Ours, Peer, Stopwatch, rltools, sbx

CHEETAH = "HalfCheetahBulletEnv-v0"
NUM_ENVS = 4
BATCH = 2048
# sb3-contrib's defaults, in our names. It counts the full step among its 10 tries.
TRPO_SETTINGS = {"max_kl": 0.01, "cg_damping": 0.1, "cg_iterations": 15, "max_backtracks": 9}


def peers(algorithm: Any) -> list[Learner]:
    """With each of its two vector environments."""

    def make(kind: Any, **options: str) -> Any:
        env = find_spec(CHEETAH).id
        return make_vec_env(env, NUM_ENVS, vec_env_cls=kind, vec_env_kwargs=options)

    makers = partial(make, DummyVecEnv), partial(make, SubprocVecEnv, start_method="fork")
    return [Peer(algorithm, maker, {"n_steps": BATCH // NUM_ENVS}) for maker in makers]


@dataclass
class Collecting:
    """Rollouts alone, with the weights sent and the steps brought back."""

    num_workers: int

    def __call__(self, watch: Stopwatch, threads: int, folder: str) -> None:
        torch.set_num_threads(threads)
        model = TRPO(env=CHEETAH, num_envs=NUM_ENVS, batch_size=BATCH)
        with closing(open_envs(GroupPlan(model.task, NUM_ENVS, 0), self.num_workers)) as envs:
            experience = model.make_experience(Collector(envs, model.memory_size), Ranks(), 0)
            experience.begin()
            while model.progress.steps < watch.total_steps:
                experience.next_round()
                watch.read(model.progress.steps)


def against(name: str, peer: Any, algorithm: Any, **settings: Any) -> Comparison:
    ours = {"env": CHEETAH, "num_envs": NUM_ENVS, "num_workers": 2, "batch_size": BATCH}
    return Comparison(
        {name: peers(peer), "lit_rl": Ours(algorithm, {**ours, **settings})},
        warm_up=BATCH,
        lap=BATCH,
    )


def ppo_on_cartpole() -> Comparison:
    peer = partial(make_vec_env, "CartPole-v1", 8), {"n_steps": BATCH // 8}
    ours = {"env": "CartPole-v1", "num_envs": 8, "batch_size": BATCH}
    learners: dict[str, Learner] = {
        **sbx("PPO", *peer),
        "SB3": Peer(sb3.PPO, *peer),
        "lit_rl": Ours(PPO, {**ours, "total_steps": LONG_RUN}),
        "lit_rl, compile false": Ours(PPO, {**ours, "compile": False}),
    }
    return Comparison(learners, warm_up=2 * BATCH, lap=BATCH)


AS_RLTOOLS = {
    **{"env": "Pendulum-v1", "num_envs": 4, "batch_size": 4096, "minibatch_size": 256, "epochs": 2},
    **{"gamma": 0.9, "normalize_obs": True, "activation": "relu", "total_steps": LONG_RUN * 10},
}

CASES = {
    "ppo-rltools": Comparison(
        {**rltools("ppo"), "lit_rl": Ours(PPO, AS_RLTOOLS)}, 17 * 4096, lap=8192, threads=(1,)
    ),
    "ppo-cartpole": ppo_on_cartpole(),
    "trpo-halfcheetah": against("sb3-contrib", sb3_contrib.TRPO, TRPO, **TRPO_SETTINGS),
    "ppo-halfcheetah": against("SB3", sb3.PPO, PPO),
    "rollout-workers": Comparison(
        {"one worker": Collecting(1), "two workers": Collecting(2)},
        warm_up=BATCH,
        lap=BATCH,
        threads=(1,),
    ),
}
