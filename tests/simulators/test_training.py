"""Learning on simulators: where the data lies, resuming, scaling, and the rate that follows KL."""

import numpy as np
import pytest
import torch

import lit_rl
from lit_rl import PPO, SAC, TD3
from lit_rl.algorithms.ppo.algorithm import adapted_rate
from lit_rl.cli import main
from lit_rl.envs.simulators.batch import TensorBatch
from lit_rl.envs.simulators.conventions import Simulator
from lit_rl.envs.simulators.environment import TensorEnvironment
from lit_rl.envs.spaces.observations import View
from lit_rl.experience.collector import Collector
from lit_rl.experience.replay.in_tensors import TensorReplay, TensorSampler
from lit_rl.experience.replay.lost_endings import without_lost
from lit_rl.experience.replay.storage import Layout
from lit_rl.support.messages import UserError
from tests.families import FAMILIES
from tests.simulators.stand_ins import SIZE, IsaacLab
from tests.support import assert_resumes_exactly, fit, logged, same_weights, seeded

QUADROTORS = {
    "env": "lit_rl/Quadrotor-v0",
    "env_kwargs": {"num_envs": 4, "max_episode_steps": 6},
    "critic_only": ["critic"],
    "hidden_sizes": [8],
    "total_steps": 96,
    "normalize_obs": True,
    "normalize_reward": True,
}
ROLLOUT = {**QUADROTORS, "batch_size": 16, "minibatch_size": 8, "epochs": 2}
REPLAY = {**QUADROTORS, "learning_starts": 16, "batch_size": 8, "updates_per_step": 0.25}
RUNS = [
    (PPO, {**ROLLOUT, "kl_target": 0.01, "gsde": True}),
    (PPO, {**ROLLOUT, "recurrent": {"size": 4}}),
    (SAC, {**REPLAY, "n_step": 3, "buffer_size": 40, "noise_correlation": 0.5}),
    (TD3, REPLAY),
]
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(("algorithm", "arguments"), RUNS)
def test_a_resume_is_exact_and_borrowing_the_simulator_changes_nothing(algorithm, arguments):
    resumed = assert_resumes_exactly(algorithm, 48, **arguments)
    assert same_weights(fit(seeded(algorithm, **arguments, eval_every=16)), resumed)
    action, _ = resumed.predict({"policy": torch.zeros(5, 11)})
    assert isinstance(action, torch.Tensor) and action.shape == (5, 3)


def test_collecting_storing_and_sampling_never_read_a_value():
    """The meta device has shapes and no values, so any wait for the host would raise."""
    model = seeded(TD3, env=IsaacLab, hidden_sizes=[4], critic_only="critic").to("meta")
    environment = TensorEnvironment(Simulator(IsaacLab(device="meta")), model.spaces.view, 1.0)
    collector = Collector(envs := TensorBatch(environment, 0, ["absent"]), memory_size=0)
    replay = TensorReplay(Layout.of(model.spaces), 3 * SIZE, SIZE, envs.device)
    collector.begin()
    for time in range(5):
        step, _ = collector.step(model.exploration_policy, time * SIZE)
        replay.add(without_lost(step, envs.lost, replay))
    sampler = TensorSampler(replay, np.random.default_rng(0), batch_size=7, gamma=0.9, n_step=3)
    (batch,) = sampler.batches(1)
    played, _ = collector.play(model.exploration_policy, 3, 0)
    assert all(part.is_meta for part in (*batch[:6], *played)) and batch.obs.shape == (7, 3)
    assert isinstance(environment.spaces.view, View) and len(envs.ledger.unread) == 8


@needs_a_gpu
@pytest.mark.parametrize(("algorithm", "arguments"), RUNS)
def test_on_a_gpu_no_step_waits_for_the_host(algorithm, arguments, monkeypatch):
    advance, steps = Collector.advance, []

    def strictly(collector, *args, **options):
        torch.cuda.set_sync_debug_mode("error")
        try:
            steps.append(result := advance(collector, *args, **options))
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return result

    monkeypatch.setattr(Collector, "advance", strictly)
    on_gpu = arguments | {"env_kwargs": arguments["env_kwargs"] | {"device": "cuda"}}
    straight = fit(seeded(algorithm, **on_gpu), accelerator="cuda", devices=1)
    assert steps and all(step.obs.is_cuda and step.reward.is_cuda for step, _ in steps)
    stopped = fit(seeded(algorithm, **on_gpu), accelerator="cuda", devices=1, max_steps=48)
    last = stopped.run_dir / "checkpoints" / "last.ckpt"
    assert same_weights(
        fit(seeded(algorithm, **on_gpu), last, accelerator="cuda", devices=1), straight
    )


def test_the_preset_fits_its_batches_and_intervals_to_thousands_of_environments(capsys):
    model = lit_rl.auto("lit_rl/Quadrotor-v0")
    assert type(model) is PPO and model.hparams["critic_only"] == ["critic"]
    assert model.batch_size == 8 * 4096 and model.batch_size / model.minibatch_size <= 32
    assert min(model.eval_every, model.checkpoint_every, model.total_steps) >= 1000 * 4096
    assert PPO(env="lit_rl/Quadrotor-v0", eval_every=5).eval_every == 5
    main(["check", "--model.env=lit_rl/Quadrotor-v0", "--model.env_kwargs={num_envs: 8}"])
    assert "Exact resume      yes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("lr", "kl", "expected"),
    [
        (3e-3, 0.021, 2e-3),
        (2e-3, 0.0049, 3e-3),
        (1e-3, 0.019, 1e-3),
        (1.1e-5, 1, 1e-5),
        (9e-3, 0, 1e-2),
    ],
)
def test_the_rate_follows_the_kl_within_its_bounds(lr, kl, expected):
    assert adapted_rate(lr, kl, 0.01) == pytest.approx(expected)


def test_kl_target_moves_the_rate_after_each_minibatch_and_refuses_another_schedule():
    settings = {**FAMILIES[PPO], "lr_decay": False, "total_steps": 12, "lr": 1e-4}
    assert logged(fit(seeded(PPO, **settings, kl_target=9)), "ppo/lr")[12] == pytest.approx(
        1.5**4 / 1e4
    )
    with pytest.raises(UserError, match="kl_target and lr_decay both"):
        PPO(**FAMILIES[PPO], kl_target=0.01)


def test_vmas_with_one_agent_is_an_ordinary_simulator_that_resumes_exactly():
    task = {"env": "vmas/navigation", "env_kwargs": {"num_envs": 4, "n_agents": 1}}
    arguments = ROLLOUT | task | {"critic_only": [], "max_episode_steps": 5, "total_steps": 48}
    assert not assert_resumes_exactly(PPO, 32, **arguments).spaces.agents
