"""The columns of a table of predictions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..spec import DataSpec
from ..tasks.kinds import Task
from ..tasks.targets import Tasks
from .top_classes import HEADER, TopClasses, explain, has_too_many_probabilities


def title_of(target: str, column: str) -> str:
    """A lone target has `label` and `confidence`. One that is named `kind` has `kind` and `kind_confidence`."""
    return column if not target else target if column == "label" else f"{target}_{column}"


def prediction_columns(
    tasks: Tasks,
    predictions: Any,
    thresholds: Sequence[float] = (),
    min_confidence: Mapping[str, float] | None = None,
    wanted: Sequence[str] | None = None,
) -> dict[str, list[Any]]:
    """Each target's `label`; and where it has classes, `confidence` and `p_<class>`. A NaN row gets an empty label.

    `min_confidence` is given by target. `wanted` names the columns that will be used, which can save making the others.
    """
    columns: dict[str, list[Any]] = {}
    for target, own in tasks.split_predictions(predictions).items():
        task = tasks[target]
        found = answer_columns(task, own, thresholds, (min_confidence or {}).get(target, 0.0))
        if not isinstance(own, Tensor) or title_of(target, "label_2") in (wanted or ()):
            found |= TopClasses.of(own).columns(task)
        elif task.classes and (wanted is None or any(title.startswith(title_of(target, "p_")) for title in wanted)):
            found |= {f"p_{name}": cells for name, cells in zip(task.classes, own.T.tolist(), strict=True)}
        if "good_only" in task.spec.decisions:  # the image's distance over the threshold
            found["score"] = (own[:, 1] / own[:, 0].clamp(min=1e-6)).tolist()
        columns |= {title_of(target, column): cells for column, cells in found.items()}
    return columns


def answer_columns(
    task: Task, predictions: Any, thresholds: Sequence[float] = (), min_confidence: float = 0.0
) -> dict[str, list[Any]]:
    """One target's `label`, and its `confidence` if it has classes."""
    labels = task.decode(predictions > torch.tensor(thresholds) if thresholds else task.decide(predictions))
    if not task.classes:
        return {"label": list(labels)}
    confidences = task.confidence(predictions).tolist()
    answers = [label if sure >= min_confidence else "" for label, sure in zip(labels, confidences, strict=True)]
    return {"label": answers, "confidence": confidences}


def as_rows(spec: DataSpec, columns: Mapping[str, Sequence[Any]]) -> Iterator[list[str]]:
    """A probability gets six decimals, and a number in the user's units all that it has."""
    numbers = [name for name, own in spec.by_target.items() if not own.classes]
    in_own_units = {title_of(name, column) for name in numbers for column in ("label", "truth")}

    def text(title: str, cell: str | float) -> str:
        if isinstance(cell, str):
            return cell
        return "" if cell != cell else repr(cell) if title in in_own_units else f"{cell:.6f}"

    return (list(map(text, columns, row)) for row in zip(*columns.values(), strict=True))


def answer_header(tasks: Tasks, probabilities: bool, images: int) -> list[str]:
    """The columns that `predict` writes beside the id. It streams its rows, and so may write ten times as many."""
    header = []
    for target, task in tasks.items():
        columns = ["label", "confidence", *(f"p_{name}" for name in task.classes)]
        columns += ["score"] * ("good_only" in task.spec.decisions)
        if not (probabilities and task.classes):
            columns = ["label"]
        elif task.decides_plainly and has_too_many_probabilities(tasks.spec, images / 10):
            explain("The table", task.spec, images)
            columns = ["label", "confidence", *HEADER]
        header += [title_of(target, column) for column in columns]
    return header
