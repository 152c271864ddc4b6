import re

import gymnasium as gym
import pytest

from lit_rl.cli import main
from tests.own_envs import OnGlobalSimulator, Rig
from tests.tiny_envs import ENDLESS, FAULTY, Unrepeatable

for kind in (OnGlobalSimulator, Rig, Unrepeatable):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=9)


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        (
            "--model.env Pendulum-v1 --model.max_episode_steps 10",
            [
                r"The networks see +float32 \[3\]",
                "Algorithms +DDPG, PPO, SAC, TD3, TRPO",
                "5 ended, 0 by termination, after 10 steps",
                "Independent +yes",
                "Exact resume +yes",
            ],
        ),
        (
            "--model.env OnGlobalSimulator-v0 --model.env_kwargs.pay 3",
            ["Observations +from 1 to 5", "Rewards +always 3", "Independent +no, they share"],
        ),
        ("--model.env CartPole-v1", ["Checker +.*infinity"]),
        ("--model.env Unrepeatable-v0", ["Independent +cannot tell", "Exact resume +no"]),
        ("--model.env Rig-v0 --model.eval_episodes 0", ["Independent +not tried"]),
        (f"--model.env {ENDLESS}", ["none ended in 10,000 steps"]),
        ("--config maddpg/simple_spread", ["Algorithms +MADDPG", "after 25 steps"]),
    ],
)
def test_check_reports(flags, lines, capsys):
    main(["check", *flags.split()])
    report = capsys.readouterr().out
    assert [line for line in lines if not re.search(line, report)] == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model.env Rig-v0", "eval_episodes to 0"),
        (
            f"--model.env {FAULTY} --model.env_kwargs.fault reward --model.env_kwargs.at 30",
            "reward",
        ),
        ("--model SAC --model.env CartPole-v1", "SAC cannot learn"),
        ("--model.env Pendulum-v1 --model.eval_env CartPole-v1", "same spaces"),
        ("--model.evn Pendulum-v1", "Did you mean env"),
    ],
)
def test_check_fails_where_training_would(flags, cause, capsys):
    with pytest.raises(SystemExit) as exit:
        main(["check", *flags.split()])
    assert exit.value.code == 1 and cause in capsys.readouterr().err
