"""The columns of a table of predictions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..tasks.kinds import Task
from .top_classes import TopClasses


def prediction_columns(
    task: Task,
    predictions: Any,
    thresholds: Sequence[float] = (),
    min_confidence: float = 0.0,
    wanted: Sequence[str] | None = None,
) -> dict[str, list[Any]]:
    """`label`; and where there are classes, `confidence` and `p_<class>`. A NaN row gets an empty label.

    `wanted` names the columns that will be used, which can save making the others.
    """
    decisions = predictions > torch.tensor(thresholds) if thresholds else task.decide(predictions)
    if not task.classes:
        return {"label": list(task.decode(decisions))}
    confidence = task.confidence(predictions)
    answered = (confidence >= min_confidence).tolist()
    labels = [label if sure else "" for label, sure in zip(task.decode(decisions), answered, strict=True)]
    columns: dict[str, list[Any]] = {"label": labels, "confidence": confidence.tolist()}
    if not isinstance(predictions, Tensor) or "label_2" in (wanted or ()):
        columns |= TopClasses.of(predictions).columns(task)
    elif wanted is None or any(name.startswith("p_") for name in wanted):
        columns |= {f"p_{name}": column for name, column in zip(task.classes, predictions.T.tolist(), strict=True)}
    return columns


def as_rows(task: Task, columns: Mapping[str, Sequence[Any]]) -> Iterator[list[str]]:
    def text(cell: str | float) -> str:
        if isinstance(cell, str):
            return cell
        return "" if cell != cell else f"{cell:.6f}" if task.classes else repr(cell)

    return ([text(cell) for cell in row] for row in zip(*columns.values(), strict=True))
