"""What surrounds compiling and capturing. Stand-ins take the place of CUDA."""

import gc
import os
import shutil
import subprocess
import sys
import weakref
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch.nn.modules.module import register_module_forward_hook

import lit_rl
from lit_rl import DDPG
from lit_rl.algorithms.compiling import compilation_for
from lit_rl.graphs import backends
from lit_rl.graphs.tracing import trace
from tests.families import FAMILIES
from tests.support import fit, seeded

COMPILE_AND_CHECK = """
import torch
from lit_rl.graphs import backends
from lit_rl.graphs import tracing
x, w = torch.randn(37, 100), torch.randn(37, 100)
run = backends.compiled(tracing.trace(lambda x: [(x * w).tanh().sum(1)], [x], [w]), [x], [w])
torch.testing.assert_close(run(x)[0], (x * w).tanh().sum(1), atol=1e-4, rtol=1e-4)
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() != "AVX512", reason="needs two widths")
def test_two_kinds_of_processor_can_share_the_users_cache():
    shared = {
        "TORCHINDUCTOR_CACHE_DIR": "cache",
        "PYTHONPATH": str(Path(lit_rl.__file__).parents[1]),
    }
    for vectors in ("avx512", "avx2"):
        variables = os.environ | shared | {"ATEN_CPU_CAPABILITY": vectors}
        subprocess.run([sys.executable, "-c", COMPILE_AND_CHECK], env=variables, check=True)
    assert len(list(Path("cache").glob("avx*"))) == 2


def test_any_instruction_set_tells_processors_apart_and_their_cores_do_not(monkeypatch):
    def kind(**features):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, **features})
        return backends.processor_kind()

    assert kind(sha=True) != kind(sha=False) == kind(num_logical_cores=1)


def test_each_capture_has_its_own_stream_and_collects_garbage_only_beforehand(monkeypatch):
    captures = []

    @contextmanager
    def capture(recording, stream):
        captures.append((stream, gc.isenabled(), garbage()))
        yield

    for name in ("CUDAGraph", "Stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, Mock)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(backends, "_no_waiting", nullcontext)
    inputs, state = [torch.ones(2)], [torch.ones(2)]
    graph = trace(lambda x: [x + state[0]], inputs, state)
    garbage = weakref.ref(cycle := Mock())
    cycle.itself = cycle
    del cycle
    for _ in range(2):
        backends.cuda_graphed(graph, inputs, state)
    streams, collects, left = zip(*captures, strict=True)
    assert streams[0] is not streams[1] and not any(collects) and not any(left) and gc.isenabled()


@pytest.mark.parametrize("fails", [False, True])
def test_graphs_are_freed_when_their_fit_ends(fails, graphs, monkeypatch):
    made, compile_ = [], backends.compiled

    def noted(*given):
        made.append(weakref.ref(run := compile_(*given)))
        return run

    def look(trainer, model, *_):
        assert all(one() for one in made)
        if fails and model.progress.updates:
            raise ZeroDivisionError

    monkeypatch.setattr(backends, "compiled", noted)
    model = seeded(DDPG, **FAMILIES[DDPG], compile=True)
    with backends._no_collecting(), pytest.raises(ZeroDivisionError) if fails else nullcontext():
        fit(model, callbacks=[LambdaCallback(on_train_batch_end=look)])
    assert [one() for one in made] == [None, None]


class Mine(DDPG):
    pass


@pytest.mark.parametrize(
    "algorithm, change, asked, has_graphs",
    [
        (DDPG, lambda model: None, None, True),
        (Mine, lambda model: None, None, False),
        (Mine, lambda model: None, True, True),
        (DDPG, lambda model: model.actor.net.head.register_forward_hook(print), None, False),
        (DDPG, lambda model: setattr(model.actor, "forward", print), None, False),
    ],
)
def test_on_cuda_only_our_own_code_is_a_graph_by_default(
    algorithm, change, asked, has_graphs, monkeypatch, capsys
):
    change(model := seeded(algorithm, **FAMILIES[DDPG]))
    monkeypatch.setattr(DDPG, "device", torch.device("cuda"))
    assert bool(compilation_for(model, Mock(obstacle=None), asked, 1.0)) == has_graphs
    assert ("code of your own" in capsys.readouterr().out) != has_graphs


@pytest.mark.parametrize("is_global", [False, True])
def test_even_a_graph_that_was_asked_for_gives_way_to_a_hook(is_global, graphs, capsys):
    model, calls = seeded(DDPG, **FAMILIES[DDPG], compile=True), []
    layer = model.target_actor.network.net.head
    register = register_module_forward_hook if is_global else layer.register_forward_hook
    with register(lambda module, *_: calls.append(module)):
        fit(model)
    assert calls.count(layer) == 18 and not graphs and "has a hook" in capsys.readouterr().out
