"""From the labels of samples to the tensors that batches are cut from."""

import torch
from torch import Tensor

from ..tasks import Task
from .samples import Sample


def encode_targets(task: Task, samples: list[Sample]) -> Tensor:
    """What is scored. An uncertain label is -1."""
    targets = task.encode([sample.labels for sample in samples])
    if any(sample.uncertain for sample in samples):
        unknown = task.encode([tuple(name for name in sample.uncertain if name in task.index) for sample in samples])
        return targets.to(torch.int8) - unknown.to(torch.int8)
    return targets


def encode_training_targets(task: Task, samples: list[Sample], targets: Tensor) -> Tensor:
    """What is trained on: `targets`, or where any sample has soft labels, a probability for each class."""
    if not any(sample.probabilities for sample in samples):
        return targets
    soft = torch.zeros(len(samples), len(task.classes))
    for row, sample in enumerate(samples):
        shares = sample.probabilities or dict.fromkeys(sample.labels, 1.0) | dict.fromkeys(sample.uncertain, -1.0)
        soft[row] = torch.tensor([shares.get(name, 0.0) for name in task.classes])
    return soft
