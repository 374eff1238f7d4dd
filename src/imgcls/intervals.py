"""95% intervals: how far a score may be off because it was measured on these images and not on others."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .inference.scored import Scored
from .metrics import score

_Z = 1.96


def interval(metric: str, scored: Scored) -> tuple[float, float]:
    count = len(scored.ids)
    if metric != "accuracy":
        return _bootstrap(lambda rows: _value(metric, scored, rows), scored)
    # Wilson's: resampling would claim certainty from a small set with no mistake.
    right = int(_right(scored).sum())
    centre, spread = right + _Z**2 / 2, _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4)
    return (centre - spread) / (count + _Z**2), min(1.0, (centre + spread) / (count + _Z**2))


def paired_interval(metric: str, first: Scored, second: Scored) -> tuple[float, float, float]:
    """The second's score less the first's, and its bounds. Both hold the same images in the same order."""

    def change(rows: Tensor) -> float:
        return _value(metric, second, rows) - _value(metric, first, rows)

    observed = change(torch.arange(len(first.ids)))
    if metric != "accuracy":
        return observed, *_bootstrap(change, first)
    # Agresti and Min's, which holds up when the two disagree on only a few images.
    gained, lost = int((_right(second) & ~_right(first)).sum()), int((_right(first) & ~_right(second)).sum())
    count = len(first.ids) + 2
    spread = _Z * math.sqrt(gained + lost + 1 - (gained - lost) ** 2 / count)
    return observed, (gained - lost - spread) / count, (gained - lost + spread) / count


def _right(scored: Scored) -> Tensor:
    return scored.task.decide(scored.predictions) == scored.targets


def _value(metric: str, scored: Scored, rows: Tensor) -> float:
    return score(scored.task.spec, scored.predictions[rows], scored.targets[rows], [metric])[metric]


def _bootstrap(statistic: Callable[[Tensor], float], scored: Scored) -> tuple[float, float]:
    count, generator = len(scored.ids), torch.Generator().manual_seed(0)
    resamples = min(500, max(100, 20_000_000 // scored.predictions.numel()))
    values = [statistic(torch.randint(count, (count,), generator=generator)) for _ in range(resamples)]
    low, high = np.nanquantile(values, [0.025, 0.975])
    return float(low), float(high)
