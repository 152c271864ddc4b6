"""What a function does to its vector environment holds, and Atari's scores are the game's."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from lightning.pytorch.callbacks import LambdaCallback

from lit_rl import PPO
from lit_rl.envs.task import Task
from lit_rl.support.messages import UserError
from tests.own_envs import Counter, model_on
from tests.support import fit, logged


def sets(envs):
    envs.set_attr("pay", [2.0, 2.0])


def calls(envs):
    envs.call("raise_pay", 1)


def reaches_in(envs):
    for member in envs.envs:
        member.pay = 2.0


def wraps(envs):
    envs.envs[:] = [gym.wrappers.TransformReward(one, lambda r: 2 * r) for one in envs.envs]


@pytest.mark.parametrize(
    ("loop", "change"),
    [(SyncVectorEnv, one) for one in (sets, calls, reaches_in, wraps)] + [(AsyncVectorEnv, calls)],
)
def test_a_factorys_changes_hold_in_training_and_evaluation(loop, change):
    def make(discrete):
        change(envs := loop([Counter] * 2))
        return envs

    model = fit(model_on(PPO, make))
    assert {*logged(model, "train/return").values(), *logged(model, "eval/return").values()} == {10}


def test_a_loop_that_is_left_alone_is_still_opened_one_by_one():
    task = Task(lambda: gym.make_vec("Pendulum-v1", 3), {}, [], None)
    assert task.open().size is None and len(task.members) == 3


def test_a_vector_environments_own_limit_counts_and_not_its_specs():
    task = Task(lambda: gym.make_vec("CartPole-v1", 2, max_episode_steps=70_000), {}, [], None)
    assert task.open().time_limit == 70_000


class Levels(Counter):
    def next_level(self):
        self.reset()


@pytest.mark.parametrize("is_vector", [False, True])
def test_a_method_that_resets_ends_the_episode_and_step_is_refused(is_vector):
    def make(discrete):
        return gym.vector.VectorWrapper(SyncVectorEnv([Levels])) if is_vector else Levels()

    def interfere(_, model, *__):
        model.train_envs.call("next_level")
        with pytest.raises(UserError, match="behind the run's back"):
            model.train_envs.call("step", 0)

    model, firsts = model_on(PPO, make, normalize_obs=False), []
    model.learn = lambda rollout: firsts.append(rollout.obs[0].item()) or {}
    fit(model, callbacks=LambdaCallback(on_train_batch_end=interfere))
    assert firsts == [0] * 4


@pytest.mark.slow
def test_ale_pys_vector_environment_is_learned_from_clipped_and_scored_whole():
    def make():
        from ale_py.vector_env import AtariVectorEnv

        return AtariVectorEnv("space_invaders", 1, num_threads=1, episodic_life=True)

    def first_game(evaluation):
        environment, steps = Task(make, {}, [], None).open(evaluation=evaluation), []
        environment.reset(0)
        while not (steps and steps[-1].done):
            steps.append(environment.step(np.ones(1, np.int64)))
        return steps

    life, game = first_game(False), first_game(True)
    assert max(step.reward for step in life) == 1 and max(step.score for step in life) >= 5
    assert life[-1].info["lives"] > 0 == game[-1].info["lives"]
    lent = make()
    with pytest.raises(UserError, match="made inside the function"):
        Task(lambda: lent, {}, [], None).open()
