import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from lit_rl import BootstrappedDQN
from lit_rl.envs.batch.player import Player
from lit_rl.envs.task import Task
from lit_rl.experience.replay.storage import Layout
from lit_rl.storage.plain_state import pack, unpack
from tests.support import assert_resumes_exactly, fit

BREAKOUT = "BreakoutNoFrameskip-v4"


def game(env_id=BREAKOUT, evaluation=False, **kwargs):
    return Task(env_id, kwargs, (), None).open(evaluation=evaluation)


def play(environment, choose, most=3000):
    environment.reset(0)
    steps = [environment.step(np.array(choose()))]
    while not steps[-1].done and len(steps) < most:
        steps.append(environment.step(np.array(choose())))
    return steps


@pytest.mark.parametrize("env_id", [BREAKOUT, "ALE/Breakout-v5"])
def test_a_step_is_four_frames_under_either_id(env_id):
    environment = game(env_id)
    first, ale = environment.reset(0), environment.env.unwrapped.ale
    before = ale.getEpisodeFrameNumber()
    second = environment.step(np.array(2)).obs
    assert ale.getEpisodeFrameNumber() - before == 4
    assert (first.shape, first.dtype) == ((4, 84, 84), np.uint8)
    assert (first == first[0]).all() and np.array_equal(second[:3], first[1:])
    assert environment.time_limit == 27_000
    assert Layout.of(environment.spaces).bytes_per_transition == pytest.approx(7100, rel=0.01)


def test_in_training_a_lost_life_terminates_while_the_game_goes_on():
    steps = play(game(), lambda: 1)
    assert sum(step.terminated for step in steps) == 5
    assert [step.done for step in steps].index(True) == len(steps) - 1


def test_evaluation_plays_a_whole_game_without_stalling():
    steps = play(game(evaluation=True), lambda: 0)
    assert steps[-1].done and sum(step.terminated for step in steps) == 1


@pytest.mark.parametrize("evaluation", [False, True])
def test_only_trainings_reward_is_clipped_and_never_the_score(evaluation):
    steps = play(game("SpaceInvadersNoFrameskip-v4", evaluation), lambda: 1, most=250)
    best = max(steps, key=lambda step: step.score)
    assert best.score >= 5 and best.reward == (best.score if evaluation else 1)


@pytest.mark.parametrize("env_id", ["ALE/Breakout-v5", "MinAtar/Breakout-v1"])
def test_a_later_episode_with_sticky_actions_is_restored_in_a_fresh_emulator(env_id):
    actions = np.random.default_rng(0)
    player, fresh = (Player(game(env_id), np.random.default_rng(0)) for _ in range(2))
    for _ in range(6):
        player.begin()
        for action in actions.integers(3, size=5):
            player.step(action)
        assert fresh.load_state_dict(unpack(pack(player.state_dict())))
        for action in actions.integers(3, size=25):
            assert np.array_equal(player.step(action).obs, fresh.step(action).obs)


def test_sticky_actions_are_those_of_the_id():
    def paddle_path(env_id):
        moves = iter([2, 3] * 20)
        return np.array([step.obs for step in play(game(env_id), lambda: next(moves), most=40)])

    assert not np.array_equal(paddle_path(BREAKOUT), paddle_path("ALE/Breakout-v5"))


def test_ob2i_on_the_real_game_resumes_exactly():
    sizes = {"hidden_sizes": [4], "num_heads": 2, "batch_size": 2, "buffer_size": 40}
    schedule = {"learning_starts": 30, "total_steps": 64, "eval_max_steps": 2}
    variant = {"ebu": {"max_length": 5}, "bonus": True}
    assert_resumes_exactly(BootstrappedDQN, 48, env=BREAKOUT, **sizes, **schedule, **variant)


def test_a_replay_too_large_for_memory_is_refused_with_the_figures(tmp_path):
    model = BootstrappedDQN(env=BREAKOUT, hidden_sizes=[4], buffer_size=1e9, total_steps=2e9)
    with pytest.raises(ValueError, match=r"needs 7,071\.0 GB, but this machine has"):
        fit(model)
    assert not (tmp_path / "logs").exists()


def test_deep_sea_pays_only_for_going_right_at_every_step():
    env = gym.make("lit_rl/DeepSea-v0", size=6)
    rights = env.unwrapped.action_for_right.diagonal()
    assert set(rights) == {0, 1}

    def total(actions):
        env.reset()
        steps = [env.step(action) for action in actions]
        assert [step[2] for step in steps] == [False] * 5 + [True]
        return sum(step[1] for step in steps)

    assert total(rights) == pytest.approx(0.99)
    assert total([*rights[:-1], 1 - rights[-1]]) == pytest.approx(-0.05 / 6)
    assert total(1 - env.unwrapped.action_for_right[:, 0]) == 0


@pytest.mark.slow
def test_the_torso_stays_alive_through_the_first_updates_on_pong():
    """From torch's initial weights, fewer than five channels are left by now."""
    short = {"learning_starts": 1000, "total_steps": 1500, "updates_per_step": 1}
    model = BootstrappedDQN(env="PongNoFrameskip-v4", num_heads=4, **short)
    fit(model, limit_val_batches=0, enable_checkpointing=False)
    steps = play(game("PongNoFrameskip-v4"), lambda: np.random.randint(6), most=200)
    frames = torch.from_numpy(np.stack([step.obs for step in steps]))
    with torch.no_grad():
        channels = model.q.torso(frames).view(-1, 64)
        assert (channels.amax(0) > 0).sum() > 30 and model.q(frames).std(1).mean() > 1e-3


@pytest.mark.parametrize(
    "env_id, given, frames",
    [
        ("Breakout-v4", {}, {2, 3, 4}),
        ("Breakout-v0", {"frameskip": 4}, {4}),
        ("SpaceInvadersDeterministic-v4", {}, {3}),
        ("PongDeterministic-v4", {"frameskip": [5, 7]}, {5, 6}),
    ],
)
def test_an_older_id_keeps_its_own_frame_skip(env_id, given, frames):
    player, fresh = (Player(game(env_id, **given), np.random.default_rng(0)) for _ in range(2))
    player.begin()
    ale, counts = player.environment.env.unwrapped.ale, []
    for _ in range(30):
        player.step(2)
        counts.append(ale.getEpisodeFrameNumber())
    assert set(np.diff(counts)) == frames
    assert fresh.load_state_dict(unpack(pack(player.state_dict())))


@pytest.mark.slow
def test_an_older_id_is_found_without_importing_ale_py_first():
    command = [sys.executable, Path(__file__).parents[2] / "cli.py", "check"]
    done = subprocess.run([*command, "--model.env", "Breakout-v4"], capture_output=True, text=True)
    assert done.returncode == 0 and "BootstrappedDQN" in done.stdout
