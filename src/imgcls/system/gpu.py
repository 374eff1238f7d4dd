"""Whether a CUDA GPU works, and how much of its memory is ours."""

import torch

from ..errors import UserError
from .hardware import JOBS_ON_GPU, jobs_sharing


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
