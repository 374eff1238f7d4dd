"""From the labels of samples, and their cells in `data.keep_columns`, to the tensors that batches are cut from."""

import math
import re

import numpy as np
import torch
from torch import Tensor

from ...spec import LONE
from ...tables.cells import as_numbers
from ...tasks.targets import Tasks
from ..samples import Sample

_CODE = re.compile(r"0\d")  # such as 007, which is no number
_WHOLE = re.compile(r"[+-]?\d{1,18}", re.ASCII)


def encode_targets(tasks: Tasks, samples: list[Sample]) -> Tensor:
    """What is scored. An uncertain label is -1."""
    targets = tasks.encode({name: [sample.by_target[name] for sample in samples] for name in tasks})
    if any(sample.uncertain for sample in samples):
        task = tasks[LONE]
        unknown = task.encode([tuple(name for name in sample.uncertain if name in task.index) for sample in samples])
        return targets.to(torch.int8) - unknown.to(torch.int8)
    return targets


def encode_training_targets(tasks: Tasks, samples: list[Sample], targets: Tensor) -> Tensor:
    """What is trained on: `targets`, or where any sample has soft labels, a probability for each class."""
    if not any(sample.probabilities for sample in samples):
        return targets
    soft = torch.zeros(len(samples), tasks.width)
    for row, sample in enumerate(samples):
        shares = sample.probabilities or dict.fromkeys(sample.labels, 1.0) | dict.fromkeys(sample.uncertain, -1.0)
        soft[row] = torch.tensor([shares.get(name, 0.0) for name in tasks.spec.classes])
    return soft


def read_columns(samples: list[Sample], names: tuple[str, ...]) -> dict[str, torch.Tensor | np.ndarray]:
    """Whole numbers become int64, other numbers float32 with NaN for a gap, and anything else stays text."""
    columns: dict[str, torch.Tensor | np.ndarray] = {}
    for position, name in enumerate(names):
        cells = [sample.kept[position] if sample.kept else "" for sample in samples]  # data.extra has none
        numbers = as_numbers(cells)
        if None in numbers or any(map(_CODE.match, cells)) or (any(cells) and not any(numbers)):
            columns[name] = np.array(cells, dtype=object)
        elif all(map(_WHOLE.fullmatch, cells)):
            columns[name] = torch.tensor([int(cell) for cell in cells])
        else:
            columns[name] = torch.tensor([float(number) if number else math.nan for number in numbers])
    return columns
