"""What this machine offers: its best device, the precision that is fast there, its cores and memory."""

import math
import os
import platform
import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import psutil
import torch

from ..errors import UserError

AUTOCAST_TYPES = {"32-true": None, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
_SPELLINGS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}
# The queue sets these for its jobs: how many run side by side on the machine, and on the job's GPU.
JOBS_ON_MACHINE, JOBS_ON_GPU = "IMGCLS_JOBS_ON_MACHINE", "IMGCLS_JOBS_ON_GPU"


def best_device_type() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def choose_device(name: str | int) -> torch.device:
    """For `auto`, `cpu`, `gpu`, `mps`, `cuda:1` or `1`."""
    spelt = f"cuda:{name}" if str(name).isdigit() else str(name)
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    best = best_device_type()
    if spelt == "auto" or (spelt == "gpu" and best != "cpu"):
        spelt = best
    if spelt not in ("cpu", best, *gpus):
        raise UserError(
            f"device={name} is not on this machine. Choose {', '.join(dict.fromkeys(['cpu', best, *gpus]))}."
        )
    if spelt.startswith("cuda"):
        from .gpu import require_working_gpu

        require_working_gpu(torch.device(spelt), "device=cpu")
    return torch.device(spelt)


def choose_precision(precision: str | int, device_type: str, key: str) -> str:
    """Lightning's name for the precision; for `auto`, the fastest that the device computes natively."""
    if precision == "auto":
        if device_type == "cuda":
            return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
        # Without the instructions, bf16 is over twice as slow as fp32.
        return "bf16-mixed" if device_type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "32-true"
    name = _SPELLINGS.get(str(precision), str(precision))
    if name not in AUTOCAST_TYPES:
        raise UserError(f"{key}={precision} is not supported. Choose auto, {', '.join(AUTOCAST_TYPES)}.")
    # Lightning's choice too: a CPU has no fp16 training.
    return "bf16-mixed" if (name, device_type) == ("16-mixed", "cpu") else name


def autocast(device_type: str, precision: str) -> AbstractContextManager[object]:
    dtype = AUTOCAST_TYPES[precision]
    return torch.autocast(device_type, dtype, enabled=dtype is not None)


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


def describe_hardware() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    parts = [processor, f"{usable_cores()} cores", f"{psutil.virtual_memory().total / 2**30:.0f} GB"]
    parts += ["bf16 instructions"] * torch.cpu._is_avx512_bf16_supported()
    return ", ".join(parts + [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())])
