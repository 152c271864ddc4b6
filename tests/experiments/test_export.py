import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import lit_rl
from lit_rl.cli import main
from lit_rl.experiments.export.module import WholePolicy
from tests.algorithms.teams import Rivals
from tests.experiments.exported import assert_export_matches
from tests.support import last_checkpoint, seeded, trainer
from tests.tiny_envs import AnySpaces

VECTOR = Box(-3, 3, (4,))
LOPSIDED = Box(np.float32([[0, -5], [1, -1]]), np.float32([[4, 3], [2, 1]]))


def saved(algorithm, observations=VECTOR, actions=LOPSIDED, **arguments):
    """The checkpoint of an untrained model, whose environment it cannot make again."""
    arguments = {"env": lambda: AnySpaces(observations, actions), **arguments}
    runner = trainer()
    runner.strategy.connect(seeded(algorithm, hidden_sizes=[16], **arguments))
    runner.save_checkpoint("model.ckpt", weights_only=True)
    return Path("model.ckpt")


def names(session):
    return [
        [entry.name for entry in side] for side in (session.get_inputs(), session.get_outputs())
    ]


def refusal(capsys, checkpoint, out="policy.onnx"):
    with pytest.raises(SystemExit, match="1"):
        main(["export", "--ckpt_path", str(checkpoint), "--out", str(out)])
    return capsys.readouterr().err


class Smoothed(lit_rl.DDPG):
    memory_size = 4

    def act_with_memory(self, obs, memory, explore):
        action = 0.5 * memory + 0.5 * self.act(obs, explore)
        return action, action


class Branching(lit_rl.DDPG):
    def act(self, obs, explore):
        return self.actor(obs) * (1 if obs.sum() > 0 else -1)


class Bypassing(lit_rl.DDPG):
    def policy(self, obs, memory, explore=False):
        action, memory = super().policy(obs, memory, explore)
        return action + 0.01, memory


@pytest.mark.slow
def test_a_trained_policy_is_exported_quietly_with_its_interface_printed(capfd, recwarn):
    model = seeded(
        lit_rl.SAC,
        env="Pendulum-v1",
        total_steps=24,
        learning_starts=8,
        hidden_sizes=[16],
        batch_size=4,
        eval_max_steps=2,
        normalize_obs=True,
        d2rl=True,
    )
    trainer().fit(model)
    capfd.readouterr()
    recwarn.clear()
    assert_export_matches(last_checkpoint(model))
    printed = capfd.readouterr()
    assert printed.out.splitlines()[1:5] == [
        "Inputs:",
        "  observation  float32 [batch, 3]",
        "Outputs:",
        "  action       float32 [batch, 1]",
    ]
    assert not printed.err and not recwarn.list


def test_each_part_of_a_nested_observation_is_an_input_of_its_own_type():
    parts = Tuple([Discrete(3, start=-1), MultiDiscrete([[2, 3]], start=[[1, 5]]), MultiBinary(2)])
    observations = Dict(a=Box(-1, 1, (2, 2), np.float64), b=parts, c=Box(0, 3, (), np.int32))
    checkpoint = saved(lit_rl.TD3, observations, normalize_obs=True)
    inputs, _ = names(assert_export_matches(checkpoint))
    assert inputs == [f"observation.{key}" for key in ("a", "b.0", "b.1", "b.2", "c")]


def test_gaussian_actions_are_clipped_where_they_have_bounds():
    actions = Box(np.float64([-np.inf, 0, 0]), np.float64([np.inf, np.inf, 0.5]), dtype=np.float64)
    assert_export_matches(saved(lit_rl.PPO, actions=actions, normalize_obs=True, gsde=True))


def test_discrete_actions_keep_their_offset():
    assert_export_matches(saved(lit_rl.TRPO, Discrete(9), Discrete(4, start=-2)))


def test_images_go_in_raw_and_the_head_that_only_exploration_uses_is_no_state():
    image = Box(0, 255, (8, 10, 3), np.uint8)
    checkpoint = saved(lit_rl.BootstrappedDQN, image, Discrete(5), num_heads=3, prior_scale=1)
    assert names(assert_export_matches(checkpoint)) == [["observation"], ["action"]]


@pytest.mark.parametrize("shape", [(3, 8, 10), (8, 8, 8), (8, 10), (2, 8, 10, 3), (2, 3, 8, 10)])
@pytest.mark.parametrize("high, dtype", [(255, np.uint8), (1, bool)])
def test_every_image_layout_is_encoded_as_in_training(shape, high, dtype):
    space = Box(0, high, shape, dtype, seed=0)
    model = lit_rl.BootstrappedDQN(env=lambda: AnySpaces(space, Discrete(2)), hidden_sizes=[2])
    images = np.stack([space.sample(), space.sample()])
    encoded = WholePolicy(model).members[0].encode({"observation": torch.from_numpy(images)}, 2)
    np.testing.assert_array_equal(encoded.numpy(), model.spaces.encode(images)[0], strict=True)


def test_whole_number_actions_are_rounded():
    model = lit_rl.DDPG(env=lambda: AnySpaces(VECTOR, Box(-4, 6, (3,), np.int32)))
    decoded = model.spaces.actions.decode(torch.tensor([[-0.95, 0.15, 1.5]]))
    assert decoded.dtype == torch.int32 and decoded.tolist() == [[-4, 2, 6]]


@pytest.mark.slow
@pytest.mark.parametrize("relational", [True, False])
def test_a_team_goes_by_name_and_has_a_state_if_it_is_recurrent(relational):
    checkpoint = saved(lit_rl.MADDPG, env=Rivals, relational=relational, normalize_obs=True)
    assert names(assert_export_matches(checkpoint)) == [
        ["observation.chooser", "observation.pusher", "present"] + ["state"] * relational,
        ["action.chooser", "action.pusher"] + ["next_state"] * relational,
    ]


def test_a_users_own_recurrent_subclass_and_encoder_are_exported():
    image = Box(0, 255, (2, 8, 10), np.uint8)
    session = assert_export_matches(saved(Smoothed, image, encoder="torch.nn.Flatten"))
    assert names(session) == [["observation", "state"], ["action", "next_state"]]


@pytest.mark.parametrize(
    "algorithm, cause", [(Bypassing, "disagrees with predict"), (Branching, "cannot be written")]
)
def test_a_policy_that_onnx_would_get_wrong_leaves_the_old_file(algorithm, cause, capsys):
    Path("policy.onnx").write_text("old")
    message = refusal(capsys, saved(algorithm))
    assert cause in message and len(message.splitlines()) <= 2
    assert Path("policy.onnx").read_text() == "old"


def test_bad_paths_and_a_missing_extra_are_refused(capsys, monkeypatch):
    checkpoint = saved(lit_rl.DDPG)
    assert "does not exist" in refusal(capsys, "absent.ckpt")
    assert "is a folder" in refusal(capsys, checkpoint, ".")
    assert "names a checkpoint" in refusal(capsys, checkpoint, checkpoint)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert "'export' extra" in refusal(capsys, checkpoint)
