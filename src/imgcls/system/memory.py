"""Settings of Python's collector and of the C allocator, for a process that is ours alone."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of glibc's malloc.h


def tune_memory() -> None:
    # Importing torch makes a million objects that never die. Looking for garbage among them costs seconds.
    gc.set_threshold(10_000, 20, 100)
    # glibc hands large blocks back to the kernel, so each step on a CPU would fault its tensors in anew.
    keep_freed_memory(2**30)


def keep_freed_memory(size: int) -> None:
    """Freed blocks under this many bytes are kept for reuse, and larger ones go back to the system."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, size)
