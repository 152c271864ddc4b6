"""The features combine, and work with workers, resuming, precision, tracing and export."""

import csv

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import lit_rl
from lit_rl import DDPG, MADDPG, PPO, SAC, TD3, TRPO, BootstrappedDQN
from lit_rl.cli import main
from lit_rl.support.messages import UserError
from tests.driver.test_trainer import half_precision
from tests.experiments.exported import assert_export_matches
from tests.families import FAMILIES, name_of
from tests.feature_envs import IMAGES, Line, Shelves
from tests.own_envs import Team
from tests.support import assert_resumes_exactly, fit, last_checkpoint, same_weights, seeded
from tests.tiny_envs import AnySpaces
from tests.tiny_runs import final_model, fit_command, resume, run_folders

MEMORY = {"size": 4, "sequence_length": 4}
CAMERAS = spaces.Tuple([*IMAGES.values(), spaces.Discrete(3)])
gym.register("Cameras-v0", AnySpaces, kwargs={"observations": CAMERAS})


class MaskedTeam(Team):
    def __init__(self):
        super().__init__(Shelves, source="info")


FEE = {"fee": 0.1, "tolerance": 0.3}
MIXES = {
    "cameras": (TD3, {"env": "Cameras-v0", "n_step": 2, "normalize_reward": True}),
    "float image": (TRPO, {"env": "Lamp-v0", "env_kwargs": {"image": "float"}}),
    "joint": (PPO, {"env": "Panel-v0"}),
    "joint masks": (
        TRPO,
        {"env": "Shelves-v0", "env_kwargs": {"joint": True}, "action_masks": True, "gsde": False},
    ),
    "masks in the observation": (
        BootstrappedDQN,
        {"env": "Shelves-v0", "env_kwargs": {"source": "observation"}}
        | {"action_masks": True, "ebu": True, "action_selection": "ids"},
    ),
    "masks and memory": (PPO, {"env": "Shelves-v0", "action_masks": True, "recurrent": MEMORY}),
    "everything on-policy": (
        PPO,
        {"env": "Everything-v0", "action_masks": True, "recurrent": MEMORY},
    ),
    "everything off-policy": (
        BootstrappedDQN,
        {"env": "Everything-v0", "action_masks": True, "recurrent": MEMORY}
        | {"n_step": 2, "prioritized": True, "double_q": True, "normalize_reward": True},
    ),
    "team masks": (MADDPG, {"env": MaskedTeam, "env_kwargs": None, "action_masks": True}),
    "goals": (SAC, {"env": "Line-v0", "env_kwargs": FEE, "her": True, "normalize_reward": True}),
    "goals and memory": (
        BootstrappedDQN,
        {"env": "Line-v0", "env_kwargs": {"discrete": True}}
        | {"her": {"strategy": "episode"}, "recurrent": MEMORY},
    ),
}


def mix(name, **more):
    algorithm, arguments = MIXES[name]
    return algorithm, {**FAMILIES[algorithm], "num_envs": 2, **arguments, **more}


def fitted(name, precision="32-true", **more):
    algorithm, arguments = mix(name, **more)
    return fit(seeded(algorithm, **arguments), precision=precision)


@pytest.mark.slow
@pytest.mark.parametrize("name", MIXES)
def test_it_resumes_exactly_and_workers_change_nothing(name):
    algorithm, arguments = mix(name)
    resumed = assert_resumes_exactly(algorithm, 24, **arguments, num_workers=2)
    assert same_weights(resumed, fitted(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", MIXES)
def test_it_trains_in_bfloat16_and_exports(name):
    model = fitted(name, "bf16-mixed")
    assert not same_weights(model, fitted(name))
    if name not in ("joint", "masks and memory", "goals"):  # a larger mix exports all that they do
        assert_export_matches(last_checkpoint(model))


@pytest.mark.parametrize("name", [n for n in MIXES if MIXES[n][1].get("action_masks")])
def test_a_mask_holds_in_float16(name):
    """The environments fail on a forbidden action, and float16 ends at 65,504."""
    algorithm, arguments = mix(name, log_every=12)
    start, model = seeded(algorithm, **arguments), seeded(algorithm, **arguments)
    fit(model, **half_precision())
    pairs = list(zip(start.parameters(), model.parameters(), strict=True))
    assert all(after.isfinite().all() for _, after in pairs)
    assert any(not torch.equal(*pair) for pair in pairs)
    with open(model.run_dir / "metrics.csv") as file:
        rows = list(csv.DictReader(file))
    losses = [float(v) for row in rows for k, v in row.items() if k.startswith("loss/") and v]
    assert losses and np.abs(losses).max() < 1e3


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in MIXES if issubclass(MIXES[n][0], lit_rl.OffPolicy)])
def test_its_update_traces_into_a_graph_that_learns_the_same(name, graphs, capsys):
    traced, eager = (fitted(name, compile=compile) for compile in (True, False))
    assert "runs eagerly" not in capsys.readouterr().out
    torch.testing.assert_close(traced.state_dict(), eager.state_dict(), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("algorithm", "more"),
    [
        (SAC, {}),
        (DDPG, {"cea": {"every": 8}, "her": False}),
        (BootstrappedDQN, {"recurrent": MEMORY}),
    ],
)
def test_demonstrations_combine_with_the_rest(algorithm, more, record):
    discrete = algorithm is BootstrappedDQN
    shown = record("Line-v0", lambda _: 1 if discrete else np.float32([1, 0]), discrete=discrete)
    arguments = {**FAMILIES[algorithm], "env": "Line-v0", "env_kwargs": {"discrete": discrete}}
    arguments |= {"her": True, "n_step": 2, "prioritized": True, **more}
    model = assert_resumes_exactly(algorithm, 24, **arguments, demonstrations=shown)
    assert not same_weights(model, fit(seeded(algorithm, **arguments)))


def test_they_work_from_the_command_line():
    main(fit_command("--model.her.strategy", "final", env="Line-v0"))
    shown = "--model.demonstrations.source", run_folders()[0], "--model.demonstrations.share", 0.25
    main(fit_command(*shown, "--name=shown", "--trainer.max_steps=12", env="Line-v0"))
    resume(run_folders()[1])
    model = final_model(run_folders()[1])
    assert model.is_finished and model.own_batch_size == 3


def test_each_frame_is_stored_once_in_its_own_type():
    folder = fitted("cameras").run_dir / "checkpoints" / "replay"
    stored = np.load(min(folder.iterdir(), key=lambda path: -path.stat().st_size))
    kinds = [
        (stored[f"obs[image.{i}].values"].dtype, len(stored[f"obs[image.{i}].values"]))
        for i in range(3)
    ]
    assert kinds == [(np.uint8, 50), (np.uint8, 50), (np.float32, 50)]


class ByName(nn.Module):
    def __init__(self, obs_shapes):
        super().__init__()
        self.shapes, self.layer = obs_shapes, nn.LazyLinear(3)

    def forward(self, parts):
        self.seen = parts
        return self.layer(torch.cat([part.flatten(1) for part in parts.values()], 1))


def test_an_encoder_takes_the_parts_by_name():
    model = seeded(SAC, env="Lamp-v0", env_kwargs={"switch": True}, encoder=ByName)
    model.predict({"camera": np.full((8, 8, 3), 51, np.uint8), "switch": [0.5]})
    encoder = model.actor.encoder.module
    assert encoder.shapes == {"camera": (3, 8, 8), "switch": (1,)}
    assert encoder.seen["switch"].item() == 0.5 and (encoder.seen["camera"] == 0.2).all()
    goals = seeded(SAC, env="Line-v0", encoder=ByName).actor.encoder.module
    assert goals.shapes == {"achieved_goal": (2,), "desired_goal": (2,)}


def test_an_unclear_layout_is_said_and_can_be_chosen(capsys):
    def build(**more):
        space = spaces.Box(0, 1, (6, 7, 8), bool)
        return seeded(
            PPO, **FAMILIES[PPO] | {"normalize_obs": False, "env": lambda: AnySpaces(space)}, **more
        )

    assert fit(build()).spaces.obs_shape == (6, 7, 8)
    assert "channels first. Set image_layout" in capsys.readouterr().out
    assert build(image_layout="channels_last").spaces.obs_shape == (8, 6, 7)


def with_mask(mask):
    return type("Masked", (Shelves,), {"action_masks": lambda self: mask})(source="none")


@pytest.mark.parametrize(
    ("algorithm", "arguments", "message"),
    [
        (PPO, {"env": lambda: with_mask([1, 1, 1])}, r"shape \(3,\), but the actions need \(4,\)"),
        (PPO, {"env": lambda: with_mask([0, 0, 0, 0])}, "allows nothing"),
        (PPO, {"env": lambda: with_mask([0, -np.inf, 0, 0])}, "1 for allowed"),
        (PPO, {"env": "CartPole-v1"}, "action_masks needs a mask"),
        (SAC, {"env": "Pendulum-v1"}, "is for discrete actions"),
    ],
)
def test_a_bad_mask_is_refused(algorithm, arguments, message):
    with pytest.raises(UserError, match=message):
        algorithm(**arguments, action_masks=True)


def test_predict_needs_the_mask_and_obeys_it():
    model = seeded(BootstrappedDQN, env="Shelves-v0", action_masks=True)
    only = np.eye(4, dtype=bool)
    for deterministic in (True, False):
        actions, _ = model.predict([0] * 4, deterministic=deterministic, action_masks=only)
        assert actions.tolist() == [0, 1, 2, 3]
    with pytest.raises(UserError, match="action_masks=mask"):
        model.predict(0)
    with pytest.raises(UserError, match="without action_masks"):
        seeded(PPO, env="Shelves-v0").predict(0, action_masks=only[0])


@pytest.mark.parametrize("algorithm", [PPO, BootstrappedDQN], ids=name_of)
def test_predict_carries_the_state_and_clears_it_where_an_episode_starts(algorithm):
    model = seeded(algorithm, env="Cue-v0", hidden_sizes=[8], recurrent=MEMORY)
    cues, blank = np.float32([[1, 0], [-1, 0], [1, 0]]), np.zeros((3, 2), np.float32)
    _, state = model.predict(cues)
    given = state.copy()
    carried, fresh = model.predict(blank + 0.5, state)[1], model.predict(blank + 0.5)[1]
    assert (carried != fresh).any(1).all() and (carried[0] != carried[1]).any()
    _, mixed = model.predict(blank + 0.5, state, episode_start=[False, True, False])
    np.testing.assert_array_equal(mixed, [carried[0], fresh[1], carried[2]])
    np.testing.assert_array_equal(state, given)
    _, alone = model.predict(blank[0] + 0.5, model.predict(cues[0])[1], episode_start=False)
    np.testing.assert_allclose(alone[0], carried[0], atol=1e-6)


def test_what_hindsight_and_demonstrations_cannot_use_is_refused(record):
    with pytest.raises(UserError, match="achieved_goal and desired_goal"):
        SAC(env="Pendulum-v1", her=True)
    with pytest.raises(UserError, match="to have compute_reward"):
        SAC(env=lambda: AnySpaces(Line().observation_space), her=True)
    with pytest.raises(UserError, match="her does not combine with ebu"):
        BootstrappedDQN(env="Line-v0", env_kwargs={"discrete": True}, her=True, ebu=True)
    shown = record("Line-v0", lambda _: np.float32([1, 0]))
    for source, message in {shown: "but the environment has", "a/b-v0": "minari download"}.items():
        with pytest.raises(UserError, match=f"demonstrations: .*{message}"):
            fit(seeded(SAC, **FAMILIES[SAC], demonstrations=source))
    assert not run_folders()
