import numpy as np
import pytest
import torch

import lit_rl
from lit_rl import DDPG, MADDPG, PPO, SAC, TD3, TRPO, BootstrappedDQN
from lit_rl.cli import main
from lit_rl.networks.encoder import Encoder
from lit_rl.support.messages import UserError
from tests.encoders import Frozen, Squeeze
from tests.families import FAMILIES, name_of
from tests.support import assert_resumes_exactly, fit, last_checkpoint, same_weights, seeded
from tests.tiny_runs import final_model, fit_command, run_folders

REPLAY = {"learning_starts": 40, "batch_size": 16, "total_steps": 130}
RATES = {**REPLAY, "actor_lr": 0.01, "critic_lr": 0.02}
ROLLOUT = {"batch_size": 64, "total_steps": 512, "epochs": 3}
QUICK = {
    SAC: {**RATES, "alpha": 0.05},
    DDPG: RATES,
    TD3: RATES,
    TRPO: {**ROLLOUT, "max_kl": 0.1},
    PPO: {**ROLLOUT, "lr": 0.02, "num_envs": 2, "num_workers": 2},
    BootstrappedDQN: {**REPLAY, "lr": 0.01, "num_heads": 2, "updates_per_step": 1},
}


def trained_encoders(model):
    found = (module for module in model.modules() if isinstance(module, Encoder))
    return [encoder for encoder in found if next(encoder.parameters()).requires_grad]


@pytest.mark.parametrize("algorithm", QUICK, ids=name_of)
def test_every_network_learns_through_its_own_encoder_from_images(algorithm):
    task = {"env": "BrightSide-v0", "env_kwargs": {"discrete": algorithm is BootstrappedDQN}}
    settings = {**task, **QUICK[algorithm], "hidden_sizes": [16], "encoder": Squeeze}
    model = fit(seeded(algorithm, **settings, eval_episodes=20))
    assert model.progress.evaluation["eval/return"] > 0.5
    before, after = trained_encoders(seeded(algorithm, **settings)), trained_encoders(model)
    assert len(after) == (1 if algorithm is BootstrappedDQN else 2)
    assert not any(map(same_weights, before, after))
    picture = model.spaces.observations.space.sample()
    loaded = lit_rl.load(last_checkpoint(model)).train()  # dropout stays off
    np.testing.assert_array_equal(loaded.predict(picture)[0], model.predict(picture)[0])


@pytest.mark.parametrize("algorithm", [TD3, TRPO], ids=name_of)
def test_a_frozen_encoder_stays_as_it_is_and_resumes(algorithm):
    settings = {**FAMILIES[algorithm], "encoder": Frozen}
    model = assert_resumes_exactly(algorithm, 24, **settings)
    assert same_weights(model.actor.encoder, seeded(algorithm, **settings).actor.encoder)


def test_images_reach_it_channels_first_within_0_and_1():
    model = seeded(
        SAC, env="BrightSide-v0", env_kwargs={"discrete": False}, encoder=torch.nn.Flatten
    )
    assert model.actor.encoder.pieces.shape == (1, 4, 4) and model.obs_size == 16
    assert model.actor.encoder(torch.full((1, 1, 4, 4), 51, dtype=torch.uint8)).max() == 0.2


def test_a_config_names_it_with_its_arguments():
    main(fit_command(encoder={"class_path": "tests.encoders.Squeeze", "init_args": {"width": 3}}))
    main(fit_command("--model.encoder", "tests.encoders.Squeeze"))
    assert [final_model(folder).obs_size for folder in run_folders()] == [3, 5]


@pytest.mark.parametrize(
    "algorithm, encoder, complaint",
    [
        (SAC, "os.system", "subclass of torch.nn.Module"),
        (SAC, "torch.nn.Linear", "missing.*in_features.*init_args"),
        (PPO, Frozen, r"shape \[batch, 4\]"),
        (SAC, {"class_path": "torch.nn.Flatten", "init_args": {"start_dim": 0}}, r"gave \[6\]"),
        (SAC, torch.nn.Tanh(), "encoder"),
        (MADDPG, Squeeze, "single agent"),
    ],
)
def test_one_that_cannot_work_is_refused(algorithm, encoder, complaint):
    with pytest.raises(UserError, match=complaint):
        algorithm(**FAMILIES[algorithm], encoder=encoder)
