"""The weights of several models' predictions, from held-out images that they share."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..runs.groups import deal_groups
from ..tasks.kinds import Task
from .scored import Scored

_PARTS = 5
_ROUNDS = 12  # so each weight is a multiple of a twelfth, which leaves little to overfit
_SHARES = (0.25, 0.5, 0.75)  # that a model may get when it joins a blend
_LEAST_GAIN = 0.002  # in loss. However sure it is, a smaller one is not worth running another model for


def choose_weights(models: Sequence[Scored]) -> list[float]:
    """Add, again and again, the model that lowers the blend's loss the most (Caruana et al., 2004)."""
    counts, total = [0] * len(models), torch.zeros_like(models[0].predictions)
    for done in range(_ROUNDS):
        blends = [model._replace(predictions=(total + model.predictions) / (done + 1)) for model in models]
        best = int(np.argmin([mean_loss(each) for each in blends]))
        counts[best] += 1
        total = total + models[best].predictions
    return [count / _ROUNDS for count in counts]


def choose_members(models: Sequence[Scored], groups: np.ndarray, most_models: int) -> list[float]:
    """Each model in turn joins the blend if that beats both by more than noise. Otherwise the better of the two stays.

    A model's predictions are NaN for the images that it has not held out. Each comparison uses all that it can.
    """
    alone = np.eye(len(models))
    weights = alone[0]
    for own, model in zip(alone[1:], models[1:], strict=True):
        kept = weights.copy()
        if np.count_nonzero(kept) >= most_models:  # the least of the members would make room
            kept[np.where(kept > 0, kept, np.inf).argmin()] = 0
        mixes = [(1 - share) * kept / kept.sum() + share * own for share in _SHARES if kept.any()]
        before, by_itself = image_losses(blend(models, weights)), image_losses(model)
        if not (rows := ~np.isnan(before + by_itself)).any():
            continue
        mixed = [image_losses(blend(models, mix))[rows] for mix in mixes]
        best = min(range(len(mixes)), key=lambda at: mixed[at].mean(), default=None)
        if best is not None and all(_is_clear(each[rows] - mixed[best], groups[rows]) for each in (before, by_itself)):
            weights = mixes[best]
        elif by_itself[rows].mean() < before[rows].mean():
            weights = own
    return weights.tolist()


def _is_clear(gains: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the mean gain is above its standard error. The images of a group count as one."""
    surplus = np.bincount(groups, gains - gains.mean())
    return bool(gains.mean() > max(_LEAST_GAIN, np.linalg.norm(surplus) / len(gains)))


def cross_fitted_blend(models: Sequence[Scored], groups: np.ndarray, most_models: int) -> Scored:
    """Each image as it is predicted by a blend that was chosen on other images, so that the choice cannot flatter it."""
    parts, predictions = deal_groups(groups, _PARTS), models[0].predictions.clone()
    for part in np.unique(parts):
        own, others = np.flatnonzero(parts == part).tolist(), np.flatnonzero(parts != part).tolist()
        weights = choose_members([model.select(others) for model in models], groups[others], most_models)
        stacked = torch.stack([model.predictions[own] for model in models])
        # Where no member has held an image out, the other models stand in.
        shares = (torch.tensor(weights, dtype=torch.float64) + 1e-12)[:, None, None] * ~stacked.isnan()
        predictions[own] = ((shares * stacked.nan_to_num()).sum(dim=0) / shares.sum(dim=0)).to(predictions.dtype)
    return models[0]._replace(predictions=models[0].tasks.rounded(predictions))


def blend(models: Sequence[Scored], weights: Sequence[float] | np.ndarray) -> Scored:
    parts = [float(weight) * model.predictions for model, weight in zip(models, weights, strict=True) if weight]
    return models[0]._replace(predictions=models[0].tasks.rounded(torch.stack(parts).sum(dim=0) / float(sum(weights))))


def mean_loss(scored: Scored) -> float:
    return float(np.nanmean(image_losses(scored)))


def image_losses(scored: Scored) -> np.ndarray:
    """The log loss, or the absolute error in deviations. Unlike a count of mistakes, it moves with every image."""
    tasks, total = scored.tasks, torch.zeros(len(scored.ids), dtype=torch.float64)
    predictions = tasks.split_predictions(scored.predictions)
    for name, (truth, is_known) in tasks.split_targets(scored.targets).items():
        # A target counts the same, however many of the images have its label.
        total += _losses(tasks[name], predictions[name], truth) * is_known / is_known.double().mean().clamp(min=1e-9)
    return total.numpy()


def _losses(task: Task, predictions: Tensor, targets: Tensor) -> Tensor:
    if not task.classes:
        return (predictions[:, 0] - targets).abs() / task.spec.target_std
    if task.several_labels:
        right = torch.where(targets == 1, predictions, 1 - predictions).masked_fill(targets < 0, 1)
    else:
        right = predictions.gather(1, targets[:, None])
    return -(right + 1e-3).log().mean(dim=1)  # so that one wrong label cannot choose the blend
