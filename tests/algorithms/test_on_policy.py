import multiprocessing
import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch
from lightning import Callback

from lit_rl import PPO, TRPO, load
from lit_rl.algorithms.on_policy import Samples
from lit_rl.envs.batch.hosts import WorkerError
from lit_rl.support.messages import UserError
from tests.on_policy_envs import Aim, Counter, Drift, Patience, small
from tests.support import assert_resumes_exactly, fit, last_checkpoint, logged, same_weights

both = pytest.mark.parametrize("algorithm", [TRPO, PPO])
QUICK = {TRPO: {"max_kl": 0.05, "critic_lr": 0.02}, PPO: {"lr": 0.02}}
EXTRAS = {"normalize_obs": True, "normalize_reward": True, "gsde": {"resample_every": 5}}


def trained(algorithm, env, precision="32-true", **arguments):
    sizes = {"total_steps": 2560, "batch_size": 128, "minibatch_size": 64, "epochs": 4}
    model = small(algorithm, env=env, num_envs=4, **{**sizes, **QUICK[algorithm], **arguments})
    return fit(model, precision=precision)


@both
@pytest.mark.parametrize("extras", [{}, EXTRAS], ids=["plain", "extras"])
def test_learns_an_action_for_each_state(algorithm, extras):
    model = trained(algorithm, Aim, **extras)
    actions, _ = model.predict(np.array([[-0.8], [0.0], [0.8]]))
    assert actions.flatten() == pytest.approx([-0.56, 0, 0.56], abs=0.15)


@both
def test_learns_to_wait_for_a_larger_reward_with_offset_actions(algorithm):
    model = trained(algorithm, Patience, total_steps=1280, gamma=0.9)
    assert model.predict(np.arange(3))[0].tolist() == [6, 6, 6]
    assert model.value(torch.eye(4)[:3]).tolist() == pytest.approx([0.81, 0.9, 1], abs=0.15)


def test_a_short_horizon_takes_the_reward_at_hand():
    assert trained(TRPO, Patience, total_steps=1280, gamma=0.3).predict(0)[0] == 5


@both
def test_unbounded_actions_reach_past_one_also_under_mixed_precision(algorithm):
    model = trained(algorithm, lambda: Aim(np.inf, reach=3), precision="bf16-mixed")
    actions, _ = model.predict(np.array([[-0.7], [0.7]]))
    assert actions.flatten() == pytest.approx([-2.1, 2.1], abs=0.5)


@both
def test_predict_samples_on_request_and_stays_within_the_bounds(algorithm):
    model = small(algorithm, env=lambda: Aim(bound=2.0), initial_std=0.5)
    assert not model.predict(np.zeros((5, 1)))[0].any()
    actions, _ = model.predict(np.zeros((2000, 1)), deterministic=False)
    assert np.abs(actions).max() == 2
    assert np.mean(np.abs(actions) < 1) == pytest.approx(0.683, abs=0.04)


def test_each_epoch_uses_every_sample_once_in_even_minibatches():
    model = small(PPO, minibatch_size=4, epochs=2)
    parts = list(model.minibatches(Samples(*(torch.arange(9) + 10 * n for n in range(5)))))
    assert [len(part.obs) for part in parts] == [3] * 6
    assert all(torch.equal(part.value_target, part.obs + 40) for part in parts)
    first, second = torch.cat([part.obs for part in parts]).view(2, 9).tolist()
    assert first != second and sorted(first) == sorted(second) == list(range(9))


def test_a_rollout_is_rounded_up_to_a_multiple_of_num_envs():
    model = fit(small(TRPO, num_envs=5, total_steps=60))
    assert logged(model, "trpo/batch_size") == {50: 50, 100: 50}


def test_observation_statistics_are_saved_frozen_in_evaluation_and_part_of_predict():
    model = fit(small(PPO, env=Counter, normalize_obs=True, eval_every=48, lr=0.05))
    loaded = load(model.run_dir / "checkpoints" / "best.ckpt")
    mean = loaded.actor(torch.tensor([[(2 - 1) / (2 / 3) ** 0.5]])).mean  # of 0, 1 and 2
    assert loaded.predict(np.array([2.0]))[0].item() == pytest.approx(mean.item(), abs=1e-5)
    assert loaded.normalizer.count == 144


def test_normalize_reward_makes_the_scale_of_rewards_irrelevant_but_logs_the_true_ones():
    one, large = (
        fit(small(PPO, env=Aim, env_kwargs={"scale": scale}, normalize_reward=True))
        for scale in (1.0, 1000.0)
    )
    assert logged(large, "loss/critic") == pytest.approx(logged(one, "loss/critic"), rel=1e-3)
    assert logged(large, "train/return")[48] == pytest.approx(
        1000 * logged(one, "train/return")[48]
    )


@pytest.mark.parametrize(("algorithm", "task"), [(TRPO, EXTRAS), (PPO, {"env": "CartPole-v1"})])
def test_the_number_of_workers_does_not_change_the_result(algorithm, task):
    alone, *others = (
        fit(small(algorithm, num_envs=3, num_workers=workers, hidden_sizes=[64, 64], **task))
        for workers in (0, 2, 3)
    )
    for other in others:
        assert same_weights(alone, other)
        assert logged(alone, "train/return_avg100") == logged(other, "train/return_avg100")


def test_evaluating_does_not_change_the_result():
    assert same_weights(fit(small(PPO, **EXTRAS)), fit(small(PPO, eval_every=50, **EXTRAS)))


@both
@pytest.mark.parametrize("num_workers", [0, 2])
def test_resume_is_exact(algorithm, num_workers):
    sizes = {"hidden_sizes": [8], "batch_size": 42, "total_steps": 168, "num_envs": 3}
    settings = {"num_workers": num_workers, "lr_decay": True, "epochs": 2, **sizes, **EXTRAS}
    assert_resumes_exactly(algorithm, 84, env=Drift, **settings)


def test_a_resume_may_change_the_number_of_workers():
    path = last_checkpoint(fit(small(PPO, num_envs=2, num_workers=2), max_steps=48))
    assert same_weights(fit(small(PPO, num_envs=2), path), fit(small(PPO, num_envs=2)))


@pytest.mark.parametrize("change", [{"gsde": True}, {"normalize_reward": True}, {"num_envs": 2}])
def test_an_override_that_changes_shapes_is_refused_on_resume(change):
    path = last_checkpoint(fit(small(PPO, total_steps=48)))
    with pytest.raises(UserError, match=next(iter(change))):
        fit(small(PPO, **change), path)


def test_training_goes_on_from_a_policy_alone():
    first = fit(small(TRPO, total_steps=48, adapt=True, **EXTRAS))
    second = fit(small(TRPO, adapt=True, **EXTRAS), first.run_dir / "checkpoints" / "best.ckpt")
    assert list(logged(second, "trpo/kl")) == [96, 144]


class Faulty(Drift):
    """Fails in the second rollout of a worker, for as long as the file ``fault`` says how."""

    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 30 and Path("fault").exists():
            if Path("fault").read_text() == "die":
                os._exit(7)
            raise RuntimeError("the simulator broke")
        return super().step(action)


@pytest.mark.parametrize(("fault", "message"), [("die", "status 7"), ("raise", "simulator broke")])
def test_a_failing_worker_stops_the_run_which_then_resumes_exactly(fault, message):
    def model():
        return small(TRPO, env=Faulty, num_envs=2, num_workers=2, checkpoint_every=48)

    straight, failed = fit(model()), model()
    Path("fault").write_text(fault)
    with pytest.raises(WorkerError, match=message):
        fit(failed)
    assert not multiprocessing.active_children()
    Path("fault").unlink()
    assert load(last_checkpoint(failed)).progress.steps == 48
    assert same_weights(fit(model(), last_checkpoint(failed)), straight)


class Stuck(Drift):
    """In a worker, leaves its process id behind and never finishes a step."""

    steps = 0

    def step(self, action):
        self.steps += 1
        if multiprocessing.current_process().daemon and self.steps > 40:  # past fit's trial
            Path(f"{os.getpid()}.worker").touch()
            time.sleep(60)
        return super().step(action)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_in_mid_rollout_do_not_outlive_a_killed_run():
    run = multiprocessing.get_context("fork").Process(
        target=lambda: fit(small(TRPO, env=Stuck, num_envs=2, num_workers=2))
    )
    run.start()
    try:
        assert eventually(lambda: len(list(Path().glob("*.worker"))) == 2)
        workers = [psutil.Process(int(path.stem)) for path in Path().glob("*.worker")]
    finally:
        os.kill(run.pid, signal.SIGKILL)
    assert eventually(lambda: all(map(has_exited, workers)))
    run.join()


class BreakCritic(Callback):
    def on_train_batch_start(self, trainer, model, *args):
        if model.progress.steps == 96:
            model.critic[-1].head.bias.data.fill_(torch.nan)


@both
def test_a_nan_loss_stops_the_run_and_leaves_a_finite_checkpoint(algorithm):
    model = small(algorithm, checkpoint_every=48)
    with pytest.raises(UserError, match=r"loss/\w+ is NaN or infinite at step 96"):
        fit(model, callbacks=[BreakCritic()])
    assert all(p.isfinite().all() for p in load(last_checkpoint(model)).parameters())


class Pictures(Patience):
    observation_space = gym.spaces.Box(0, 255, (8, 8, 3), np.uint8)

    def reset(self, seed=None, options=None):
        return self.observation_space.low, {}

    def step(self, action):
        return self.observation_space.low, 0.0, True, False, {}


@pytest.mark.parametrize(
    ("algorithm", "arguments", "message"),
    [
        (PPO, {"env": Patience, "gsde": True}, "gsde is for Box actions"),
        (PPO, {"gsde": {"resample_every": 0}}, "gsde.resample_every must"),
        (PPO, {"gae_lambda": 1.5}, "gae_lambda must"),
        (PPO, {"minibatch_size": 0}, "minibatch_size must"),
        (PPO, {"initial_std": 0}, "initial_std must"),
        (PPO, {"clip_range": 0}, "clip_range must"),
        (TRPO, {"max_kl": 0}, "max_kl must"),
        (TRPO, {"backtrack_ratio": 2}, "backtrack_ratio must"),
        (TRPO, {"adapt": {"kl_stp": 1}}, "Did you mean kl_step"),
    ],
)
def test_bad_arguments_are_refused_by_name(algorithm, arguments, message):
    with pytest.raises(UserError, match=message):
        small(algorithm, **arguments)
