"""What a job takes of its machine: a GPU, and memory."""

import ctypes
import os
import platform
import resource
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from repdiff.checksums import digest
from repdiff.pipeline.cache.locks import Lock, acquire

# These are held until the process ends.
_reservations: list[Lock] = []


def use_a_free_gpu() -> None:
    """Make `cuda` mean a GPU that is this job's for as long as it runs."""
    import torch

    # The count comes from the driver, which may be too old for this torch.
    if (devices := torch.cuda.device_count()) > 1 and torch.cuda.is_available():
        torch.cuda.set_device(reserve_gpu(devices))


def reserve_gpu(devices: int) -> int:
    """Reserve the visible GPU that has the fewest of this user's jobs, and return its index."""
    # An index means another card under another CUDA_VISIBLE_DEVICES, so lock by the card's name.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:devices] if visible else map(str, range(devices))
    cards = [digest(name.strip()) for name in names]
    folder = Path(tempfile.gettempdir()) / f"repdiff-gpus-{os.getuid()}"
    for turn in count():
        for index, card in enumerate(cards):
            if lock := acquire(folder / f"{card}-{turn}.lock", wait=False):
                _reservations.append(lock)
                return index
    raise AssertionError("count() does not end")


# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stop glibc from returning each batch's tensors to the system and faulting them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 1 << 30)


def peak_memory_mb() -> int:
    # On Linux, getrusage also counts the process that this one was forked from.
    with suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 20
