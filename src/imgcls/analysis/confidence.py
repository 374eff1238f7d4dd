"""Whether a model's confidence can be trusted, and where to stop answering.

The temperature and a threshold are both fitted to validation images, which therefore flatter them. So calibration
is judged on other images than those that fitted it, and a threshold promises only what its images prove.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..evaluation.intervals import share_interval
from ..evaluation.recall import recall_levels
from ..evaluation.scored import Scored
from ..models.calibration import fit_temperature
from ..runs.groups import deal_groups
from ..spec import DataSpec
from ..tasks.kinds import task_for

_PARTS = 5
_MOST_THRESHOLDS = 200
_MOST_RECALL_CLASSES = 50


def cross_fitted(scored: Scored, groups: np.ndarray | None, models: np.ndarray) -> Scored | None:
    """The predictions again, each with a temperature that was fitted to other groups than its own.

    `models` numbers the model that predicted each image, as each has its own temperature. None if one of them has
    only one group, or if only the likeliest classes were kept, from which no temperature can be fitted.
    """
    if not isinstance(scored.predictions, Tensor):
        return None
    groups = np.arange(len(models)) if groups is None else groups
    probabilities, task = scored.predictions.float().clamp(5e-7, 1 - 5e-7), scored.task  # the file has six decimals
    if task.several_labels:
        logits = probabilities.logit()
    else:  # a binary task's two columns are taken as two classes
        logits, task = probabilities.log(), task_for(DataSpec("multiclass", task.classes))
    predictions = torch.empty_like(scored.predictions)
    for model in np.unique(models):
        rows = np.flatnonzero(models == model)
        own_groups = np.unique(groups[rows], return_inverse=True)[1]
        if not own_groups.any():
            return None
        parts = deal_groups(own_groups, _PARTS)
        for part in np.unique(parts):
            judged, others = rows[parts == part], rows[parts != part]
            temperature = fit_temperature(task, logits[others], scored.targets[others])
            predictions[judged] = task.activate(logits[judged] / temperature).to(predictions.dtype)
    return scored._replace(predictions=predictions)


def calibration(scored: Scored) -> dict[str, Any]:
    """The confidence that `predict` writes, against the share of right answers. In multi-label, each label's too."""
    found = {"confidence": _in_bins(*_surest_first(scored)[:2])}
    if scored.task.several_labels:
        known = scored.targets >= 0
        claimed, order = scored.predictions[known].sort()
        found["labels"] = _in_bins(claimed.numpy(), scored.targets[known][order].double().numpy())
    return found


def coverage(scored: Scored) -> tuple[np.ndarray, np.ndarray]:
    """The share of the images that is answered, the surest first, and the accuracy of those answers."""
    right = _surest_first(scored)[1]
    answered, step = np.arange(1, len(right) + 1), len(right) // 300 + 1
    return (answered / len(right))[::step], (right.cumsum() / answered)[::step]


def levels(scored: Scored, groups: np.ndarray | None = None, test: Scored | None = None) -> list[dict[str, Any]]:
    """The thresholds that promise more than every lower one, and how each does on `test`, which chooses nothing.

    A promise is the lower end of the accuracy's interval. The accuracy itself is partly the luck that made this
    threshold look best, and about half of all sets of new images would fall short of it.
    """
    confidence, right, order = _surest_first(scored)
    on_test = _surest_first(test)[:2] if test else None
    thresholds = np.unique(confidence[:: -(len(confidence) // _MOST_THRESHOLDS + 1)].round(6))  # as they are typed
    thresholds[0] = 0
    found: list[dict[str, Any]] = []
    for least in thresholds:
        if not (answered := confidence >= least).any():
            break
        low = share_interval(right[answered], None if groups is None else groups[order][answered])[0]
        promised = np.floor(1000 * np.nan_to_num(low)) / 1000  # one group promises nothing
        if not found or promised > found[-1]["promised"]:
            level = {"least": least, "promised": promised, "chosen": _answers(confidence, right, least)}
            found.append(level | {"test": on_test and _answers(*on_test, least)})
    return found


def recall_choices(scored: Scored, groups: np.ndarray | None) -> dict[str, Any]:
    """For each class, what `min_recall` would choose: how many positives there are, and some of its levels."""
    choices, is_whole = {}, isinstance(scored.predictions, Tensor)
    for name in scored.task.classes if is_whole and len(scored.task.classes) <= _MOST_RECALL_CLASSES else ():
        found = recall_levels(scored, name, groups)
        # `min_recall` is typed to a tenth of a percent, and each such figure has one level.
        by_figure = {int(1000 * level.promised): level._asdict() for level in found if level.promised >= 0.5}
        choices[name] = {"positives": len(found), "levels": list(by_figure.values())}
    return choices


def _answers(confidence: np.ndarray, right: np.ndarray, least: float) -> dict[str, int]:
    answered = confidence >= least
    return {"images": len(right), "answered": int(answered.sum()), "right": int(right[answered].sum())}


def _surest_first(scored: Scored) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each answer's confidence, a 1 if it is right, and its row."""
    confidence, order = scored.task.confidence(scored.predictions).double().sort(descending=True, stable=True)
    right = ~scored.task.is_wrong(scored.predictions, scored.targets)
    return confidence.numpy(), right[order].double().numpy(), order.numpy()


def _in_bins(claimed: np.ndarray, happened: np.ndarray) -> dict[str, Any]:
    """The means of ten bins of equal size, and how far apart they are on average. The claims are sorted."""
    count = min(10, len(claimed))
    bins = np.array([[part.mean() for part in np.array_split(column, count)] for column in (claimed, happened)])
    return {"bins": bins, "error": float(abs(bins[0] - bins[1]).mean())}
