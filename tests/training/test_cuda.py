import numpy as np
import pytest
import torch

import lit_rl
from lit_rl import DDPG, MADDPG, SAC, TD3, BootstrappedDQN
from tests.families import FAMILIES, name_of
from tests.support import fit, last_checkpoint, same_weights, seeded
from tests.tiny_runs import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_a_gpu_run_resumes_exactly_and_its_policy_loads_on_the_cpu(precision):
    gpu = {"accelerator": "cuda", "devices": 1, "precision": precision}
    settings = {"normalize_obs": True, "total_steps": 40}
    straight = fit(tiny(**settings), **gpu)
    assert not same_weights(straight.actor, tiny(**settings).actor)
    stopped = fit(tiny(**settings), max_steps=25, **gpu)
    assert same_weights(fit(tiny(**settings), last_checkpoint(stopped), **gpu), straight)
    loaded, obs = lit_rl.load(last_checkpoint(straight)), np.float32([0.5, 0.1])
    assert loaded.device.type == "cpu"
    np.testing.assert_allclose(loaded.predict(obs)[0], straight.cuda().predict(obs)[0], atol=1e-5)


def test_a_gpu_run_goes_on_on_the_cpu():
    stopped = fit(tiny(), max_steps=15, accelerator="cuda", devices=1)
    assert fit(tiny(), last_checkpoint(stopped)).progress.updates == 16


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("algorithm", [SAC, DDPG, TD3, BootstrappedDQN, MADDPG], ids=name_of)
def test_a_cuda_graph_follows_the_eager_update_and_its_schedules(algorithm, precision, capsys):
    gpu = {"accelerator": "cuda", "devices": 1, "precision": precision}
    captured, eager = (
        fit(seeded(algorithm, **FAMILIES[algorithm], compile=compile), **gpu)
        for compile in (True, False)
    )
    assert "eagerly" not in capsys.readouterr().out
    torch.testing.assert_close(captured.state_dict(), eager.state_dict(), atol=1e-4, rtol=1e-3)
