"""95% intervals: how far a score may be off because it was measured on these images and not on others.

An interval has two parts. The variance says how much the score moves from one of these images to the next. The
`step` says how far one more mistake could move it, since a small set may well lack the model's rarer mistakes:
resampling alone would claim certainty from twenty right answers.

Images of one group, such as a patient or a scene, tend to be right or wrong together. Where there are groups,
it is they that count as the independent draws. scripts/benchmarks/intervals.py measures how often the intervals hold.
"""

import math

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.special import stdtrit

from ..runs.groups import deal_groups
from .metrics import score
from .scored import Scored
from .top_classes import TopClasses

_Z = 1.96
_SHARES = ("accuracy", "top5_accuracy")  # each image is right or wrong
_POWERS = {"mae": 1, "rmse": 2}  # the mean of this power of the errors, and then its root
_LOWEST = {"quadratic_kappa": -1}  # the other scores go from 0 to 1
_PARTS = 40  # of the jackknife, which scores the images once for each


def interval(metric: str, scored: Scored, groups: np.ndarray | None = None) -> tuple[float, float]:
    """`groups` has a number from 0 for each image, or is None where each stands alone. One group gives NaN."""
    if metric in _SHARES:
        return share_interval(_right(metric, scored), groups)
    groups = _or_alone(groups, len(scored.ids))
    if not groups.any() or math.isnan(value := _value(metric, scored)):
        return math.nan, math.nan
    if metric in _POWERS:
        losses = _losses(metric, scored)
        mean, margin = losses.mean(), _margin_of_mean(losses, groups)
        low = mean * math.exp(-margin / mean) if mean else 0.0  # on a log scale, so it stays above 0
        return low ** (1 / _POWERS[metric]), (mean + _reach(losses, groups, beyond=2)) ** (1 / _POWERS[metric])
    parts, step, lowest = deal_groups(groups, _PARTS), _step(metric, scored, groups), _LOWEST.get(metric, 0)
    span = 1 - lowest
    bias, margin = _jackknife(value, _without_each_part(metric, scored, parts), parts, span * step)
    bounds = []
    for centre in (value, value - bias):  # the interval holds both
        leaning = _wilson((centre - lowest) / span, margin / span, step)
        # The step is a cautious guess, so Wilson's lean may widen one side, but must not narrow the other.
        bounds += [centre - margin, centre + margin, *(lowest + span * bound for bound in leaning)]
    return float(max(lowest, min(bounds))), float(min(1, max(bounds)))


def share_interval(right: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """For the share of the images that are right. The groups may have any numbers."""
    if groups is not None and (groups == groups[0]).all():
        return math.nan, math.nan
    count = len(right) if groups is None else _effective_count(right, np.unique(groups, return_inverse=True)[1])
    share = right.mean()
    return _wilson(share, _Z * math.sqrt(share * (1 - share) / count), 1 / count)


def paired_interval(
    metric: str, first: Scored, second: Scored, groups: np.ndarray | None = None
) -> tuple[float, float, float]:
    """The second's score less the first's, and its bounds. Both hold the same images in the same order."""
    change, units = _value(metric, second) - _value(metric, first), _or_alone(groups, len(first.ids))
    if not units.any() or math.isnan(change):
        return change, math.nan, math.nan
    if metric in _POWERS:
        reach = _reach(_influence(metric, second) - _influence(metric, first), units, beyond=1)
        return change, change - reach, change + reach
    if metric in _SHARES:  # Agresti and Min's, which holds up when the two disagree on only a few images
        changes = _right(metric, second) - _right(metric, first)
        count = len(changes) if groups is None else _effective_count(changes, groups)
        gained, lost = count * (changes > 0).mean(), count * (changes < 0).mean()
        spread = _Z * math.sqrt(gained + lost + 1 - (gained - lost) ** 2 / (count + 2))
        low, high = (gained - lost - spread) / (count + 2), (gained - lost + spread) / (count + 2)
        return change, max(-1.0, low), min(1.0, high)
    parts, span = deal_groups(units, _PARTS), 1 - _LOWEST.get(metric, 0)
    without = _without_each_part(metric, second, parts) - _without_each_part(metric, first, parts)
    bias, margin = _jackknife(change, without, parts, span * _step(metric, first, units))
    return change, max(-span, change - max(bias, 0) - margin), min(span, change - min(bias, 0) + margin)


def _value(metric: str, scored: Scored) -> float:
    return score(scored.task.spec, scored.predictions, scored.targets, [metric])[metric]


def _right(metric: str, scored: Scored) -> np.ndarray:
    if metric == "accuracy":
        return (scored.task.decide(scored.predictions) == scored.targets).double().numpy()
    likeliest = TopClasses.of(scored.predictions).classes
    return (likeliest == scored.targets[:, None]).any(dim=1).double().numpy()


def _wilson(share: float, margin: float, step: float) -> tuple[float, float]:
    """Wilson's interval, which leans away from 0 and 1. For a plain share of n images, the step is 1/n."""
    share, weight = min(max(share, 0), 1), _Z**2 * step
    lean = weight * (0.5 - share)
    reach = math.sqrt(lean**2 + (1 + weight) * margin**2)
    low, high = share + (lean - reach) / (1 + weight), share + (lean + reach) / (1 + weight)
    # One or two mistakes may be the bad luck of a model that almost never errs, which Wilson's rules out too soon.
    return 0.0 if low < step else float(low), 1.0 if high > 1 - step else float(high)


# Scores that average over classes, or compare them, and so are no mean over the images.


def _without_each_part(metric: str, scored: Scored, parts: np.ndarray) -> np.ndarray:
    spec, values = scored.task.spec, []
    for part in range(parts.max() + 1):
        rows = torch.from_numpy(parts != part)
        values.append(score(spec, scored.predictions[rows], scored.targets[rows], [metric])[metric])
    return np.array(values)


def _jackknife(value: float, without: np.ndarray, parts: np.ndarray, step: float) -> tuple[float, float]:
    """The score's bias, and its 95% margin, from what it is without each part of the images."""
    without = np.nan_to_num(without, nan=value)
    others = len(without) - 1
    margin = _student(np.bincount(parts)) * math.sqrt(others * without.var())
    # A model that never finds a rare class scores the same without any part, so one image that it finds is imagined.
    return others * (without.mean() - value), math.hypot(margin, _Z * step)


def _step(metric: str, scored: Scored, groups: np.ndarray) -> float:
    """Every class weighs the same in these scores, so a mistake counts for more where some classes are rare."""
    targets = scored.targets.numpy()
    rows, classes = (targets == 1).nonzero() if scored.task.several_labels else (np.arange(len(targets)), targets)
    sizes = coo_array((np.ones(len(rows)), (classes, groups[rows]))).tocsr()  # a class's images in each group
    totals, squares = sizes.sum(axis=1), sizes.power(2).sum(axis=1)
    counts = totals[totals > 0] ** 2 / squares[totals > 0]  # `_equal_groups` of each class
    if len(counts) < 2 and metric in ("auroc", "quadratic_kappa") and not scored.task.several_labels:
        return 1.0  # one class alone says nothing of these
    # Among so few images a class may be absent by luck, and nothing is known of it.
    if len(counts) < len(scored.task.classes) and groups.max() < 30 * len(scored.task.classes):
        counts = np.append(counts, 1)
    return max((1 / counts).mean() / len(counts), 1 / _equal_groups(np.bincount(groups)))


# Errors in regression, which have no upper limit.


def _losses(metric: str, scored: Scored) -> np.ndarray:
    return (scored.predictions[:, 0].double() - scored.targets.double()).abs().numpy() ** _POWERS[metric]


def _influence(metric: str, scored: Scored) -> np.ndarray:
    """Numbers whose mean varies as the score does: the losses, times the slope of the root."""
    losses, power = _losses(metric, scored), _POWERS[metric]
    return losses * losses.mean() ** (1 / power - 1) / power if losses.any() else losses


def _reach(values: np.ndarray, groups: np.ndarray, beyond: float) -> float:
    """How far the true mean may lie from theirs, allowing for rare values `beyond` times as far out as any of these."""
    step = beyond * abs(np.bincount(groups, values - values.mean())).max() / len(values)
    lean = _student(np.bincount(groups)) ** 2 * step / 2
    return lean + math.hypot(lean, _margin_of_mean(values, groups))


def _margin_of_mean(values: np.ndarray, groups: np.ndarray) -> float:
    return _student(np.bincount(groups)) * math.sqrt(_variance_of_mean(values, groups))


# Groups.


def _or_alone(groups: np.ndarray | None, count: int) -> np.ndarray:
    return np.arange(count) if groups is None else groups


def _variance_of_mean(values: np.ndarray, groups: np.ndarray) -> float:
    residuals = np.bincount(groups, values - values.mean())
    return (residuals**2 / (1 - np.bincount(groups) / len(values))).sum() / len(values) ** 2


def _effective_count(values: np.ndarray, groups: np.ndarray) -> float:
    """How many independent images would make the mean as certain as these groups do (Korn and Graubard, 1998)."""
    sizes = np.bincount(groups)
    if not values.var():  # nothing shows that the images of a group can differ
        return _equal_groups(sizes)
    # A few groups may agree by luck, so one more is imagined whose images are all right or all wrong.
    variance_of_mean = _variance_of_mean(values, groups) + values.var() / _equal_groups(sizes) / len(sizes)
    count = values.var() / max(variance_of_mean, values.var() / len(values))
    return count * (_Z / _student(sizes)) ** 2


def _equal_groups(sizes: np.ndarray) -> float:
    """How many groups of equal size would tell as much as these, where the large ones weigh more."""
    return sizes.sum() ** 2 / (sizes**2).sum()


def _student(sizes: np.ndarray) -> float:
    """What takes the place of 1.96 when the spread is itself estimated from a few groups."""
    return stdtrit(max(1, _equal_groups(sizes) - 1), 0.975)
