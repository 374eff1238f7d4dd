"""What this machine offers: its cores and its memory, within the limits of a container and of the queue."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

# The queue sets these for its jobs: how many run side by side on the machine, and on the job's GPU.
JOBS_ON_MACHINE, JOBS_ON_GPU = "IMGCLS_JOBS_ON_MACHINE", "IMGCLS_JOBS_ON_GPU"


def usable_cores() -> int:
    """The cores that this process may use: within a container's quota, and shared with the queue's other jobs."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no such file, or "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return max(1, cores // jobs_sharing(JOBS_ON_MACHINE))


def usable_memory() -> int:
    """Free memory in bytes: within a container's limit, and shared with the queue's other jobs."""
    memory = psutil.virtual_memory()
    total = memory.total
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(memory.available, total // jobs_sharing(JOBS_ON_MACHINE))


def jobs_sharing(variable: str) -> int:
    return int(os.environ.get(variable, 1))
