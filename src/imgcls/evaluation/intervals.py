"""95% intervals: how far a score may be off because it was measured on these images and not on others.

Images of one group, such as a patient or a scene, tend to be right or wrong together. Where there are groups,
it is they that count as the independent draws.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy.special import ndtr, stdtrit
from torch import Tensor

from .metrics import score
from .scored import Scored

_Z = 1.96


def interval(metric: str, scored: Scored, groups: np.ndarray | None = None) -> tuple[float, float]:
    """`groups` has a number from 0 for each image, or is None where each stands alone. One group gives NaN."""
    if groups is not None and not groups.any():
        return math.nan, math.nan
    if metric != "accuracy":
        return _bootstrap(lambda rows: _value(metric, scored, rows), scored, groups)
    # Wilson's: resampling would claim certainty from a small set with no mistake.
    right = _right(scored).double().numpy()
    count = len(right) if groups is None else _effective_count(right, groups)
    share = right.mean()
    centre, spread = count * share + _Z**2 / 2, _Z * math.sqrt(count * share * (1 - share) + _Z**2 / 4)
    return max(0.0, (centre - spread) / (count + _Z**2)), min(1.0, (centre + spread) / (count + _Z**2))


def paired_interval(
    metric: str, first: Scored, second: Scored, groups: np.ndarray | None = None
) -> tuple[float, float, float]:
    """The second's score less the first's, and its bounds. Both hold the same images in the same order."""

    def change(rows: Tensor) -> float:
        return _value(metric, second, rows) - _value(metric, first, rows)

    observed = change(torch.arange(len(first.ids)))
    if groups is not None and not groups.any():
        return observed, math.nan, math.nan
    if metric != "accuracy":
        return observed, *_bootstrap(change, first, groups)
    # Agresti and Min's, which holds up when the two disagree on only a few images.
    changes = (_right(second).double() - _right(first).double()).numpy()
    count = len(changes) if groups is None else _effective_count(changes, groups)
    gained, lost = count * (changes > 0).mean(), count * (changes < 0).mean()
    spread = _Z * math.sqrt(gained + lost + 1 - (gained - lost) ** 2 / (count + 2))
    low, high = (gained - lost - spread) / (count + 2), (gained - lost + spread) / (count + 2)
    return observed, max(-1.0, low), min(1.0, high)


def _right(scored: Scored) -> Tensor:
    return scored.task.decide(scored.predictions) == scored.targets


def _value(metric: str, scored: Scored, rows: Tensor) -> float:
    return score(scored.task.spec, scored.predictions[rows], scored.targets[rows], [metric])[metric]


def _effective_count(values: np.ndarray, groups: np.ndarray) -> float:
    """How many independent images would make the mean as certain as these groups do (Korn and Graubard, 1998)."""
    sizes = np.bincount(groups)
    if not values.var():  # nothing shows that the images of a group can differ
        return _equal_groups(sizes)
    residuals = np.bincount(groups, values - values.mean())
    variance_of_mean = (residuals**2 / (1 - sizes / len(values))).sum() / len(values) ** 2
    # A few groups may agree by luck, so one more is imagined whose images are all right or all wrong.
    variance_of_mean += values.var() / _equal_groups(sizes) / len(sizes)
    count = values.var() / max(variance_of_mean, values.var() / len(values))
    return count * (_Z / _student(sizes)) ** 2


def _equal_groups(sizes: np.ndarray) -> float:
    """How many groups of equal size would tell as much as these, where the large ones weigh more."""
    return sizes.sum() ** 2 / (sizes**2).sum()


def _student(sizes: np.ndarray) -> float:
    """What takes the place of 1.96 when the spread is itself estimated from a few groups."""
    return stdtrit(max(1, _equal_groups(sizes) - 1), 0.975)


def _bootstrap(statistic: Callable[[Tensor], float], scored: Scored, groups: np.ndarray | None) -> tuple[float, float]:
    resamples = min(500, max(100, 20_000_000 // scored.predictions.numel()))
    values = [statistic(rows) for rows in _resampled_rows(len(scored.ids), groups, resamples)]
    tail = 0.025
    if groups is not None:  # plain percentiles of a few groups are too close together (Hesterberg, 2015)
        sizes = np.bincount(groups)
        tail = ndtr(-_student(sizes) * math.sqrt(len(sizes) / (len(sizes) - 1)))
    low, high = np.nanquantile(values, [tail, 1 - tail])
    return float(low), float(high)


def _resampled_rows(count: int, groups: np.ndarray | None, resamples: int) -> Iterator[Tensor]:
    generator = torch.Generator().manual_seed(0)
    for _ in range(resamples):
        if groups is None:
            yield torch.randint(count, (count,), generator=generator)
        else:
            group_count = int(groups.max()) + 1
            drawn = torch.randint(group_count, (group_count,), generator=generator)
            yield torch.repeat_interleave(drawn.bincount(minlength=group_count)[groups])
