"""Finding a C compiler, and keeping what it makes in the user's own cache."""

import functools
import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import platformdirs
import torch

from lit_rl.support.processes import stops_put_off

# Not -ffast-math, which would let a NaN vanish.
FLAGS = "-O2 -ftree-vectorize -fopenmp-simd -fno-math-errno -fno-trapping-math -ffp-contract=fast"
FOR_THIS_PROCESSOR = {
    "x86_64": "-march=native -mprefer-vector-width=512",
    "amd64": "-march=native -mprefer-vector-width=512",
    "aarch64": "-mcpu=native",
    "arm64": "-mcpu=native",
}


class CompilerFailed(Exception):
    pass


def find_compiler() -> list[str] | None:
    """The command that ``CC`` names, else the system's, else that of the compiler extra."""
    if named := shlex.split(os.environ.get("CC", ""), posix=os.name == "posix"):
        return named if shutil.which(named[0]) else None
    if found := next(filter(shutil.which, ("cc", "gcc", "clang")), None):
        return [found]
    return [sys.executable, "-m", "ziglang", "cc"] if importlib.util.find_spec("ziglang") else None


def why_none() -> str:
    """Sentences on the compiler that was not found, and how to get one."""
    if named := os.environ.get("CC"):
        return f"the C compiler that CC names, {named}, was not found. Correct CC, or unset it."
    return (
        "no C compiler was found. Install gcc or clang, or the 'compiler' extra, from the lit_rl "
        "checkout: pip install '.[compiler]'."
    )


def processor_kind() -> str:
    """A name that two processors share only if they run the same machine code."""
    # All the instruction sets count, and not just the vectors: the compiler gets -march=native.
    features = sorted(name for name, has in torch.cpu.get_capabilities().items() if has is True)
    vectors = torch.backends.cpu.get_cpu_capability()  # which ATEN_CPU_CAPABILITY can lower
    return f"{vectors.lower()}-{hashlib.sha256(repr(features).encode()).hexdigest()[:12]}"


def shared_library(source: str, more_flags: Sequence[str] = (), within: Path | None = None) -> Path:
    """The compiled file, by default in the cache.

    It gets its name only once it is whole, so processes can share the folder.
    """
    if (compiler := find_compiler()) is None:
        raise CompilerFailed(why_none())
    tuning = FOR_THIS_PROCESSOR.get(platform.machine().lower(), "")
    command = [*compiler, *f"{FLAGS} {tuning} -shared -fPIC".split(), *more_flags]
    identity = repr((source, command, _version_of(*compiler), processor_kind()))
    path = (within or _cache()) / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            Path(folder, "graph.c").write_text(source)
            _run([*command, "graph.c", "-o", "graph.so", "-lm"], folder)
            with open(made := Path(folder, "graph.so"), "rb+") as file:
                os.fsync(file.fileno())
            os.replace(made, path)
    return path


def _run(command: Sequence[str], folder: str | None = None) -> str:
    with stops_put_off():
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise CompilerFailed(errors[0] if errors else f"{command[0]} ended with {done.returncode}")
    return done.stdout


@functools.cache
def _version_of(*compiler: str) -> str:
    return _run([*compiler, "--version"])


def _cache() -> Path:
    """Its files are loaded as code, so it must be a folder that nobody else can write to."""
    folder = platformdirs.user_cache_path("lit_rl") / "graphs"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return Path(_temporary_cache().name)
    is_own = os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)
    return folder if is_own and os.access(folder, os.W_OK) else Path(_temporary_cache().name)


_temporary_cache = functools.cache(tempfile.TemporaryDirectory[str])
