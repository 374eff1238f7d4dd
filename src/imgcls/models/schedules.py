"""Learning-rate schedules that change at every step. They stretch when a run is resumed for longer."""

import math
from collections.abc import Callable

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


def linear(optimizer: Optimizer, total_steps: int, warmup: float) -> LambdaLR:
    return _after_warmup(optimizer, total_steps, warmup, lambda done: 1 - done)


def cosine(optimizer: Optimizer, total_steps: int, warmup: float) -> LambdaLR:
    return _after_warmup(optimizer, total_steps, warmup, lambda done: (1 + math.cos(math.pi * done)) / 2)


def _after_warmup(optimizer: Optimizer, total_steps: int, warmup: float, decay: Callable[[float], float]) -> LambdaLR:
    if not 0 <= warmup < 1:
        raise ValueError(f"warmup is a share of the steps, from 0 to below 1, not {warmup}")
    rising = int(warmup * total_steps)

    def factor(step: int) -> float:
        return (step + 1) / rising if step < rising else decay(min(1, (step - rising) / max(1, total_steps - rising)))

    return LambdaLR(optimizer, factor)
