"""Self-play, its pool and its scores, and a person at the board."""

import io

import numpy as np
import pytest
import torch

import lit_rl
from lit_rl import MADDPG, MAPPO
from lit_rl.cli import main
from lit_rl.experiments.playing import play_game
from lit_rl.support.messages import UserError
from tests.support import assert_resumes_exactly, fit, same_weights, seeded, trainer
from tests.teams.tiny_games import Nim, Pennies, takes_one

NIM = "tests.teams.tiny_games"
SMALL = {"num_envs": 4, "batch_size": 32, "epochs": 2, "total_steps": 128, "hidden_sizes": [8]}


def test_nim_is_solved_exactly_from_its_name_alone(capsys):
    small = {"total_steps": 6000, "num_envs": 16, "batch_size": 256, "hidden_sizes": [16]}
    model = seeded(lit_rl.auto, env=NIM, **small, lr=1e-2, eval_episodes=40, compile=False)
    fit(model, enable_progress_bar=True)
    assert model.variant_name == "MAPPO-self_play"
    for agent, stones in [("player_0", (7, 4, 2, 1)), ("player_1", (5, 4, 2, 1))]:
        for left in stones:
            mask = {agent: np.array([1, left > 1], "i1")}
            assert 1 + model.predict({agent: left}, action_masks=mask)[0][agent] == left % 3
    scores = model.progress.evaluation
    assert scores["eval/return/player_0"] == 1 and scores["eval/elo"] > 100
    assert scores["eval/win_rate"] == pytest.approx((1 + scores["eval/return"]) / 2)
    said = capsys.readouterr().out
    assert f"{scores['eval/win_rate']:.0%} of games against random play" in said
    assert "at the best" not in said  # best.ckpt is only the latest
    assert "steps, eval " in said and "steps, return " not in said  # the sides' mean is always 0


def test_a_pattern_gives_the_same_features_wherever_it_lies_on_a_board():
    torch.manual_seed(0)
    encoder, boards = (
        lit_rl.BoardEncoder({"mask": (7,), "board": (2, 6, 7)}),
        torch.zeros(2, 2, 6, 7),
    )
    boards[0, 0, 2, 2:4] = boards[1, 0, 3, 3:5] = 1
    mask, features = encoder({"mask": torch.ones(2, 7), "board": boards}).split([7, 960], 1)
    here, there = features.view(2, 32, 5, 6)
    assert mask.all() and not torch.equal(here, there)
    assert torch.allclose(here[:, :-1, :-1], there[:, 1:, 1:], atol=1e-6)


def test_a_grid_is_a_board_of_one_plane_and_a_vector_is_none():
    assert lit_rl.BoardEncoder({"grid": (5, 6)})({"grid": torch.ones(3, 5, 6)}).shape == (3, 640)
    with pytest.raises(UserError, match="two or three axes"):
        lit_rl.BoardEncoder({"cells": (30,)})


@pytest.mark.parametrize("out", ["four.c", pytest.param("four.onnx", marks=pytest.mark.slow)])
def test_a_game_with_the_board_encoder_opens_unasked_and_exports(out, capsys):
    small = SMALL | {"eval_episodes": 0, "monitor": "train/return/player_0"}
    model = fit(seeded(lit_rl.auto, env="pettingzoo.classic.connect_four_v3", **small))
    (convolution,) = (one for one in model.team.modules() if isinstance(one, torch.nn.Conv2d))
    assert convolution.in_channels == 2  # the two players' pieces, and not the six rows
    assert "encoder lit_rl.BoardEncoder" in capsys.readouterr().out
    assert not model.has_users_code()
    last = model.run_dir / "checkpoints/last.ckpt"
    assert same_weights(lit_rl.load(last), model)
    main(["export", "--ckpt_path", str(last), "--agent", "player_0", "--out", out])
    assert "6, 7, 2]" in capsys.readouterr().out


def test_the_loser_sees_its_loss_and_a_frozen_opponents_moves_are_not_learned_from():
    class Watched(MAPPO):
        def learn(self, batch):
            self.rollout = batch
            return super().learn(batch)

        def update(self, batch):
            self.samples = batch[0]
            return {}

    def played(share):
        settings = {**SMALL, "batch_size": 400, "total_steps": 400, "gamma": 1, "gae_lambda": 1}
        return fit(seeded(Watched, env=NIM, **settings, self_play={"latest_share": share}))

    both, one = played(1), played(0)
    scale = both.value_scales[0]
    outcomes = (scale.mean + scale.std * both.samples.value_target).round(decimals=3)
    assert 0.35 < (outcomes == -1).float().mean() < 0.5 < (outcomes == 1).float().mean()
    assert len(both.samples.action) > 385 and 160 < len(one.samples.action) < 240
    assert one.samples.obs["agent"].mean(0).min() > 0.3  # it takes either side


def test_an_earlier_policy_really_makes_the_opponents_moves():
    model = seeded(MAPPO, env=NIM, **SMALL, self_play={"latest_share": 0})
    model.team.squads[0].actor.net.head.bias.data = torch.tensor([50.0, 0])
    model.pool.members[0].squads[0].actor.net.head.bias.data = torch.tensor([0, 50.0])
    obs, _ = model.spaces.encode({"player_0": [7] * 50}, {"player_0": np.ones((50, 2), "i1")})
    action, memory = model.exploration_policy(obs, np.zeros((50, 2), np.float32))
    assert np.array_equal(action[:, 0].argmax(1), memory[:, 1] == 0) and 0 < memory[:, 1].mean() < 1
    assert not model.predict(
        {"player_0": [7] * 50},
        deterministic=False,
        action_masks={"player_0": np.ones((50, 2), "i1")},
    )[0]["player_0"].any()


def test_the_pool_keeps_the_first_the_newest_and_some_between():
    model = seeded(MAPPO, env=NIM, **SMALL, self_play={"pool_size": 4})
    for number in range(1, 21):
        model.team.squads[0].actor.net.head.bias.data.fill_(number)
        model.pool.add(model.team)
    kept = model.pool.by_age()
    assert (min(kept), max(kept), len(kept)) == (0, 20, 4) and np.diff(list(kept)).max() <= 12
    assert all(model.pool.members[s].squads[0].actor.net.head.bias[0] == n for n, s in kept.items())


@pytest.mark.parametrize(("env", "more"), [(NIM, {"recurrent": {"size": 4}}), (Pennies, {})])
def test_a_resume_is_exact_with_the_pool_and_rating_changes_nothing(env, more):
    arguments = {"env": env, **SMALL, **more, "self_play": {"every": 32, "pool_size": 3}}
    resumed = assert_resumes_exactly(MAPPO, 64, **arguments)
    assert max(resumed.pool.by_age()) == 4
    assert same_weights(fit(seeded(MAPPO, **arguments, eval_every=32, num_workers=2)), resumed)


def test_a_baseline_is_the_opponent_and_random_openings_vary_the_games():
    model = seeded(MAPPO, env=NIM, baseline=takes_one, eval_episodes=40)
    (scores,) = trainer().validate(model, verbose=False)
    assert scores["eval/baseline_return"] == 0 and scores["eval/return_std"] > 0
    assert abs(scores["eval/return/player_0"]) < 1


def test_simple_tag_is_found_to_be_a_game_of_two_sides():
    model = fit(seeded(MAPPO, env="mpe2.simple_tag_v4", **{**SMALL, "total_steps": 32}))
    assert model.hparams["self_play"] is True and model.spaces.sides() == [0, 0, 0, 1]


class Stuck(Nim):
    def offer(self):
        self.infos = {
            one: {"action_mask": np.full(2, self.stones > 4, "i1")} for one in self.agents
        }


@pytest.mark.parametrize(
    ("algorithm", "arguments", "message"),
    [
        (MAPPO, {"env": Stuck, "action_masks": True}, "An action mask allows nothing"),
        (MAPPO, {"env": NIM, "self_play": False}, "their mean, eval/return, cannot pick"),
        (MAPPO, {"env": NIM, "eval_episodes": 0}, "their mean, train/return_avg100"),
        (MADDPG, {"env": NIM, "action_masks": True}, "take turns. Algorithms that can: MAPPO"),
    ],
)
def test_what_does_not_fit_is_refused(algorithm, arguments, message):
    with pytest.raises(UserError, match=message):
        fit(algorithm(**arguments))


@pytest.mark.parametrize("side", ["first", "player_2"])
def test_play_shows_the_board_and_asks_again_until_the_game_is_over(side, monkeypatch, capsys):
    fit(seeded(MAPPO, env="pettingzoo.classic.tictactoe_v3", **SMALL, image_layout="flat"))
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(["four", "9", "", *"444012356780123"])))
    advice = capsys.readouterr().out.partition("Play against it: ")[2].split()
    main([*advice[advice.index("play") :], "--side", side])
    said = capsys.readouterr().out.partition("You are ")[2]
    assert "'four' is not a move's number" in said and "'4' is not allowed now" in said
    assert (" 0 1 2\n 3 4 5\n 6 7 8" in said) == (side == "first") and "X" in said and "O" in said
    assert said.splitlines()[-1] in ("You win.", "You lose.", "A draw.")


def test_play_shows_a_games_own_text(capsys):
    class Drawn(Nim):
        metadata, render_mode = {"render_modes": ["ansi"]}, None

        def render(self):
            return "|" * self.stones

    play_game(seeded(MAPPO, env=Drawn, **SMALL), "first", 0, ask=lambda _: "q")
    assert "|||||||\nMoves: 0, 1" in capsys.readouterr().out
