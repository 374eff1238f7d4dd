"""The device that a model runs on: the best one present, whether it works, its memory, and its fast precision."""

import platform
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import torch

from ..errors import UserError
from ..system.hardware import JOBS_ON_GPU, jobs_sharing, usable_cores

AUTOCAST_TYPES = {"32-true": None, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
_SPELLINGS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}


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


def describe_hardware() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    parts = [processor, f"{usable_cores()} cores", f"{psutil.virtual_memory().total / 2**30:.0f} GB"]
    parts += ["bf16 instructions"] * torch.cpu._is_avx512_bf16_supported()
    return ", ".join(parts + [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())])


def require_working_gpu(device: torch.device | None, without_gpu: str) -> None:
    """torch counts GPUs that it cannot use. With no `device` only the driver is tried, which takes no GPU memory."""
    try:
        torch.cuda.init()
        if device is not None:
            torch.ones(1, device=device).add_(1).item()
    except torch.OutOfMemoryError as error:
        raise UserError(f"{device} has no free memory. `nvidia-smi` shows what holds it.") from error
    except RuntimeError as error:
        raise UserError(
            f"torch {torch.__version__} cannot use this machine's GPU: {str(error).strip().splitlines()[0]}\n"
            f"The driver or the card may be too old for CUDA {torch.version.cuda}. Update the driver, or install the "
            f"build for older ones: run `make setup TORCH=cu126` in the clone. To do without the GPU, add {without_gpu}."
        ) from error


def usable_gpu_memory(device: torch.device) -> int:
    free, total = torch.cuda.mem_get_info(device)
    return min(free, total // jobs_sharing(JOBS_ON_GPU))


@contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Whether recent NVIDIA cards may round fp32 products to ten bits. torch lets convolutions do so by default."""
    backends: list[Any] = [torch.backends.cudnn, torch.backends.cuda.matmul]
    before = [backend.allow_tf32 for backend in backends]
    for backend in backends:
        backend.allow_tf32 = allowed
    try:
        yield
    finally:
        for backend, value in zip(backends, before, strict=True):
            backend.allow_tf32 = value


def allow_gradients_across_streams() -> None:
    """Lightning sets DDP up on a stream of its own. torch keeps that right, and warns."""
    if warn := getattr(torch.autograd.graph, "set_warn_on_accumulate_grad_stream_mismatch", None):
        warn(False)
