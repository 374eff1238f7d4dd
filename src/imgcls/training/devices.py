"""Which devices a run uses, and starting its other ranks."""

import logging
import os
import subprocess
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from ..errors import JobsFailedError, UserError
from ..models.accelerators import allow_gradients_across_streams, best_device_type
from ..system.processes import children_follow_us

T = TypeVar("T")
_STEPS_WORTH_A_BENCHMARK = 2000


def choose_accelerator(accelerator: str) -> str:
    best = best_device_type()
    if accelerator in ("gpu", "cuda", "mps") and (best == "cpu" or accelerator not in ("gpu", best)):
        raise UserError(
            f"A GPU was asked for, and torch {torch.__version__} finds none. Use trainer=cpu (trainer=ddp_cpu "
            "to try DDP), or check the driver, CUDA_VISIBLE_DEVICES and that torch is a CUDA build."
        )
    return best if accelerator in ("auto", "gpu") else accelerator


def choose_gpus(devices: Any, key: str = "trainer.devices") -> list[int]:
    """The indices that `trainer.devices` means: a count, a list, or auto for all."""
    present = list(range(torch.cuda.device_count()))
    if devices in ("auto", -1):
        return present
    chosen = list(range(devices)) if isinstance(devices, int) else devices
    if not isinstance(chosen, Sequence) or not chosen or len(set(chosen) & set(present)) < len(chosen):
        raise UserError(
            f"{key}={devices} cannot be met: this machine's GPUs are {present}. Give a count up to "
            f"{len(present)}, or a list of those indices."
        )
    return list(chosen)


def choose_devices(devices: Any, accelerator: str, strategy: str) -> int | list[int]:
    if accelerator == "cuda":
        return choose_gpus(devices)
    if devices not in ("auto", 1) and not strategy.startswith("ddp"):
        raise UserError(
            f"trainer.devices={devices} cannot be met: this machine has no CUDA GPU. "
            "Set trainer.devices=1, or try several processes with trainer=ddp_cpu."
        )
    return 1 if devices == "auto" else devices


def choose_fused(optimizer: str, precision: str, clips_gradients: bool) -> bool | None:
    """Whether the optimiser steps in one kernel. None leaves the choice to torch."""
    # Lightning refuses to clip a fused optimiser in mixed precision; and if fp16 overflows in its first
    # step, fused SGD keeps uninitialised momentum.
    fp16_sgd = optimizer == "torch.optim.SGD" and precision == "16-mixed"
    return None if clips_gradients or fp16_sgd else True


def choose_benchmark(accelerator: str, steps: int, deterministic: bool) -> bool:
    """cuDNN times its kernels anew for each shape of batch. That takes seconds, which only a long run wins back."""
    return accelerator == "cuda" and steps >= _STEPS_WORTH_A_BENCHMARK and not deterministic


def prefers_plain_attention(accelerator: str, precision: str, size: Sequence[int]) -> bool:
    """On a CPU in bf16 the fused kernel's backward pass is slow. For large images its small memory matters more."""
    return accelerator == "cpu" and precision == "bf16-mixed" and max(size) <= 336


def configure_lightning(accelerator: str) -> None:
    """Suit it to this machine, and silence its remarks on what we choose on purpose or say in our own log."""
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    logging.getLogger("lightning_fabric.utilities").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    remarks = (
        "LeafSpec|ReduceLROnPlateau conditioned|Total length of `list`|infer the `batch_size`|not registered on the|"
        "run with no optimizer"
    )
    warnings.filterwarnings("ignore", f".*({remarks}).*")
    if accelerator == "cpu":  # Lightning sets this, and each optimiser step then looks for NVIDIA's library
        os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
    if accelerator == "cuda":
        allow_gradients_across_streams()
    if accelerator == "cuda" and torch.distributed.is_available() and not torch.distributed.is_nccl_available():
        torch.distributed.Backend.default_device_backend_map["cuda"] = "gloo"  # on Windows; Lightning looks here


def share_with_ranks(trainer: Trainer, value: T) -> T:
    """The first rank's value, on every rank. Unless torchrun or SLURM has, this starts the other ranks."""
    if trainer.strategy.launcher is None:
        return value
    with children_follow_us():
        trainer.strategy.launcher.launch(trainer.strategy.setup_environment)
    return trainer.strategy.broadcast(value)


@contextmanager
def naming_lost_ranks(trainer: Trainer) -> Iterator[None]:
    """When another rank ends, all that this one sees is a broken connection."""
    try:
        yield
    except RuntimeError as error:
        for rank, process in enumerate(getattr(trainer.strategy.launcher, "procs", []), 1):
            with suppress(subprocess.TimeoutExpired):
                if status := process.wait(1):
                    cause = "its error is above" if status > 0 else f"signal {-status} killed it (out of memory?)"
                    raise (UserError if status == 2 else JobsFailedError)(f"Lost rank {rank}: {cause}.") from error
        raise
