"""Random play and the user's rule are scored on evaluation's episodes."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from lightning.pytorch.callbacks import LambdaCallback

import lit_rl
from lit_rl.cli import main
from lit_rl.envs.examples import battery
from lit_rl.support.messages import UserError
from tests.algorithms.teams import Rivals
from tests.feature_envs import Shelves
from tests.support import fit, last_checkpoint, logged, same_weights, seeded, trainer
from tests.tiny_envs import Bullseye, Corridor, Drift, OneStep
from tests.tiny_runs import tiny


def validated(model):
    return trainer().validate(model, verbose=False)[0]


def steer(observation):
    return -observation[0] / 0.3


def test_random_play_is_uniform_within_the_bounds():
    # Each axis misses by 1/12 in variance, and by the square of its distance from the middle.
    expected = -10 * (2 / 12 + 0.25**2 + 0.2**2)
    scores = validated(tiny(env=Bullseye, eval_episodes=1000))
    assert scores["eval/random_return"] == pytest.approx(expected, rel=0.08)


def test_random_play_keeps_to_the_masks():
    model = seeded(lit_rl.PPO, env=Shelves, action_masks=True, eval_episodes=30)
    assert validated(model)["eval/random_return"] < -1  # a forbidden action raises


def test_a_rule_that_is_the_policy_scores_the_same_as_it():
    policy = tiny()
    scores = validated(tiny(baseline=lambda obs: policy.predict(obs)[0], eval_episodes=3))
    assert scores["eval/baseline_return"] == pytest.approx(scores["eval/return"])


@pytest.mark.parametrize(
    ("algorithm", "env", "rule", "score"),
    [
        (lit_rl.SAC, Bullseye, lambda _: [5, -7], 0),
        (lit_rl.SAC, Bullseye, lambda _: [99, -7], -10 / 16),
        (lit_rl.MADDPG, Rivals, lambda obs: 4 if np.ndim(obs) else 7, (0 + 3) / 2),
        (lit_rl.PPO, lambda: gym.make_vec("MountainCar-v0", 2), lambda _: 1, -200),
        (lit_rl.PPO, lambda: gym.make_vec("CartPole-v1", 2), lambda x: x[2] + x[3] > 0, 500),
    ],
)
def test_a_rule_works_in_the_tasks_own_units(algorithm, env, rule, score):
    model = seeded(algorithm, env=env, baseline=rule, normalize_obs=True)
    assert validated(model)["eval/baseline_return"] == pytest.approx(score)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda _: None, "gave None, which is no action"),
        (lambda _: [1, 2], r"gave \[1, 2\], which is no action"),
        (lambda obs: obs[9], "baseline failed .IndexError"),
        ("math.pi", "must be a function"),
    ],
)
def test_a_broken_rule_is_named(rule, message):
    with pytest.raises(UserError, match=message):
        validated(tiny(baseline=rule))


def test_a_rule_changes_no_weight_and_comes_back_with_its_run(capsys):
    model = fit(tiny(baseline=steer, eval_every=12))
    assert same_weights(model, fit(tiny(eval_every=12)))
    (score,) = set(logged(model, "eval/baseline_return").values())
    assert f"and your baseline {score:.5g}" in capsys.readouterr().out
    assert validated(lit_rl.load(last_checkpoint(model)))["eval/baseline_return"] > -2


def test_a_run_that_learned_nothing_does_not_recommend_its_checkpoint(capsys):
    def spoil(_, model, *unused):
        for weight in model.actor.parameters():
            weight.data.fill_(9.0)

    fit(tiny(env=Bullseye, eval_every=12), callbacks=[LambdaCallback(on_train_batch_end=spoil)])
    said = capsys.readouterr().out
    assert "never beat the untrained policy" in said
    assert "Evaluate with" not in said


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ({"env": Corridor}, "did not beat random play. It scores just what random play does"),
        (
            {"env": Corridor, "learning_starts": 100},
            "Raise total_steps well past learning_starts, 100",
        ),
        (
            {"env": Bullseye, "baseline": lambda _: [5, -7], "eval_episodes": 50},
            "your baseline. Try",
        ),
    ],
)
def test_a_poor_run_says_so(arguments, verdict, capsys):
    fit(tiny(**arguments))
    assert verdict in capsys.readouterr().out


def test_validate_says_in_words_what_the_policy_does_not_beat(capsys):
    main(["validate", "--model", "PPO", "--model.env", "MountainCar-v0", "--model.eval_episodes=1"])
    said = capsys.readouterr().out.splitlines()
    assert said[-2:] == [
        "On the same episodes, random play scores -200",
        "The policy does not beat random play.",
    ]


class Coin(OneStep):
    action_space = spaces.Discrete(2)

    def step(self, action):
        return np.zeros(1, np.float32), float(action), True, False, {}


def test_evaluation_can_sample_and_then_repeats_and_changes_no_weight():
    assert validated(seeded(lit_rl.PPO, env=Coin, eval_episodes=200))["eval/return"] in (0, 1)
    model = seeded(lit_rl.PPO, env=Coin, eval_episodes=200, eval_deterministic=False)
    assert 0.4 < validated(model)["eval/return"] == validated(model)["eval/return"] < 0.6
    runs = (
        tiny(env=Drift, max_episode_steps=7, eval_every=12, eval_deterministic=x)
        for x in (False, True)
    )
    assert same_weights(*map(fit, runs))


def test_the_battery_loses_a_twentieth_each_way_and_sells_only_what_it_holds():
    env = battery.Battery()
    env.reset(seed=0)
    assert env.step([5_000.0])[1] == 0
    price = env.price
    observation, paid, *_ = env.step([-1_000.0])
    assert (observation[0], paid) == pytest.approx((950, -1_000 * price))
    price = env.price
    assert env.step([5_000.0])[1] == pytest.approx(902.5 * price)
