import pytest
import torch

from lit_rl import BootstrappedDQN
from lit_rl.graphs import backends
from lit_rl.graphs.tracing import outside_autograd
from tests.support import logged


class Graphs(list):
    """Those of updates. Of the policy's, only the calls are counted."""

    acted = 0


@pytest.fixture
def graphs(monkeypatch):
    """Runs each graph op by op, which spares the half minute that the C++ compiler takes."""
    traced = Graphs()

    def interpreted(graph, inputs, state):
        if learns := "aten.sub_." in graph.code:
            traced.append(graph)

        def run(*new_inputs):
            traced.acted += not learns
            with outside_autograd(state[0]):
                return graph(*new_inputs, *state)

        return run

    monkeypatch.setattr(backends, "compiled", interpreted)
    monkeypatch.setattr(backends, "missing_compiler", lambda: None)
    return traced


def assert_same_run(first, second, tolerance=1e-5):
    limits = {"atol": tolerance, "rtol": 10 * tolerance}
    torch.testing.assert_close(first.state_dict(), second.state_dict(), **limits)
    loss = "loss/q" if isinstance(first, BootstrappedDQN) else "loss/critic"
    assert logged(first, loss) == pytest.approx(logged(second, loss), rel=100 * tolerance)
