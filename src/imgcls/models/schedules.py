"""Learning-rate schedules that change at every step. They stretch when a run is resumed for longer."""

import math
from collections.abc import Callable

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from ..errors import SettingError

_LONGEST_DEFAULT_WARMUP = 200  # steps


def linear(optimizer: Optimizer, total_steps: int, warmup: float) -> LambdaLR:
    return _after_warmup(optimizer, total_steps, warmup, lambda done: 1 - done)


def cosine(optimizer: Optimizer, total_steps: int, warmup: float) -> LambdaLR:
    return _after_warmup(optimizer, total_steps, warmup, lambda done: (1 + math.cos(math.pi * done)) / 2)


def default_schedule(optimizer: Optimizer, total_steps: float) -> LambdaLR:
    """For a Trainer of the user's own, whose `max_epochs` may be only an upper bound, or none."""
    if not 0 < total_steps < math.inf:
        return LambdaLR(optimizer, lambda step: min(1, (step + 1) / _LONGEST_DEFAULT_WARMUP))
    return linear(optimizer, int(total_steps), min(0.2, _LONGEST_DEFAULT_WARMUP / total_steps))


def _after_warmup(optimizer: Optimizer, total_steps: int, warmup: float, decay: Callable[[float], float]) -> LambdaLR:
    if not 0 <= warmup < 1:
        raise SettingError(f"scheduler.warmup is a share of the steps, from 0 to below 1, not {warmup}")
    rising = int(warmup * total_steps)

    def factor(step: int) -> float:
        return (step + 1) / rising if step < rising else decay(min(1, (step - rising) / max(1, total_steps - rising)))

    return LambdaLR(optimizer, factor)
