"""The columns of a table of predictions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..tasks import Task


def prediction_columns(
    task: Task, predictions: Tensor, thresholds: Sequence[float] = (), min_confidence: float = 0.0
) -> dict[str, list[Any]]:
    """`label`; and where there are classes, `confidence` and `p_<class>`. A NaN row gets an empty label."""
    decisions = predictions > torch.tensor(thresholds) if thresholds else task.decide(predictions)
    if not task.classes:
        return {"label": list(task.decode(decisions))}
    confidence = task.confidence(predictions)
    answered = (confidence >= min_confidence).tolist()
    return {
        "label": [label if sure else "" for label, sure in zip(task.decode(decisions), answered, strict=True)],
        "confidence": confidence.tolist(),
        **{f"p_{name}": column for name, column in zip(task.classes, predictions.T.tolist(), strict=True)},
    }


def as_rows(task: Task, columns: Mapping[str, Sequence[Any]]) -> Iterator[list[str]]:
    def text(cell: str | float) -> str:
        if isinstance(cell, str):
            return cell
        return "" if cell != cell else f"{cell:.6f}" if task.classes else repr(cell)

    return ([text(cell) for cell in row] for row in zip(*columns.values(), strict=True))
