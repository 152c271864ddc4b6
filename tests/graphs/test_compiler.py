"""Finding a compiler, and the cache of what it makes."""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from lit_rl.graphs.c import compiler

pytestmark = pytest.mark.skipif(not compiler.find_compiler(), reason="needs a C compiler")
ANSWER = "int answer(void) { return 42; }"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "lit_rl" / "graphs"


def test_many_can_compile_the_same_code_at_once_and_it_is_then_kept(cache):
    with ThreadPoolExecutor(4) as pool:
        (path,) = set(pool.map(compiler.shared_library, [ANSWER] * 4))
    assert list(cache.iterdir()) == [path] and ctypes.CDLL(str(path)).answer() == 42
    made_at = path.stat().st_mtime_ns
    assert compiler.shared_library(ANSWER).stat().st_mtime_ns == made_at


def test_another_instruction_set_gets_other_files_and_more_cores_do_not(cache, monkeypatch):
    def path(**features):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, **features})
        return compiler.shared_library(ANSWER)

    assert path(sha=True) != path(sha=False) == path(num_logical_cores=1)


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_code_is_never_loaded_from_a_folder_that_others_can_write_to(cache):
    planted = compiler.shared_library(ANSWER)
    assert cache.stat().st_mode & 0o077 == 0
    cache.chmod(0o777)
    assert compiler.shared_library(ANSWER).parent != planted.parent


def test_a_cache_that_cannot_be_made_costs_only_the_keeping(cache):
    cache.parent.write_text("")
    assert ctypes.CDLL(str(compiler.shared_library(ANSWER))).answer() == 42


def test_a_failure_gives_the_compilers_reason_and_leaves_nothing(cache):
    with pytest.raises(compiler.CompilerFailed, match="error"):
        compiler.shared_library("no C")
    assert not list(cache.iterdir())


def test_without_a_system_compiler_the_extra_is_used_or_named(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(compiler.importlib.util, "find_spec", lambda name: None)
    assert compiler.find_compiler() is None and ".[compiler]" in compiler.why_none()
    monkeypatch.setattr(compiler.importlib.util, "find_spec", lambda name: name == "ziglang")
    assert compiler.find_compiler() == [sys.executable, "-m", "ziglang", "cc"]
