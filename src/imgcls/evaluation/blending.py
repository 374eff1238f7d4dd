"""The weights of several models' predictions, from held-out images that they share."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..runs.groups import deal_groups
from .scored import Scored

_PARTS = 5
_ROUNDS = 12  # so each weight is a multiple of a twelfth, which leaves little to overfit


def choose_weights(models: Sequence[Scored], most_models: int | None = None) -> list[float]:
    """Add, again and again, the model that lowers the blend's loss the most (Caruana et al., 2004)."""
    counts, total = [0] * len(models), torch.zeros_like(models[0].predictions)
    for done in range(_ROUNDS):
        has_room = most_models is None or sum(map(bool, counts)) < most_models
        allowed = [at for at in range(len(models)) if has_room or counts[at]]
        blends = {at: models[0]._replace(predictions=(total + models[at].predictions) / (done + 1)) for at in allowed}
        best = min(allowed, key=lambda at: mean_loss(blends[at]))
        counts[best] += 1
        total = total + models[best].predictions
    return [count / _ROUNDS for count in counts]


def cross_fitted_blend(models: Sequence[Scored], groups: np.ndarray | None, most_models: int | None = None) -> Scored:
    """Each image as it is predicted by a blend that was chosen on other images, so that the choice cannot flatter it."""
    groups = np.arange(len(models[0].ids)) if groups is None else groups
    parts = deal_groups(groups, _PARTS)
    predictions = models[0].predictions.clone()  # where one group leaves nothing to choose on
    for part in np.unique(parts) if groups.any() else ():
        own, others = np.flatnonzero(parts == part).tolist(), np.flatnonzero(parts != part).tolist()
        weights = choose_weights([model.select(others) for model in models], most_models)
        predictions[own] = blend([model.select(own) for model in models], weights).predictions
    return models[0]._replace(predictions=predictions)


def blend(models: Sequence[Scored], weights: Sequence[float]) -> Scored:
    average = torch.stack([weight * model.predictions for model, weight in zip(models, weights, strict=True)]).sum(
        dim=0
    )
    return models[0]._replace(predictions=models[0].tasks.rounded(average / sum(weights)))


def mean_loss(scored: Scored) -> float:
    """The log loss, or the absolute error in deviations. Unlike a count of mistakes, it moves with every image."""
    return sum(_losses(own).double().mean().item() for own in scored.by_target().values() if own.ids)


def _losses(scored: Scored) -> Tensor:
    task, predictions, targets = scored.task, scored.predictions, scored.targets
    if not task.classes:
        return (predictions[:, 0] - targets).abs() / task.spec.target_std
    if task.several_labels:
        right = torch.where(targets == 1, predictions, 1 - predictions)[targets >= 0]
    else:
        right = predictions.gather(1, targets[:, None])
    return -(right + 1e-3).log()  # so that one wrong label cannot choose the blend
