import numpy as np
import pytest
import torch

from lit_rl.experience.replay.on_device import DeviceSampler
from lit_rl.experience.replay.sampler import Sampler
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.experience.replay.transitions import TimeStep

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("action_shape, action_dtype", [((2,), np.float32), ((), np.int64)])
def test_it_gives_the_hosts_batches_through_episode_ends_and_wraps(
    device, action_shape, action_dtype
):
    replay = Replay(Layout((3,), np.float32, action_shape, action_dtype), 14, num_envs=2)
    settings = {"batch_size": 32, "gamma": 0.9, "n_step": 3}
    on_host = Sampler(replay, np.random.default_rng(1), **settings)
    on_device = DeviceSampler(replay, np.random.default_rng(1), torch.device(device), **settings)
    draw = np.random.default_rng(0)
    obs = draw.random((2, 3), np.float32)
    for time in range(60):
        action = (5 * draw.random((2, *action_shape))).astype(action_dtype)
        next_obs, done = draw.random((2, 3), np.float32), draw.random(2) < 0.2
        replay.add(TimeStep(obs, action, draw.random(2), done & (time % 2 == 0), done, next_obs))
        obs = np.where(done[:, None], draw.random((2, 3), np.float32), next_obs)
        if time % 20 >= 10:  # the pauses are longer than the ring
            (expected,), (found,) = on_host.batches(1), on_device.batches(1)
            torch.testing.assert_close(found, expected, atol=0, rtol=0, check_device=False)
