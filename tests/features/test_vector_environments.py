"""Masks, images and goals from a vector environment that steps as one, in each autoreset mode."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

from lit_rl import PPO, SAC, BootstrappedDQN
from lit_rl.support.messages import UserError
from tests.families import FAMILIES, name_of
from tests.feature_envs import Lamp, Line, Shelves
from tests.support import fit, seeded

in_each_mode = pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)


def vector_of(make, mode, limits=(2, 3), kind=VectorWrapper):
    """The limits differ, so that one episode ends while the other goes on."""
    makers = [lambda n=n: gym.wrappers.TimeLimit(make(), n) for n in limits]
    return lambda: kind(SyncVectorEnv(makers, autoreset_mode=mode))


def batches_of(algorithm, env, **more):
    arguments = {**FAMILIES[algorithm], "max_episode_steps": None, "normalize_obs": False}
    arguments |= {"n_step": 1} if algorithm is SAC else {}
    model, batches = seeded(algorithm, **arguments | {"env": env} | more), []
    learn = model.learn
    model.learn = lambda batch: batches.append(batch) or learn(batch)
    assert fit(model).progress.updates
    return batches


class Telling(Shelves):
    """Its observation is its mask, so that a stored mask can be held to its own state."""

    observation_space = gym.spaces.MultiBinary(4)

    def show(self):
        _, info = super().show()
        return self.mask.astype(np.int8), info


@in_each_mode
@pytest.mark.parametrize("source", ["method", "info"])
@pytest.mark.parametrize("algorithm", [PPO, BootstrappedDQN], ids=name_of)
def test_each_mask_belongs_to_its_own_state(algorithm, source, mode):
    env = vector_of(lambda: Telling(source), mode)
    for batch in batches_of(algorithm, env, action_masks=True):
        assert torch.equal(batch.obs["action_mask"], batch.obs["vector"].bool())
        assert batch.obs["action_mask"].gather(-1, batch.action[..., None]).all()
        shown, stored = batch.next_obs["vector"].bool(), batch.next_obs["action_mask"]
        is_known = shown.any(-1)
        if (source, mode) == ("method", AutoresetMode.SAME_STEP):  # reset before it can be asked
            is_known &= ~stored.all(-1)
        assert torch.equal(stored[is_known], shown[is_known]) and stored[~is_known].all()


@in_each_mode
def test_a_mask_in_the_observation_is_obeyed(mode):
    env = vector_of(lambda: Shelves("observation", joint=True), mode)
    assert batches_of(PPO, env, action_masks=True)  # it fails on a forbidden action


class Unmasked(Shelves):
    """Gives no mask with its final state."""

    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, {} if self.time == 3 else info


@in_each_mode
def test_a_final_state_needs_no_mask(mode):
    assert batches_of(PPO, vector_of(lambda: Unmasked("info"), mode, (3, 3)), action_masks=True)


class Stuck(Shelves):
    """Allows nothing at the start of an episode that no seed began."""

    def reset(self, *, seed=None, options=None):
        obs, info = super().reset(seed=seed)
        return obs, {"action_mask": info["action_mask"] * (seed is not None)}


@in_each_mode
def test_a_first_state_that_allows_nothing_is_refused(mode):
    with pytest.raises(UserError, match="allows nothing"):
        batches_of(PPO, vector_of(lambda: Stuck("info"), mode), action_masks=True)


@in_each_mode
@pytest.mark.parametrize("algorithm", [PPO, SAC], ids=name_of)
def test_an_image_stays_with_its_vector_its_reward_and_its_final_frame(algorithm, mode):
    env = vector_of(lambda: Lamp(switch=True), mode)
    for batch in batches_of(algorithm, env):
        image = batch.obs["image.camera"]
        assert image.dtype == torch.uint8 and image.shape[-3:] == (3, 8, 8)
        assert torch.equal(image, batch.next_obs["image.camera"])
        answer = (image[..., 0, -1, 0] > 0) ^ (batch.obs["vector"][..., 0] > 0)
        said = (batch.action[..., 0].clamp(-1, 1) + 1) / 2
        torch.testing.assert_close(batch.reward, 1 - (said - answer.float()).abs())


class Judging(VectorWrapper):
    def compute_reward(self, achieved, desired, info):
        return Line().compute_reward(achieved, desired, info)


@in_each_mode
@pytest.mark.parametrize("kind", [Judging, VectorWrapper], ids=["its own", "its members'"])
def test_hindsight_pays_by_compute_reward(kind, mode):
    batches = batches_of(SAC, vector_of(Line, mode, kind=kind), her=True)
    for batch in batches:
        reached, goal = batch.next_obs.chunk(2, -1)
        torch.testing.assert_close(reached, batch.obs[:, :2] + 0.25 * batch.action)
        assert torch.equal(batch.reward, ((reached - goal).norm(dim=-1) < 0.05).float() - 1)
    assert sum((batch.reward == 0).sum() for batch in batches) > len(batches)


def test_hindsight_refuses_a_reward_that_reads_a_vector_environments_info():
    env = vector_of(lambda: Line(fee=0.1), AutoresetMode.NEXT_STEP)
    with pytest.raises(UserError, match="cannot keep a vector environment's info"):
        SAC(env=env, her=True)
