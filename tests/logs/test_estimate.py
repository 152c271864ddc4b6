"""estimate, on a task whose values can be worked out."""

import numpy as np
import pytest
import torch

from lit_rl import BC
from lit_rl.cli import main
from lit_rl.experiments.estimate.verdict import Estimate, estimate
from tests.support import fit, last_checkpoint, seeded
from tests.tiny_runs import tiny

LENGTH, GAMMA = 10, 0.9


@pytest.fixture(autouse=True)
def quick_fits(monkeypatch):
    for name, value in {"WIDTH": 24, "STEPS": 40, "ROUNDS": 2}.items():
        monkeypatch.setattr(f"lit_rl.experiments.estimate.fitted_q.{name}", value)


def tank(episodes=300, acts=lambda generator, shape: generator.uniform(-1, 1, shape)):
    """The level moves halfway to the action, and is the reward. The observation hides the time."""
    generator = np.random.default_rng(0)
    action, level = acts(generator, (episodes, LENGTH)), np.zeros((episodes, LENGTH + 1))
    for t in range(LENGTH):
        level[:, t + 1] = (level[:, t] + action[:, t]) / 2 + generator.normal(0, 0.1, episodes)
    arrays = {
        "obs": level[:, :-1],
        "next_obs": level[:, 1:],
        "action": action,
        "reward": 1 + level[:, 1:],
    }
    arrays["timeouts"] = np.tile(np.arange(LENGTH) == LENGTH - 1, (episodes, 1))
    return {name: one.ravel() for name, one in arrays.items()}


def always(action, log):
    model = seeded(BC, dataset=log, gamma=GAMMA, hidden_sizes=[2])
    model.actor.net.head.weight.data.zero_()
    model.actor.net.head.bias.data = torch.tensor(
        model.spaces.actions.encode(np.array([action]))[0]
    )
    return estimate(model, model.logged_steps()[0])


@pytest.mark.parametrize(
    ("action", "verdict"), [(0.5, "is better"), (-0.5, "is worse"), (0, "can't tell which")]
)
def test_it_finds_the_value_up_to_the_time_limit(action, verdict):
    truth = sum(GAMMA**t * (1 + action * (1 - 0.5 ** (t + 1))) for t in range(LENGTH))
    found = always(action, tank())
    assert abs(found.value - truth) < min(found.margin, 0.05 * truth) and verdict in str(found)
    assert found.logged == pytest.approx((1 - GAMMA**LENGTH) / (1 - GAMMA), abs=0.3)


def test_it_gives_no_figure_for_actions_that_the_log_never_tried_or_for_too_little():
    def extremes(generator, shape):
        return generator.choice([-1, 1], shape) * generator.uniform(0.95, 1, shape)

    for found, why in (
        (always(0, tank(acts=extremes)), "unlike anything"),
        (always(0, tank(20)), "fewer than"),
    ):
        assert why in str(found) and np.isnan(found.value) and "this policy  " not in str(found)


def test_the_verdict_follows_the_interval_of_the_difference():
    assert "is better" in str(Estimate(0.9, 5, 1.0, 3.0, 9.0, 1.9))
    assert "can't tell which" in str(Estimate(0.9, 5, 1.0, 3.0, 0.1, 2.1))


def test_the_command_takes_the_policys_own_log_or_another(capsys):
    np.savez("log.npz", **tank()), np.savez("short.npz", **tank(5))
    model = fit(seeded(BC, dataset="log.npz", total_updates=2, hidden_sizes=[4]))
    command = ["estimate", "--ckpt_path", str(last_checkpoint(model))]
    main(command)
    assert "what made the log  9.5" in capsys.readouterr().out
    main([*command, "--dataset", "short.npz"])
    assert "fewer than 2,000 steps" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main(["estimate", "--ckpt_path", str(last_checkpoint(fit(tiny())))])
    assert "Name one with --dataset" in capsys.readouterr().err
