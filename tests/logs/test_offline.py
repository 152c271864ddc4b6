"""BC and IQL: their formulas, what they learn, and all that any run can do."""

import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas
import pytest
import torch

import lit_rl
from lit_rl import BC, IQL, PPO, SAC, TD3, Transitions
from lit_rl.cli import main
from lit_rl.experience.logs.experience import split
from lit_rl.support.messages import UserError
from tests.support import assert_resumes_exactly, fit, last_checkpoint, logged, seeded, trainer
from tests.tiny_runs import run_folders, summary, tiny

SMALL = {"hidden_sizes": [16], "batch_size": 32, "total_updates": 12}
QUICK = {"hidden_sizes": [32], "batch_size": 64, "total_updates": 300, "lr": 1e-2, "lr_decay": True}


def detour(episodes=200):
    """At the start, grabbing pays 1 and ends it. Waiting leads on, where waiting again pays 4.

    The log waits one time in three, so a copy grabs. ``place`` is in thousands.
    """
    generator, rows = np.random.default_rng(0), []
    for episode in range(episodes):
        for place in (5000, 6000):
            waits = generator.random() < 1 / 3
            reward = (4 * waits, 1 - waits)[place == 5000]
            is_over = place == 6000 or not waits
            rows.append((episode, place, "wait" if waits else "grab", reward, is_over))
            if is_over:
                break
    return pandas.DataFrame(rows, columns=["episode", "obs", "action", "reward", "terminated"])


def aiming(rows=600):
    """One long stretch. The reward is highest for an action of 100 times the observation."""
    generator = np.random.default_rng(0)
    obs, action = generator.uniform(-1, 1, (rows, 1)), generator.uniform(-120, 120, (rows, 1))
    return {"observations": obs, "actions": action, "rewards": -abs(action - 100 * obs).ravel()}


def test_bc_copies_and_iql_stitches_and_both_answer_in_labels():
    copy = fit(seeded(BC, dataset=detour(), **QUICK))
    better = fit(seeded(IQL, dataset=detour(), **QUICK, expectile=0.9, tau=0.1))
    assert copy.predict([5000])[0] == "grab" and better.predict({"obs": 5000})[0] == "wait"
    assert better.predict(pandas.DataFrame({"OBS": [5000, 6000]}))[0].tolist() == ["wait"] * 2
    grabs = copy.progress.evaluation["eval/held_out_agreement"]
    likelihood = grabs * math.log(2 / 3) + (1 - grabs) * math.log(1 / 3)
    assert copy.progress.best_value == pytest.approx(likelihood, abs=0.06)


def test_iql_improves_a_box_action_in_the_logs_own_units():
    model = fit(seeded(IQL, dataset=aiming(2000), **QUICK, gamma=0, tau=0.1, scale_by="advantages"))
    assert model.predict([[-0.6], [0.6]])[0].ravel() == pytest.approx([-60, 60], abs=15)


def test_iqls_losses_against_values_by_hand():
    model = seeded(IQL, dataset=aiming(), **SMALL, beta=2, expectile=0.8)
    model.optimize = lambda name, loss: None
    for weight in model.parameters():
        weight.data.zero_()
    model.value[1].head.bias.data.fill_(1)
    model.critics.net.head.bias.data = torch.tensor([2.0, 3]).view(2, 1, 1)
    model.target_critics.forward = lambda obs, action: torch.tensor([[0.0, 9], [4, 5]])
    model.reward_factor.fill_(2)
    zeros, (reward, discount) = torch.zeros(2, 1), torch.tensor([[1.0, 3], [0.5, 0]])
    losses = model.update(Transitions(zeros, zeros + 1, reward, discount, zeros, torch.ones(2)))
    # Advantages -1 and 4, targets 2.5 and 6, and a standard normal's density at 1.
    assert losses["loss/value"].item() == pytest.approx((0.2 * 1 + 0.8 * 16) / 2)
    assert losses["loss/critic"].item() == pytest.approx((0.25 + 0.25 + 16 + 9) / 4)
    assert losses["loss/actor"].item() == pytest.approx((math.exp(-2) + 100) / 2 * 1.4189385)


def test_rewards_are_scaled_by_the_range_of_returns_and_whole_episodes_are_held_out():
    model = fit(seeded(IQL, dataset=detour(), **SMALL))
    steps, _ = model.logged_steps()
    assert model.reward_factor == 2 / 4 and model.normalizer.mean == pytest.approx(5250, abs=50)
    episode = np.cumsum(steps.done) - steps.done
    learned, held_out = (set(episode[part.spread(10**6)]) for part in split(steps, 0.1))
    assert not learned & held_out and (len(learned), len(held_out)) == (180, 20)


@pytest.mark.parametrize(
    ("algorithm", "log", "more"), [(BC, aiming, {}), (IQL, detour, {"n_step": 2})]
)
def test_it_resumes_exactly_compiles_and_exports(algorithm, log, more, graphs, capsys):
    model = assert_resumes_exactly(algorithm, 6, dataset=log(), **SMALL, **more)
    compiled = fit(seeded(algorithm, dataset=log(), **SMALL, **more, compile=True))
    torch.testing.assert_close(compiled.state_dict(), model.state_dict(), atol=1e-4, rtol=1e-4)
    assert len(graphs) == 1 and model.hparams["dataset"] == "<data>"
    main(["export", "--ckpt_path", str(last_checkpoint(model)), "--out", "policy.c"])
    said = capsys.readouterr().out
    assert "it matches predict" in said and ("0 for 'grab', 1 for 'wait'" in said) == (
        log is detour
    )


def test_each_option_has_an_effect():
    changes = [{"expectile": 0.9}, {"beta": 9}, {"tau": 1}, {"n_step": 2}, {"gamma": 0.1}]
    changes += [{"scale_by": "advantages"}, {"held_out_share": 0.5}, {"normalize_obs": False}, {}]
    models = [fit(seeded(IQL, dataset=detour(), **SMALL, **change)) for change in changes]
    assert len({one.actor.net.head.weight.detach().numpy().tobytes() for one in models}) == len(
        changes
    )


def test_a_resume_notices_a_changed_log_and_keeps_the_units_that_it_learned_in(capsys):
    frame = pandas.DataFrame({name: one.ravel() for name, one in aiming().items()})
    frame.to_csv("log.csv", index=False)
    stopped = fit(seeded(BC, dataset="log.csv", **SMALL), max_steps=6)
    frame.assign(actions=2 * frame.actions).to_csv("log.csv", index=False)
    resumed = fit(seeded(BC, dataset="log.csv", **SMALL), last_checkpoint(stopped))
    assert "dataset no longer holds what it did" in capsys.readouterr().out
    assert resumed.run_dir != stopped.run_dir and resumed.spaces.actions.space.high < 121


def test_masks_are_chosen_and_obeyed():
    allowed = np.eye(3, dtype=bool)[np.arange(60) % 3] | [True, False, False]
    log = {
        "obs": np.zeros(60),
        "action": np.arange(60) % 3,
        "reward": np.ones(60),
        "masks": allowed,
    }
    model = fit(lit_rl.auto(dataset=log, **SMALL))
    assert type(model) is IQL and model.predict([0], action_masks=[0, 0, 1])[0] == 2
    with pytest.raises(UserError, match="its mask forbids it"):
        fit(
            BC(
                dataset=log | {"action": np.full(60, 2) - (np.arange(60) < 2) * [1, 2, *[0] * 58]},
                action_masks=True,
            )
        )


def test_a_runs_replay_is_a_log_with_the_same_transitions():
    run = fit(tiny(num_envs=2, max_episode_steps=5))
    model = seeded(IQL, dataset=run.run_dir, env=run.hparams["env"], max_episode_steps=5, **SMALL)
    steps, _ = model.logged_steps()
    assert np.diff(steps.ends, prepend=0).tolist() == [5, 5, 2] * 2
    assert 12 in logged(fit(model), "eval/return") and model.monitor == "eval/return"


class Aim(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-200, 400, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.uniform(-1, 1, 1).astype("f4")
        return self.obs, {}

    def step(self, action):
        return self.obs, -abs(float(action[0] - 100 * self.obs[0])) / 10, True, False, {}


@pytest.mark.parametrize(
    ("algorithm", "arguments"),
    [
        (SAC, {"learning_starts": 50, "batch_size": 16, "unit_weights": True, "actor_lr": 3e-3}),
        (PPO, {"batch_size": 64, "normalize_obs": True, "epochs": 2}),
    ],
)
def test_init_from_carries_the_policy_into_other_bounds_and_it_holds(
    algorithm, arguments, monkeypatch
):
    monkeypatch.setattr("lit_rl.algorithms.offline.handover.STEPS", 400)
    monkeypatch.setattr("lit_rl.algorithms.sac.algorithm.CRITICS_HEAD_START", 100)
    log = aiming() | {"actions": 100 * aiming()["observations"]}
    teacher = fit(seeded(BC, dataset=log, **QUICK))
    watched = {"total_steps": 320, "eval_every": 64, "eval_episodes": 20, "hidden_sizes": [24, 24]}
    model = fit(
        seeded(algorithm, env=Aim, init_from=last_checkpoint(teacher), **watched, **arguments)
    )
    assert model.normalize_obs and lit_rl.load(last_checkpoint(model)).normalize_obs
    assert min(logged(model, "eval/return").values()) > -3  # an untrained policy scores -10
    (scores,) = trainer().validate(lit_rl.load(last_checkpoint(teacher), env=Aim), verbose=False)
    assert scores["eval/return"] > -0.5
    with pytest.raises(UserError, match="can start SAC, PPO or TRPO, not TD3"):
        TD3(env=Aim, init_from=last_checkpoint(teacher))


def test_demonstrations_come_from_a_table_and_are_clipped_to_the_bounds(capsys):
    log = aiming(50) | {"actions": np.linspace(0, 490, 50)}
    fit(tiny(env=Aim, demonstrations={"source": log, "share": 0.25}))
    assert "8 demonstrated actions lay outside the bounds" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("algorithm", "arguments", "message"),
    [
        (IQL, {"dataset": {"obs": [1.0] * 30, "action": [0.5] * 30}}, "IQL needs rewards"),
        (BC, {"dataset": detour(), "total_steps": 5}, "Did you mean total_updates"),
        (BC, {"dataset": detour(), "env": "CartPole-v1"}, "give the numbers that it uses"),
        (BC, {"dataset": aiming(), "env": "Pendulum-v1"}, "1 values for an observation"),
        (BC, {}, "Name a log"),
    ],
)
def test_what_does_not_fit_is_refused(algorithm, arguments, message):
    with pytest.raises(UserError, match=message):
        fit(algorithm(**arguments))
    assert not run_folders()


def test_check_warns_of_a_uniform_log_and_of_time_outs_called_terminations(capsys):
    obs = np.random.default_rng(0).normal(size=2000)
    frame = pandas.DataFrame({"obs": obs, "action": np.tanh(obs), "reward": obs, "note": "<b>"})
    frame.assign(terminated=np.arange(2000) % 50 == 49).to_csv("log.csv", index=False)
    main(["check", "--model.dataset", "log.csv"])
    said = capsys.readouterr().out
    assert "Expect only a copy" in said and "name the column as truncations" in said
    assert said.count("'note'") == 1 and "40 episodes of 50 steps" in said
    frame.assign(action=frame.action + 0.3 * np.roll(obs, 1)).to_csv("log.csv", index=False)
    main(["check", "--model.dataset", "log.csv"])
    assert "Warning" not in capsys.readouterr().out


@pytest.mark.slow
def test_a_sweep_extends_a_report_says_what_it_shows_and_tune_searches(capsys):
    detour().to_csv("log.csv", index=False)
    flags = ["--model=IQL", "--model.dataset=log.csv", "--model.hidden_sizes=[8]", "--jobs=1"]
    for updates in (4, 8):
        main(["sweep", *flags, "--seeds=0", f"--model.total_updates={updates}"])
    (folder,) = run_folders()
    main(["report", "logs", "--out", "report"])
    assert (
        summary(folder)["updates"] == 8 and "the score is not a return" in capsys.readouterr().out
    )
    main(["tune", *flags, "--model.total_updates=10", "--trials=2", "--out=best.yaml"])
    assert "total_updates: 10" in Path("best.yaml").read_text()
