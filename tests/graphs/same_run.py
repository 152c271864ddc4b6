import pytest
import torch

from lit_rl import BootstrappedDQN
from tests.support import logged


def assert_same_run(first, second, tolerance=1e-5):
    limits = {"atol": tolerance, "rtol": 10 * tolerance}
    torch.testing.assert_close(first.state_dict(), second.state_dict(), **limits)
    loss = "loss/q" if isinstance(first, BootstrappedDQN) else "loss/critic"
    assert logged(first, loss) == pytest.approx(logged(second, loss), rel=100 * tolerance)
