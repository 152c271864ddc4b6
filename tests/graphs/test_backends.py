"""What surrounds compiling and capturing. Stand-ins take the place of CUDA."""

import gc
import os
import shutil
import weakref
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch.nn.modules.module import register_module_forward_hook

from lit_rl import DDPG
from lit_rl.algorithms.compiling import compilation_for
from lit_rl.graphs import cuda, inductor
from lit_rl.graphs.c.compiler import processor_kind
from lit_rl.graphs.compilation import Compilation
from lit_rl.support.garbage import no_collecting
from tests.families import FAMILIES
from tests.support import fit, seeded


def test_inductor_keeps_each_kind_of_processors_code_apart(monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", shared := str(Path("cache").resolve()))
    with inductor._cache_of_this_processor():
        assert Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]) == Path(shared, processor_kind())


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_inductor_runs_a_function_on_its_live_state():
    x, weights = torch.randn(3, 5), torch.ones(5)
    run = inductor.compiled(lambda x: [(x * weights.add_(1)).cumsum(1)], [x], [weights])
    for factor in (2, 3):
        torch.testing.assert_close(run(x)[0], factor * x.cumsum(1))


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
    monkeypatch.setattr(cuda, "_no_waiting", nullcontext)
    inputs, state = [torch.ones(2)], [torch.ones(2)]
    garbage = weakref.ref(cycle := Mock())
    cycle.itself = cycle
    del cycle
    for _ in range(2):
        cuda.cuda_graphed(lambda x: [x + state[0]], inputs, state)
    streams, collects, left = zip(*captures, strict=True)
    assert streams[0] is not streams[1] and not any(collects) and not any(left) and gc.isenabled()


@pytest.mark.parametrize("fails", [False, True])
def test_graphs_are_freed_when_their_fit_ends(fails, graphs, monkeypatch):
    made, compile_ = [], Compilation._as_c

    def noted(*given):
        made.append(weakref.ref(run := compile_(*given)))
        return run

    def look(trainer, model, *_):
        assert all(one() for one in made)
        if fails and model.progress.updates:
            raise ZeroDivisionError

    monkeypatch.setattr(Compilation, "_as_c", noted)
    model = seeded(DDPG, **FAMILIES[DDPG], compile=True)
    with no_collecting(), pytest.raises(ZeroDivisionError) if fails else nullcontext():
        fit(model, callbacks=[LambdaCallback(on_train_batch_end=look)])
    assert [one() for one in made] == [None]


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
