"""`min_recall`: the threshold at which a class is found often enough on new images, with 95% confidence.

Of n held-out positives, the k-th lowest score is a safe threshold if luck alone would hardly put fewer than k of them
among the share that may be missed. That is a binomial tail, and assumes nothing about the scores. The images of a group
are found or missed together, so they stand for fewer draws: as many as equal groups would need to tell as much.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from .scored import Scored

_RISK = 0.05
_ROUNDING = 1e-6  # a file has six decimals


class RecallLevel(NamedTuple):
    """A threshold, what it promises, and what it cost on the images that chose it."""

    threshold: float
    promised: float
    false_alarms: int
    usual_false_alarms: int  # with no threshold
    negatives: int


def positives_needed(recall: float) -> int:
    return math.ceil(math.log(_RISK) / math.log(recall))


def recall_levels(scored: Scored, name: str, groups: np.ndarray | None = None) -> list[RecallLevel]:
    """One for each positive, from the lowest threshold, which promises the most."""
    task, place = scored.task, scored.task.index[name]
    probabilities, answers = scored.predictions[:, place].numpy(), task.decide(scored.predictions)
    if task.several_labels:
        is_positive, is_negative = (scored.targets[:, place] == 1).numpy(), (scored.targets[:, place] == 0).numpy()
        is_given = (answers[:, place] == 1).numpy()
    else:
        is_positive, is_given = (scored.targets == place).numpy(), (answers == place).numpy()
        is_negative = ~is_positive
    positives = np.flatnonzero(is_positive)
    sizes = np.ones(len(positives)) if groups is None else np.bincount(groups[positives])
    worth = sizes.sum() / max(1, np.square(sizes).sum())  # of an image, in independent draws

    thresholds = (np.sort(probabilities[positives]) - _ROUNDING).clip(min=0).round(6)
    missed = np.arange(len(positives))
    promised = betaincinv(worth * (len(positives) - missed), worth * missed + 1, _RISK)
    usual, others = int((is_negative & is_given).sum()), np.sort(probabilities[is_negative & ~is_given])
    alarms = usual + len(others) - others.searchsorted(thresholds)
    return [
        RecallLevel(float(threshold), float(recall), int(count), usual, int(is_negative.sum()))
        for threshold, recall, count in zip(thresholds, promised, alarms, strict=True)
    ]


def level_for(levels: list[RecallLevel], recall: float) -> RecallLevel | None:
    """The highest threshold that promises it."""
    return next((level for level in reversed(levels) if level.promised >= recall), None)
