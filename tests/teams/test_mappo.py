"""MAPPO on teams."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

import lit_rl
from lit_rl import MADDPG, MAPPO, PPO
from lit_rl.algorithms.mappo.value_scale import observe_targets
from lit_rl.cli import main
from lit_rl.networks.normalizer import RunningNormalizer
from lit_rl.support.messages import UserError
from tests.algorithms.teams import Team
from tests.support import assert_resumes_exactly, fit, same_weights, seeded
from tests.teams.tiny_games import Recall, Shifts

SMALL = {"num_envs": 2, "batch_size": 16, "minibatch_size": 8, "epochs": 2, "total_steps": 48}
SMALL |= {"hidden_sizes": [8], "normalize_obs": True, "normalize_reward": True}
MEMORY = {"recurrent": {"size": 8, "sequence_length": 3}}


class Watched(MAPPO):
    def update(self, batch):
        self.samples = batch
        return super().update(batch)


@pytest.mark.parametrize("memory", [False, True])
def test_only_a_team_with_memory_recalls(memory):
    arguments = {"num_envs": 8, "batch_size": 96, "total_steps": 1920, "lr": 1e-2, "epochs": 4}
    model = seeded(
        MAPPO,
        env=Recall,
        **arguments,
        hidden_sizes=[16],
        **MEMORY if memory else {},
        eval_episodes=40,
    )
    score = fit(model).progress.evaluation["eval/return"]
    assert score == 1 if memory else score < 0.7


def test_absent_agents_add_nothing_to_the_samples_or_the_statistics():
    model = fit(seeded(Watched, env=Shifts, **{**SMALL, "total_steps": 16}))
    assert [squad.agents for squad in model.team.squads] == [[0, 2], [1]]
    early, late = model.samples
    assert early.obs["agent"].sum(0).tolist() == [4, 16] and len(late.action) == 8
    assert model.normalizer.count.flatten().tolist() == [4, 8, 16]
    assert model.normalizer.mean[1, 0] == 3.5 and model.return_normalizer.count == 28
    assert early.obs["team"].shape[1] == 2 and early.value_target.mean().abs() < 1e-5


def test_new_statistics_of_the_targets_leave_a_critics_values_as_they_were():
    scale, head, features = RunningNormalizer(()), torch.nn.Linear(3, 1), torch.randn(5, 3)
    before = 20 + 10 * head(features)
    for targets in ([10.0, 30.0], [-10.0, 70.0]):
        observe_targets(scale, head, torch.tensor(targets))
    assert (scale.mean.item(), scale.std.item()) == pytest.approx((25, 875**0.5))
    assert torch.allclose(25 + 875**0.5 * head(features), before, atol=1e-5)


class Roles(Team):
    """Two agents see the same, and each is paid for another action."""

    def __init__(self):
        self.spaces = {f"agent_{i}": (Box(-1, 1, (1,)), Discrete(2)) for i in range(2)}

    def observe(self):
        return dict.fromkeys(self.agents, np.array([self.cue], np.float32))

    def outcome(self, actions):
        rewards = {agent: float(agent.endswith(str(action))) for agent, action in actions.items()}
        return rewards, dict.fromkeys(actions, "end")


@pytest.mark.parametrize(("given", "score"), [({}, 1), ({"index_scale": 0}, 0.5)])
def test_the_presets_faint_index_still_teaches_roles(given, score):
    model = seeded(lit_rl.auto, env=Roles, total_steps=4096, compile=False, **given)
    assert fit(model).progress.evaluation["eval/return"] == score


@pytest.mark.parametrize("more", [MEMORY, {"overlap": True, "share": "none"}])
def test_a_resume_is_exact_and_workers_change_nothing(more):
    resumed = assert_resumes_exactly(MAPPO, 32, env=Shifts, **SMALL, **more)
    assert same_weights(fit(seeded(MAPPO, env=Shifts, **SMALL, **more, num_workers=2)), resumed)


def test_the_first_ratio_is_one_even_through_an_agents_memory():
    class Checked(MAPPO):
        def descend_from(self, optimizer, policy, value, batch):
            gaps.append((policy.log_prob(batch.action) - batch.log_prob).abs().max())
            return {"ppo/kl": 0.0}

    for env in (Shifts, "tests.teams.tiny_games"):
        gaps = []
        fit(seeded(Checked, env=env, **SMALL, **MEMORY))
        assert gaps and max(gaps) < 1e-5


def test_each_option_has_an_effect_and_compiling_none(graphs):
    def trained(**change):
        return fit(seeded(MAPPO, env=Recall, **SMALL, **change))

    plain, compiled = trained(), trained(compile=True)
    torch.testing.assert_close(compiled.state_dict(), plain.state_dict(), atol=1e-4, rtol=1e-4)
    assert len(graphs) == 1 and graphs.acted
    assert len(trained(share="none").team.squads) == 2 and len(plain.team.squads) == 1
    for model, width in (plain, 2 + 2 + 6), (trained(central_critic=False), 2 + 2):
        assert model.critics[0][1].trunk.layers[0].in_features == width
    assert not same_weights(trained(kl_target=0.01), plain)


def test_an_agents_action_follows_from_its_own_observation_alone():
    model = seeded(MAPPO, env=Shifts, **SMALL)
    own = {"late_0": np.array([2, 3], "f4")}
    alone = model.predict(own)[0]
    with_others = model.predict(own | {"early_1": np.ones(1, "f4")})[0]
    assert list(alone) == ["late_0"] and np.array_equal(alone["late_0"], with_others["late_0"])


@pytest.mark.parametrize("out", ["agent.c", pytest.param("agent.onnx", marks=pytest.mark.slow)])
def test_one_agent_exports_with_its_own_inputs_and_memory(out, capsys):
    model = fit(seeded(MAPPO, env=Shifts, **SMALL, **MEMORY))
    command = ["export", "--ckpt_path", str(model.run_dir / "checkpoints/best.ckpt"), "--out", out]
    main([*command, "--agent", "early_1"])
    ports = capsys.readouterr().out.partition("Inputs:")[2]
    assert "1]" in ports and "16]" in ports and "early" not in ports and "present" not in ports
    with pytest.raises(SystemExit):
        main([*command, "--agent", "erly_1"])
    assert "Did you mean early_1" in capsys.readouterr().err


@pytest.mark.parametrize("env", ["Foraging-2s-8x8-2p-2f-v3", "rware-tiny-2ag-v2"])
def test_a_tuple_of_agents_works_as_it_comes(env):
    task = {"env": env, "max_episode_steps": 6}
    model = assert_resumes_exactly(MAPPO, 32, **task, **SMALL)
    game = model.task.make(render=False)
    assert game.action_space.contains(model.predict(game.reset(seed=0)[0])[0])
    replay = {"total_steps": 24, "learning_starts": 16, "batch_size": 4, "updates_per_step": 0.25}
    assert fit(seeded(MADDPG, **task, **replay, relational=False)).progress.updates == 2


@pytest.mark.parametrize("continuous", [True, False])
def test_vmas_trains_in_tensors_and_resumes_exactly(continuous):
    arguments = {
        "num_envs": 2,
        "n_agents": 2,
        "continuous_actions": continuous,
        "dict_spaces": continuous,
    }
    task = {"env": "vmas/navigation", "env_kwargs": arguments, "max_episode_steps": 5}
    assert (
        assert_resumes_exactly(MAPPO, 32, **task, **SMALL, self_play=False).progress.episodes >= 8
    )


def test_the_choice_for_a_team_is_mappo_and_other_algorithms_name_it():
    assert lit_rl.auto(Recall).variant_name == "MAPPO-ippo"
    with pytest.raises(UserError, match="Algorithms that can: MADDPG, MAPPO"):
        PPO(env=Recall)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": Shifts, "share": "all"}, "early_0 has observations .* and late_0 has"),
        ({"env": "mpe2.simple_spread_v4", "self_play": True}, "they are not two groups"),
        ({"env": "mpe2.simple_speaker_listener_v4", "self_play": True}, "rewards go together"),
        ({"env": Recall, "monitor": "eval/elo"}, "only self_play logs"),
        ({"env": "CartPole-v1"}, "which has a single agent"),
    ],
)
def test_what_does_not_fit_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        MAPPO(**arguments)


def test_predict_names_a_mistyped_agent_beside_a_right_one():
    model, seen = seeded(MAPPO, env=Roles, **SMALL), np.zeros(1, np.float32)
    assert model.predict({"agent_0": seen, "common": None})[0].keys() == {"agent_0"}
    with pytest.raises(UserError, match="no agent 'agent1'"):
        model.predict({"agent_0": seen, "agent1": seen})
    with pytest.raises(UserError, match=r"For agent_1: .*shape"):
        model.predict({"agent_0": seen, "agent_1": np.zeros(3, np.float32)})


@pytest.mark.parametrize("env", ["depot.py", "depot.Depot"])
def test_a_file_or_a_class_in_place_of_the_module_gets_the_fix(env, tmp_path, monkeypatch):
    (tmp_path / "depot.py").write_text("class Depot: ...")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="name the module alone, depot,"):
        lit_rl.auto(env)


def test_self_play_that_random_play_does_not_bear_out_says_so(capsys):
    class Unpaid(Roles):
        def outcome(self, actions):
            return dict.fromkeys(actions, 0.0), dict.fromkeys(actions, "end")

    assert lit_rl.auto(Unpaid, self_play=True).normalize_obs
    said = capsys.readouterr().out
    assert "shows no opposed rewards" in said and "with opposed rewards" not in said
