"""Fitting a run to the machine: threads, precision, the allocator and memory."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch

from lit_rl.support.messages import UserError, first_line

# Parameters times batch size. Below it, a second thread costs more than it gives.
WORK_FOR_THREADS = 30e6
MOST_AUTOMATIC_THREADS = 8
SURELY_THERE = 2**20
FAILED_ALLOCATIONS = ("DefaultCPUAllocator", "std::bad_alloc")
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
    return min(*limits, _address_space_limit() or limits[0])


def _address_space_limit() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    return cap if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0 else None


def memory_in_use() -> int:
    """What this process has of ``total_memory``. Under ulimit, all that it has mapped counts."""
    used = psutil.Process().memory_info()
    return int(used.vms if _address_space_limit() == total_memory() else used.rss)


def gpu_memory(device: torch.device) -> int:
    return int(torch.cuda.get_device_properties(device).total_memory)


@contextmanager
def shortage_explained() -> Iterator[None]:
    """Turns an allocation that fails into a plain message."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On a CPU, torch gives this failure no type of its own.
        is_typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not (is_typed or any(sign in str(error) for sign in FAILED_ALLOCATIONS)):
            raise
        raise UserError(
            f"The run is out of memory, on a machine with {total_memory() / 1e9:,.1f} GB. Lower "
            "batch_size, buffer_size or the networks' sizes, or stop other programs. "
            f"The allocator said: {first_line(error)}"
        ) from error


def require_room(what: str, needed: int, advice: str) -> None:
    if needed > SURELY_THERE and needed > (total := total_memory()):
        raise UserError(
            f"{what} needs {needed / 1e9:,.1f} GB, but this machine has {total / 1e9:,.1f} GB of "
            f"memory. {advice}."
        )


def require_memory(transitions: int, bytes_each: int) -> None:
    advice = f"Lower buffer_size to well below {total_memory() // bytes_each:,}"
    require_room(f"A replay of {transitions:,} transitions", transitions * bytes_each, advice)


def require_room_on(device: torch.device, transitions: int, bytes_each: int) -> None:
    """The same for a replay that may lie on a GPU."""
    if device.type != "cuda":
        require_memory(transitions, bytes_each)
    elif (needed := transitions * bytes_each) > (free := torch.cuda.mem_get_info(device)[0]):
        raise UserError(
            f"A replay of {transitions:,} transitions needs {needed / 1e9:,.1f} GB, but the GPU "
            f"has {free / 1e9:,.1f} GB free. Lower buffer_size well below {free // bytes_each:,}."
        )
