"""With only a task given, the algorithm and its settings follow from the task's facts."""

import re
import shlex

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium import spaces

import lit_rl
from lit_rl.cli import main
from lit_rl.experiments.choice import choose
from lit_rl.support.messages import UserError
from tests.algorithms.teams import Rivals
from tests.feature_envs import Line, Shelves
from tests.support import fit, seeded
from tests.tiny_envs import DRIFT, AnySpaces, Drift
from tests.tiny_runs import final_model, resume, run_folders, summary, tiny

SHORT = {"total_steps": 64, "eval_every": 0, "eval_episodes": 1, "max_episode_steps": 8}
SHORT |= {"batch_size": 16, "hidden_sizes": [8]}
PICTURE = spaces.Box(0, 255, (3, 84, 84), np.uint8)


def with_spaces(**given):
    return lambda: AnySpaces(**given)


@pytest.mark.parametrize(
    ("env", "algorithm", "arguments"),
    [
        (Drift, "SAC", {"normalize_obs": True}),
        (with_spaces(actions=spaces.Box(-np.inf, np.inf, (2,))), "PPO", {}),
        (with_spaces(actions=spaces.MultiDiscrete([2, 3])), "PPO", {}),
        (with_spaces(actions=spaces.Discrete(3)), "BootstrappedDQN", {"action_masks": False}),
        (Shelves, "BootstrappedDQN", {"action_masks": True, "normalize_obs": False}),
        (lambda: Shelves("info", joint=True), "PPO", {"action_masks": True}),
        (Line, "SAC", {"her": True}),
        (lambda: Line(discrete=True), "BootstrappedDQN", {"her": True}),
        (lambda: gym.make_vec("CartPole-v1", 4), "BootstrappedDQN", {"num_envs": 4}),
        (Rivals, "MAPPO", {}),
    ],
)
def test_each_kind_of_task_gets_an_algorithm_that_trains_on_it(env, algorithm, arguments, capsys):
    short = SHORT | ({} if algorithm.endswith("PPO") else {"learning_starts": 32})
    if "num_envs" in arguments:
        del short["max_episode_steps"]
    model = fit(lit_rl.auto(env, **short))
    assert type(model).__name__ == algorithm and model.progress.updates > 0
    assert {name: model.hparams[name] for name in arguments} == arguments
    assert f"Chose {algorithm} with the preset" in capsys.readouterr().out


@pytest.mark.parametrize(("limit", "gamma"), [(5, 0.9), (50, 0.96), (1000, 0.985)])
def test_the_discount_looks_no_further_than_half_an_episode(limit, gamma):
    assert choose({"env": DRIFT, "max_episode_steps": limit}).arguments["gamma"] == gamma


@pytest.mark.parametrize(
    ("lengths", "is_cut", "gamma"),
    [([50], True, 0.96), ([50], False, 0.985), ([9, 50], True, 0.985)],
)
def test_a_limit_that_the_environment_keeps_by_itself_counts_too(lengths, is_cut, gamma):
    class Counting(gym.Env):
        observation_space = action_space = spaces.Box(-1, 1, (1,))

        def reset(self, *, seed=None, options=None):
            self.left = lengths[0] if not seed else lengths[-1]
            return np.zeros(1, np.float32), {}

        def step(self, action):
            self.left -= 1
            return action, 0.0, not (self.left or is_cut), is_cut and not self.left, {}

    assert choose({"env": Counting}).arguments["gamma"] == gamma


@pytest.mark.parametrize(
    ("joints", "seconds", "expected"),
    [(5, 0.01, (3, 0.9, 0.05)), (6, 0.01, (1, 0.5, 0.02)), (6, 0.008, (5, 0.5, 0.05))],
)
def test_a_robot_with_many_joints_or_brief_steps_gets_less_lasting_noise(joints, seconds, expected):
    def robot():
        (env := AnySpaces(actions=spaces.Box(-1, 1, (joints,)))).dt = seconds
        return env

    arguments = choose({"env": robot}).arguments
    assert (arguments["n_step"], arguments["noise_correlation"], arguments["tau"]) == expected


@pytest.mark.parametrize(("side", "num_envs", "prioritized"), [(10, 32, None), (84, 20, True)])
def test_dqn_on_images_makes_fewer_updates_with_no_prior(side, num_envs, prioritized):
    shown = spaces.Box(0, 255, (3, side, side), np.uint8)
    env = with_spaces(observations=shown, actions=spaces.Discrete(3))
    arguments = choose({"env": env, "num_workers": 20}).arguments
    assert arguments["updates_per_step"] < 0.25 and arguments["prior_scale"] == 0
    assert arguments["normalize_reward"] and arguments["huber_delta"] == 100
    assert arguments["eval_episodes"] >= 10
    assert (arguments["num_envs"], arguments.get("prioritized")) == (num_envs, prioritized)


class Blinking(gym.Env):
    """So many rows of the picture change at each step, and all of them at a reset."""

    action_space = spaces.Discrete(3)

    def __init__(self, side=40, rows=2):
        self.observation_space, self.rows = spaces.Box(0, 255, (side, side), np.uint8), rows

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frame = self.np_random.integers(255, size=self.observation_space.shape, dtype=np.uint8)
        self.time = 0
        return self.frame.copy(), {}

    def step(self, action):
        self.frame[: self.rows] += 1
        self.time += 1
        return self.frame.copy(), 0.0, self.time == 9, False, {}


def stacked(**given):
    return lambda: gym.wrappers.FrameStackObservation(Blinking(**given), 2)


def in_a_dict():
    named = spaces.Dict(camera=(env := Blinking()).observation_space)
    env = gym.wrappers.TransformObservation(env, lambda obs: {"camera": obs}, named)
    return gym.wrappers.FrameStackObservation(env, 2)


@pytest.mark.parametrize(
    ("env", "given", "gain"),
    [
        (stacked(), {}, 8),
        ("ALE/Pong-v5", {}, 8),
        (stacked(rows=3), {}, 0),
        (stacked(), {"motion_gain": 0}, 0),
        (stacked(), {"encoder": "lit_rl.BoardEncoder"}, 0),
        (stacked(), {"image_layout": "flat"}, 0),
        (stacked(side=20, rows=1), {}, 0),
        (in_a_dict, {}, 0),
        (Blinking, {}, 0),
    ],
)
def test_motion_is_shown_only_for_a_lone_stack_of_large_frames_of_a_still_scene(env, given, gain):
    assert lit_rl.auto(env, **given).hparams["motion_gain"] == gain


def test_a_setting_that_is_changed_twice_is_named_once_with_the_reason_that_holds():
    reasons = choose({"env": stacked(), "total_steps": 8_000}).reasons
    assert reasons.count("eval_every") == 1 and "; eval_every 2,000, to score so short" in reasons


@pytest.mark.parametrize(
    "side, given",
    [(8, {"image_layout": "auto"}), (8, {"motion_gain": 8}), (8, {"ebu": True}), (40, {"ebu": {}})],
)
def test_the_choice_makes_room_for_what_the_user_asks(side, given):
    shown = spaces.Box(0, 255, (4, side, side), np.uint8)
    model = lit_rl.auto(with_spaces(observations=shown, actions=spaces.Discrete(3)), **given)
    assert bool(model.ebu) == ("ebu" in given)
    assert bool(model.spaces.observations.pictures) == (given != {"ebu": True})


def test_text_is_left_out_only_where_it_never_changes(capsys):
    arguments = [f"--model.{name}={value}" for name, value in SHORT.items()]
    main(["fit", "--model.env=MiniGrid-DoorKey-5x5-v0", "--model.learning_starts=32", *arguments])
    assert "FilterObservation], as its text never changes" in capsys.readouterr().out
    model = final_model(run_folders()[0])
    assert model.normalize_obs and not model.spaces.observations.pictures
    with_mission = gym.make("MiniGrid-DoorKey-5x5-v0").reset(seed=0)[0]
    assert model.predict(with_mission)[0] in range(7)
    with pytest.raises(UserError, match=r"no fixed size.*FilterObservation"):
        choose({"env": "MiniGrid-GoToObject-6x6-N2-v0"})


def test_a_game_with_a_small_budget_varies_its_moves_more():
    game = {"env": "pettingzoo.classic.tictactoe_v3"}
    short, long = (choose(game | {"total_steps": steps}).arguments for steps in (999_999, 10**6))
    assert short["entropy_coef"] > long["entropy_coef"]


@pytest.mark.parametrize(
    ("game", "given", "expected"),
    [
        ("tictactoe", {}, ("flat", None)),
        ("connect_four", {}, (None, "lit_rl.BoardEncoder")),
        ("tictactoe", {"encoder": "lit_rl.BoardEncoder"}, (None, None)),
    ],
)
def test_only_a_board_wider_than_a_window_gets_convolutions(game, given, expected):
    arguments = choose({"env": f"pettingzoo.classic.{game}_v3", **given}).arguments
    assert (arguments.get("image_layout"), arguments.get("encoder")) == expected


def test_a_replay_of_pictures_is_kept_within_four_gigabytes():
    arguments = choose({"env": with_spaces(observations=PICTURE)}).arguments
    assert 0.9 < arguments["buffer_size"] * 3 * 84 * 84 / 4e9 < 1


def test_that_limit_never_raises_the_smaller_replay_that_images_get():
    shown = spaces.Box(0, 255, (1, 84, 84), np.uint8)
    env = with_spaces(observations=shown, actions=spaces.Discrete(3))
    assert choose({"env": env, "total_steps": 10**7}).arguments["buffer_size"] == 200_000


@pytest.mark.parametrize(("steps", "every"), [(40_000, 20_000), (30_000, 7_500), (3_000, 20_000)])
def test_a_short_run_is_scored_along_the_way(steps, every):
    assert choose({"env": Drift, "total_steps": steps}).arguments["eval_every"] == every


def test_check_reports_a_limit_that_is_not_declared(capsys):
    main(["check", "--model.env", "mpe2.simple_spread_v4"])
    assert re.search(r"Time limit\W+25 steps", capsys.readouterr().out)


def test_the_users_arguments_win_and_one_that_the_choice_lacks_is_refused():
    assert lit_rl.auto(DRIFT, gamma=0.5).gamma == 0.5
    with pytest.raises(UserError, match=r"Chose SAC.*no argument 'clip_range'"):
        lit_rl.auto(DRIFT, clip_range=0.1)


def test_the_command_that_check_prints_trains_and_its_run_resumes_without_choosing(capsys):
    main(["check", "--model.env", DRIFT, "--model.env_kwargs.push", "0.1"])
    command = shlex.split(capsys.readouterr().out.splitlines()[-1].removeprefix("Train with: "))
    short = ["--model.total_steps=64", "--model.learning_starts=48", "--trainer.accelerator=cpu"]
    main([*command[command.index("fit") :], *short])
    (folder,) = run_folders()
    assert final_model(folder).hparams["env_kwargs"] == {"push": 0.1}
    assert "Chose SAC" in capsys.readouterr().out
    resume(folder, "--model.total_steps=80")
    assert summary(folder)["steps"] == 80 and "Chose" not in capsys.readouterr().out


def test_the_printed_config_holds_the_choice(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--model.env", DRIFT, "--print_config"])
    assert yaml.safe_load(capsys.readouterr().out)["model"]["init_args"]["gamma"] == 0.9


@pytest.mark.parametrize("scaled", [False, True])
def test_a_named_algorithm_says_when_the_scales_will_defeat_it(scaled, capsys):
    scaling = {"normalize_obs": scaled, "normalize_reward": scaled}
    fit(tiny(env="lit_rl/Battery-v0", max_episode_steps=24, **scaling))
    said = "".join(capsys.readouterr())
    assert ("Set normalize_obs" in said) == ("Set normalize_reward" in said) == (not scaled)


@pytest.mark.slow
def test_the_choice_for_discrete_actions_learns():
    model = fit(seeded(lit_rl.auto, env=Shelves, total_steps=6_000, eval_episodes=20))
    assert model.progress.evaluation["eval/return"] == 0
    assert model.progress.evaluation["eval/random_return"] < -1


class Gamble(gym.Env):
    """Action 0 pays 1. Action 1 pays 1.5, but -50 one time in twenty, so its mean is -1.075."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        gamble = -50.0 if self.np_random.random() < 0.05 else 1.5
        return np.zeros(1, np.float32), gamble if action else 1.0, True, False, {}


@pytest.mark.slow
@pytest.mark.parametrize(("given", "action"), [({}, 0), ({"huber_delta": 1}, 1)])
def test_the_choice_declines_a_bad_gamble_that_the_published_loss_takes(given, action):
    model = fit(seeded(lit_rl.auto, env=Gamble, total_steps=6_000, **given))
    assert model.predict(np.zeros(1, np.float32))[0] == action
