"""The columns of a table of predictions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..tasks.kinds import Task
from ..tasks.several import SeveralTargets
from .top_classes import TopClasses, probability_header


def prediction_columns(
    task: Task,
    predictions: Any,
    thresholds: Sequence[float] = (),
    min_confidence: float = 0.0,
    wanted: Sequence[str] | None = None,
) -> dict[str, list[Any]]:
    """`label`; and where there are classes, `confidence` and `p_<class>`. A NaN row gets an empty label.

    Under `data.targets`, each target has these under its own name: `kind`, `kind_confidence` and `kind_p_<class>`.
    `wanted` names the columns that will be used, which can save making the others.
    """
    if isinstance(task, SeveralTargets):
        joined = {}
        for name, (part, own) in zip(task.parts, task.split_predictions(predictions), strict=True):
            for key, cells in prediction_columns(part, own, (), min_confidence).items():
                joined[name if key == "label" else f"{name}_{key}"] = cells
        return joined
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
    def text(title: str, cell: str | float) -> str:
        if isinstance(cell, str):
            return cell
        return "" if cell != cell else f"{cell:.6f}" if task.parts.get(title, task).classes else repr(cell)

    return (list(map(text, columns, row)) for row in zip(*columns.values(), strict=True))


def answer_header(task: Task, probabilities: bool, images: int) -> list[str]:
    """The columns that `predict` writes beside the id."""
    header = []
    for name, part in (task.parts or {"": task}).items():
        more = probability_header(part, 0 if name else images) if probabilities and part.classes else []
        header += [name or "label", *(f"{name}_{title}" if name else title for title in more)]
    return header
