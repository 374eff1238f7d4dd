"""How well out-of-fold predictions support each image's label.

A model doubts every image of a class that it has not learned. So, as in confident learning (Northcutt et al.,
2021), a label's probability is judged against the mean probability that its class gets.
"""

import torch
from torch import Tensor

from .scored import Scored


def ranked_suspects(oof: Scored) -> list[int]:
    """The rows that the model gets wrong, the least supported label first."""
    support = label_support(oof).tolist()
    return sorted(oof.mistakes(), key=lambda row: support[row])


def label_support(oof: Scored) -> Tensor:
    """For each image, the probability of its label over the usual one for that label. 1 is typical."""
    task, predictions, targets = oof.task, oof.predictions, oof.targets
    if not task.classes:
        return 1 - task.surprise(predictions, targets)
    if task.several_labels:  # each yes and each no is a label of its own, and the least supported one counts
        answers = 3 * torch.arange(len(task.classes)) + targets.long() + 1  # uncertain, no or yes
        support = _support(torch.where(targets == 1, predictions, 1 - predictions), answers)
        return support.masked_fill(targets < 0, torch.inf).amin(dim=1)
    return _support(predictions.gather(1, targets[:, None])[:, 0], targets)


def _support(probabilities: Tensor, answers: Tensor) -> Tensor:
    usual = (answers.flatten().bincount(probabilities.flatten()) / answers.flatten().bincount())[answers]
    # The less a model knows of a class, the less its doubt counts: at a mean of 0 all support is 1.
    return (probabilities / usual.clamp(min=1e-9)).clamp(min=1e-9) ** (2 * usual).clamp(max=1)
