"""What every algorithm and every preset must do."""

from pathlib import Path

import numpy as np
import pytest
import torch

import lit_rl
from lit_rl.algorithms.base import Algorithm
from lit_rl.cli import main
from lit_rl.envs.examples.rule_logs import write_log
from lit_rl.envs.scripted_car import write_dataset
from lit_rl.settings.presets import read_preset
from lit_rl.support.seeding import draw_seed, generator_for
from tests.experiments.exported import assert_export_matches
from tests.families import FAMILIES, name_of
from tests.support import assert_resumes_exactly, fit, logged, public_models, seeded, trainer
from tests.tiny_runs import run_folders, summary

CONFIGS = Path(__file__).parents[1] / "configs"
PRESETS = sorted(str(path.relative_to(CONFIGS)) for path in CONFIGS.glob("*/*.yaml"))


def test_no_algorithm_is_left_out():
    algorithms = {cls for cls in public_models().values() if issubclass(cls, Algorithm)}
    assert set(FAMILIES) == algorithms - {lit_rl.BC, lit_rl.IQL}  # see logs/test_offline.py


def return_by_predict(model):
    """Of the episode that validate plays, but through the public interface alone."""
    env, state, total = model.task.make(render=False), None, 0.0
    seeds = generator_for(model.seed, "evaluation", "validation")
    _of_the_global_generators, seed = draw_seed(seeds), draw_seed(seeds)
    observation, _ = env.reset(seed=seed)
    for _ in range(model.task.max_episode_steps):
        action, state = model.predict(observation, state)
        if model.spaces.agents:
            assert all(env.action_space(agent).contains(action[agent]) for agent in env.agents)
        else:
            assert env.action_space.contains(action)
        observation, reward, *_ = env.step(action)
        total += np.mean(list(reward.values())) if model.spaces.agents else reward
    return total


@pytest.mark.parametrize("algorithm", FAMILIES, ids=name_of)
def test_it_fits_resumes_validates_predicts_and_exports(algorithm):
    model = assert_resumes_exactly(algorithm, 24, **FAMILIES[algorithm])
    assert summary(model.run_dir)["finished"] and 48 in logged(model, "eval/return")
    best = model.run_dir / "checkpoints" / "best.ckpt"
    loaded = lit_rl.load(best)
    assert type(loaded) is algorithm
    (scores,) = trainer().validate(loaded, verbose=False)
    assert scores["eval/length"] == 7
    assert scores["eval/return"] == pytest.approx(return_by_predict(loaded), rel=1e-6)
    assert_export_matches(best)


@pytest.mark.parametrize("algorithm", FAMILIES, ids=name_of)
def test_it_trains_in_bfloat16_with_float32_weights(algorithm):
    full, mixed = (
        fit(seeded(algorithm, **FAMILIES[algorithm]), precision=precision)
        for precision in ("32-true", "bf16-mixed")
    )
    start, exact, ours = (
        torch.nn.utils.parameters_to_vector(model.parameters())
        for model in (seeded(algorithm, **FAMILIES[algorithm]), full, mixed)
    )
    assert ours.dtype == torch.float32
    assert 0 < (ours - exact).norm() < 0.5 * (exact - start).norm()


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_trains(preset, monkeypatch, tmp_path):
    short = {"total_steps": 40, "batch_size": 8, "max_episode_steps": 10, "eval_every": 0}
    short["eval_episodes"] = 1
    algorithm, arguments = read_preset(preset.removesuffix(".yaml"))
    if issubclass(getattr(lit_rl, algorithm), lit_rl.OffPolicy):
        short.update(learning_starts=32, updates_per_step=0.25)
    if "env" not in arguments:
        team = "pettingzoo.classic.tictactoe_v3" if "self" in preset else "mpe2.simple_spread_v4"
        own = {"BootstrappedDQN": "CartPole-v1", "MADDPG": team, "MAPPO": team}
        short["env"] = own.get(algorithm, "Pendulum-v1")
    if algorithm == "MAPPO":
        short["num_envs"] = 2
    if algorithm in ("BC", "IQL"):
        write_log("stockroom", Path("log.csv"), episodes=2)
        columns = "{source: log.csv, observations: stock, actions: crates, rewards: profit}"
        short = {"total_updates": 4, "dataset": columns}
    if "compile" in arguments:
        short["compile"] = False
    if "breakout" in preset:
        short["hidden_sizes"] = "[8]"  # ten heads of 512 make a checkpoint of 250 MB
    if "demonstrations" in arguments:
        monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
        write_dataset()
    flags = [f"--model.{name}={value}" for name, value in short.items()]
    main(
        [
            "fit",
            "--config",
            str(CONFIGS / preset),
            "--seed_everything=0",
            "--trainer.accelerator=cpu",
            *flags,
        ]
    )
    (folder,) = run_folders()
    assert summary(folder)["finished"] and summary(folder)["updates"] > 0
