import gc
import os

import pytest
import torch
from hypothesis import settings
from lightning import seed_everything

from lit_rl.graphs.c import compiler, library
from lit_rl.graphs.graph import Graph

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.register_profile("long", deadline=None, database=None, max_examples=800)
settings.load_profile("seeded")
gc.freeze()  # else each full collection walks the libraries' million objects, for half a second
# A child that collected an earlier test's onnxruntime session would wait for its threads for ever.
os.register_at_fork(after_in_child=gc.freeze)


@pytest.fixture(autouse=True)
def seeded_in_a_scratch_folder(tmp_path, monkeypatch):
    """Runs land in the test's own ``logs`` folder."""
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    seed_everything(0, verbose=False)


@pytest.fixture(autouse=True, scope="session")
def compiled_code_stays_out_of_the_users_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


class Graphs(list):
    """The operations of each update's graph. Of the policy's, only the calls are counted."""

    acted = 0


@pytest.fixture
def graphs(monkeypatch):
    """Runs through torch each graph that would be compiled, which spares a second for each."""
    traced = Graphs()

    class Counted(Graph):
        def bind(self, ports, state):
            run = super().bind(ports, state)

            def counted():
                traced.acted += not self.written
                run()

            return counted

    def uncompiled(graph, *_):
        library.code_of(graph)  # which raises where there would be no C
        if graph.written:
            traced.append({call.name.partition(".")[0] for call in graph.calls})
        return Counted(**vars(graph))

    monkeypatch.setattr(library, "checked_library", uncompiled)
    monkeypatch.setattr(compiler, "find_compiler", lambda: ["cc"])
    return traced
