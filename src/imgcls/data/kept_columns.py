"""`data.keep_columns`: columns of the table that reach the module as `batch.columns[name]`."""

import math
import re

import numpy as np
import torch

from .samples import Sample
from .table_writer import NUMBER

_CODE = re.compile(r"0\d")  # such as 007, which is no number
_WHOLE = re.compile(r"[+-]?\d{1,18}", re.ASCII)


def read_columns(samples: list[Sample], names: tuple[str, ...]) -> dict[str, torch.Tensor | np.ndarray]:
    """Whole numbers become int64, other numbers float32 with NaN for an empty cell, and anything else stays text."""
    columns: dict[str, torch.Tensor | np.ndarray] = {}
    for position, name in enumerate(names):
        cells = [sample.kept[position] if sample.kept else "" for sample in samples]  # data.extra has none
        if any(cell and (_CODE.match(cell) or not NUMBER.fullmatch(cell)) for cell in cells):
            columns[name] = np.array(cells, dtype=object)
        elif all(map(_WHOLE.fullmatch, cells)):
            columns[name] = torch.tensor([int(cell) for cell in cells])
        else:
            columns[name] = torch.tensor([float(cell) if cell else math.nan for cell in cells])
    return columns
