"""From the labels of samples to the tensors that batches are cut from."""

import torch
from torch import Tensor

from ..tasks import Task
from .samples import Sample


def encode_targets(task: Task, samples: list[Sample]) -> Tensor:
    """What is scored."""
    return task.encode([sample.labels for sample in samples])


def encode_training_targets(task: Task, samples: list[Sample], targets: Tensor) -> Tensor:
    """What is trained on: `targets`, or where any sample has soft labels, a probability for each class."""
    if not any(sample.probabilities for sample in samples):
        return targets
    soft = torch.zeros(len(samples), len(task.classes))
    for row, sample in enumerate(samples):
        shares = sample.probabilities or dict.fromkeys(sample.labels, 1.0) | dict.fromkeys(sample.uncertain, -1.0)
        soft[row, [task.index[name] for name in shares]] = torch.tensor(list(shares.values()))
    return soft
