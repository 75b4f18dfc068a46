"""The device, precision and memory that this machine offers."""

import ctypes
import os
import platform
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from ..workspace.settings import Precision

GB = 2**30
_ON_GLIBC = platform.libc_ver()[0] == "glibc"


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def best_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # Without these instructions a CPU emulates bfloat16, several times slower than float32.
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # A container's limit, where there is one.
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()) - psutil.Process().memory_info().rss)
    return free


def keep_freed_memory() -> None:
    """Stops glibc from returning each large tensor to the system, only to fault it in again for the next layer."""
    # oneDNN compiles a kernel for each count of tokens, and would keep a gigabyte of those that it no longer uses.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "128")
    if _ON_GLIBC:
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2 * GB - 1)
        libc.mallopt(mmap_threshold, GB // 4)


def return_freed_memory() -> None:
    """Tensors of ever-changing sizes leave gaps in the heap, which would make a server grow for hours."""
    if _ON_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
