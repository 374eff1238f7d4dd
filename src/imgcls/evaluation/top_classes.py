"""Predictions for so many images and classes that only each image's likeliest classes are kept."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..spec import DataSpec
from ..system.console import log
from ..tasks.kinds import Task
from .step_results import StepResults

KEPT = 5  # which top-5 accuracy needs
HEADER = [f"{name}_{place}" for place in range(2, KEPT + 1) for name in ("label", "confidence")]
MOST_PROBABILITIES = 10_000_000  # of a scored split: 90 MB of `p_` columns. `predict` writes ten times as many
_FEW_CLASSES = 20


def explain(table: str, spec: DataSpec, images: int) -> None:
    values = images * len(spec.classes)
    log.info(f"{table} has each image's {KEPT} likeliest classes. With p_ columns it would hold {values:,} numbers.")


@dataclass
class TopClasses:
    """Each image's likeliest classes. Any other has probability 0.

    A subclass's `compute_metrics` may be given one, so `argmax`, `amax` and `gather` mean what they do on a tensor.
    """

    probabilities: Tensor  # images × KEPT, the highest first
    classes: Tensor  # their indices
    class_count: int

    @classmethod
    def of(cls, predictions: "Predictions") -> "TopClasses":
        if isinstance(predictions, TopClasses):
            return predictions
        probabilities, classes = predictions.topk(KEPT, dim=1)
        return cls(probabilities, classes, predictions.shape[1])

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: Any) -> "TopClasses":
        return TopClasses(self.probabilities[rows], self.classes[rows], self.class_count)

    def numel(self) -> int:
        return len(self) * self.class_count

    def argmax(self, dim: int) -> Tensor:
        return self.classes[..., 0]

    def amax(self, dim: int) -> Tensor:
        return self.probabilities[..., 0]

    def gather(self, dim: int, classes: Tensor) -> Tensor:
        """The probability of one class for each image."""
        return (self.probabilities * (self.classes == classes)).sum(dim=1, keepdim=True)

    def dense(self) -> Tensor:
        return self.probabilities.new_zeros(len(self), self.class_count).scatter_(1, self.classes, self.probabilities)

    def columns(self, task: Task) -> dict[str, list[Any]]:
        """What follows `label` and `confidence` in a table, in place of the `p_` columns."""
        columns: dict[str, list[Any]] = {}
        for place in range(1, KEPT):
            probabilities = self.probabilities[:, place]
            labels = zip(task.decode(self.classes[:, place]), probabilities.isnan().tolist(), strict=True)
            columns[f"label_{place + 1}"] = ["" if is_unread else label for label, is_unread in labels]
            columns[f"confidence_{place + 1}"] = probabilities.tolist()
        return columns

    @classmethod
    def from_columns(cls, task: Task, columns: dict[str, list[str]]) -> "TopClasses":
        """From the cells of such a table."""
        places = ["", *(f"_{place}" for place in range(2, KEPT + 1))]
        probabilities = [list(map(float, columns[f"confidence{place}"])) for place in places]
        classes = [[task.index[name] for name in columns[f"label{place}"]] for place in places]
        return cls(torch.tensor(probabilities, dtype=torch.float64).T, torch.tensor(classes).T, len(task.classes))

    def score(self, name: str, metric: Callable[[Tensor, Tensor], Tensor], targets: Tensor) -> Tensor:
        if name == "auroc":  # it needs every probability
            return torch.tensor(torch.nan)
        if name == "top5_accuracy":
            return (self.classes == targets[:, None]).any(dim=1).float().mean()
        return metric(self.argmax(dim=1), targets)


Predictions = Tensor | TopClasses


def as_dense(predictions: Predictions) -> Tensor:
    """With a column for every class."""
    return predictions.dense() if isinstance(predictions, TopClasses) else predictions


def join_predictions(parts: Sequence[Predictions]) -> Predictions:
    """The rows of all the parts. If one has only the likeliest classes, so has the result."""
    tensors = [part for part in parts if isinstance(part, Tensor)]
    if len(tensors) == len(parts):
        return torch.cat(tensors)
    tops = [TopClasses.of(part) for part in parts]
    probabilities, classes = torch.cat([top.probabilities for top in tops]), torch.cat([top.classes for top in tops])
    return TopClasses(probabilities, classes, tops[0].class_count)


def keep_top_classes(batches: Iterable[tuple[Tensor, list[str]]]) -> tuple[TopClasses, list[str]]:
    """From `Predictor.stream`, what `predict_all` gives, without ever holding all the probabilities."""
    results, errors = StepResults(), []
    for predictions, reasons in batches:
        top = TopClasses.of(predictions)
        results.append(top.probabilities, top.classes)
        errors += reasons
    probabilities, classes = results.take()
    return TopClasses(probabilities, classes, top.class_count), errors


def has_too_many_probabilities(spec: DataSpec, images: float) -> bool:
    """Whether to keep only each image's likeliest classes, as `TopClasses`. That suits only one class an image."""
    classes = len(spec.classes)
    return spec.task == "multiclass" and classes > _FEW_CLASSES and images * classes > MOST_PROBABILITIES
