"""The tasks that the presets of these features learn."""

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from lit_rl.envs.examples.cartpole_positions import CartPolePositions
from lit_rl.envs.examples.packing import Packing
from lit_rl.envs.scripted_car import DATASET, write_dataset


def test_cartpole_shows_only_its_positions():
    ours, whole = CartPolePositions(), gym.make("CartPole-v1")
    check_env(ours, skip_render_check=True)
    assert (ours.reset(seed=1)[0] == whole.reset(seed=1)[0][::2]).all()
    assert (ours.step(1)[0] == whole.step(1)[0][::2]).all()


def test_packings_two_forms_are_one_task_whose_mask_forbids_just_what_does_not_fit():
    joint, discrete, generator = Packing(), Packing(discrete=True), np.random.default_rng(0)
    joint.reset(seed=0), discrete.reset(seed=0)
    is_over = False
    while not is_over:
        first, second = joint.action_masks().reshape(2, 4)
        allowed = discrete.action_masks()
        assert allowed.tolist() == [a and b for a in first for b in second]
        for truck in (~first).nonzero()[0]:
            with pytest.raises(ValueError, match="too full"):
                joint.step([truck, 0])
        action = generator.choice(allowed.nonzero()[0])
        obs, reward, is_over, *_ = joint.step(divmod(action, 4))
        same_obs, same_reward, *_ = discrete.step(action)
        assert obs in joint.observation_space and (obs == same_obs).all() and reward == same_reward
    assert not allowed.all()


def test_the_scripted_car_arrives_in_each_of_twenty_episodes(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    write_dataset()
    write_dataset()
    assert [one.terminations[-1] for one in minari.load_dataset(DATASET)] == [True] * 20
