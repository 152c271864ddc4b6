"""Fitting a run to the machine: threads, precision, the allocator and memory."""

import ctypes
import os
import platform
import sys
from pathlib import Path

import psutil
import torch

from lit_rl.messages import UserError

# Parameters times batch size. Below it, a second thread costs more than it gives.
WORK_FOR_THREADS = 30e6
MOST_AUTOMATIC_THREADS = 8
SURELY_THERE = 2**20
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def automatic_threads(work: float) -> int:
    """Never more than torch would use, which respects ``OMP_NUM_THREADS``."""
    return 1 if work < WORK_FOR_THREADS else min(torch.get_num_threads(), MOST_AUTOMATIC_THREADS)


def emulates_bfloat16() -> bool:
    """Known only for x86."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return is_x86 and not torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory() -> None:
    """Stop glibc from returning each update's tensors to the system and faulting them back in."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 128 * 2**20)


def total_memory() -> int:
    """In bytes; in a container or under ulimit, the limit."""
    limits = [int(psutil.virtual_memory().total)]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        path = Path("/sys/fs/cgroup", name)
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdecimal():
            limits.append(int(text))
    if sys.platform != "win32":
        import resource

        limits += [cap] if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0 else []
    return min(limits)


def require_room(what: str, needed: int, advice: str) -> None:
    if needed > SURELY_THERE and needed > (total := total_memory()):
        raise UserError(
            f"{what} needs {needed / 1e9:,.1f} GB, but this machine has {total / 1e9:,.1f} GB of "
            f"memory. {advice}."
        )


def require_memory(transitions: int, bytes_each: int) -> None:
    advice = f"Lower buffer_size to well below {total_memory() // bytes_each:,}"
    require_room(f"A replay of {transitions:,} transitions", transitions * bytes_each, advice)
