"""The tasks: how labels become targets, and a network's outputs become answers.

Labels are the user's names, a tuple for each image. Targets are their numeric form. Predictions are a
probability for each class, or one number in regression.

In training, soft labels give targets with a probability for each class. In multi-label, -1 is an uncertain label.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ..spec import DataSpec

Labels = tuple[str, ...]


class Task(ABC):
    """All that differs between the kinds of label. Each target of a model has one."""

    default_loss: str  # a file in configs/loss
    headline: tuple[str, ...]  # the metrics of every epoch; by default the first picks the best one
    has_classes = True
    several_labels = False

    def __init__(self, spec: DataSpec) -> None:
        self.spec = spec
        self.classes = spec.classes
        self.index = {name: position for position, name in enumerate(spec.classes)}
        self.favoured: tuple[int, float] | None = None  # under min_recall, a class and the probability that gives it

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def width(self) -> int:
        """How many numbers an image's prediction has."""
        return len(self.classes) or 1

    @property
    def units(self) -> Tensor:
        """For each of those, what counts as a difference of 1: certainty, or a deviation of the targets."""
        return torch.full((self.width,), self.spec.target_std, dtype=torch.float64)

    @property
    def dtype(self) -> torch.dtype:
        """Of the predictions."""
        return torch.float32

    @abstractmethod
    def encode(self, labels: Sequence[Labels]) -> Tensor:
        """Targets for the labels."""

    @abstractmethod
    def decode(self, targets: Tensor) -> Sequence[str | float]:
        """What to write in a table for each target."""

    def parse(self, cell: str) -> Labels:
        """The labels in a cell that `decode` made."""
        return (cell,)

    @abstractmethod
    def loss_targets(self, targets: Tensor) -> Tensor:
        """Floats shaped like the logits: the one form that every loss, and mixup, takes."""

    @abstractmethod
    def activate(self, logits: Tensor) -> Tensor:
        """Predictions for the logits."""

    @abstractmethod
    def decide(self, predictions: Tensor) -> Tensor:
        """The targets that the predictions amount to."""

    @property
    def decides_plainly(self) -> bool:
        """Whether the answer is simply the likeliest class, each label above a half, or the number."""
        return self.favoured is None

    def favouring(self, name: str, threshold: float) -> Self:
        """The same task, which also answers this class wherever its probability reaches the threshold."""
        task = copy.copy(self)
        task.favoured = self.index[name], threshold
        return task

    def as_loss_targets(self, predictions: Tensor) -> Tensor:
        """For a student, which learns from them. A binary task has one logit, for the later class."""
        return predictions[:, -self.outputs :]

    def likeliest(self, targets: Tensor) -> Tensor:
        """What soft targets are scored against. Others stay as they are."""
        return targets

    def condense(self, logits: Tensor) -> Tensor:
        """As much as the headline metrics need, to keep for each training image of an epoch."""
        return self.activate(logits)

    def log_loss(self, logits: Tensor, loss_targets: Tensor, weight: Tensor | None = None) -> Tensor:
        """The negative log-likelihood of each answer."""
        return binary_cross_entropy_with_logits(logits, loss_targets, pos_weight=weight, reduction="none")

    def rounded(self, predictions: Tensor) -> Tensor:
        """As they are written to a file, so that its labels and scores follow from its own numbers."""
        return predictions.to(torch.float64, copy=True).round_(decimals=6)

    def confidence(self, predictions: Tensor) -> Tensor:
        return predictions.amax(dim=1)

    def is_wrong(self, predictions: Tensor, targets: Tensor) -> Tensor:
        differs = (self.decide(predictions) != targets) & (targets >= 0)
        return differs.view(len(targets), -1).any(dim=1)

    def surprise(self, predictions: Tensor, targets: Tensor) -> Tensor:
        """From 0 to 1: how unlikely the model finds each image's given label."""
        return 1 - predictions.gather(1, targets[:, None])[:, 0]

    def class_counts(self, targets: Tensor) -> Tensor:
        return torch.bincount(targets, minlength=len(self.classes))

    def loss_weights(self, class_weights: Tensor) -> Tensor:
        """A weight for each output, from a weight for each class."""
        return class_weights


class Multiclass(Task):
    """Each image has one of the classes."""

    default_loss = "label_smoothing"
    headline: tuple[str, ...] = ("accuracy",)

    def encode(self, labels: Sequence[Labels]) -> Tensor:
        return torch.tensor([self.index[name] for (name,) in labels], dtype=torch.long)

    def decode(self, targets: Tensor) -> list[str]:
        return [self.classes[target] for target in targets.tolist()]

    def loss_targets(self, targets: Tensor) -> Tensor:
        if targets.ndim == 2:
            return targets
        zeros = torch.zeros(len(targets), self.outputs, device=targets.device)
        return zeros.scatter_(1, targets[:, None], 1.0)

    def likeliest(self, targets: Tensor) -> Tensor:
        return targets.argmax(dim=1) if targets.ndim == 2 else targets

    def activate(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=1)

    def decide(self, predictions: Tensor) -> Tensor:
        answers = self.usual_answers(predictions)
        if self.favoured:
            place, threshold = self.favoured
            return answers.masked_fill(predictions[:, place] >= threshold, place)
        return answers

    def usual_answers(self, predictions: Tensor) -> Tensor:
        return predictions.argmax(dim=1)

    def confidence(self, predictions: Tensor) -> Tensor:
        return predictions.gather(1, self.decide(predictions)[:, None])[:, 0]

    def condense(self, logits: Tensor) -> Tensor:
        return logits.argmax(dim=1)

    def log_loss(self, logits: Tensor, loss_targets: Tensor, weight: Tensor | None = None) -> Tensor:
        return cross_entropy(logits, loss_targets, weight, reduction="none")


class Binary(Multiclass):
    """Two classes and one logit, for the later class."""

    default_loss = "bce"
    condense = Task.condense
    log_loss = Task.log_loss

    @property
    def outputs(self) -> int:
        return 1

    def loss_targets(self, targets: Tensor) -> Tensor:
        return targets[:, 1:] if targets.ndim == 2 else targets[:, None].float()

    def activate(self, logits: Tensor) -> Tensor:
        return torch.cat([-logits, logits], dim=1).sigmoid()

    def loss_weights(self, class_weights: Tensor) -> Tensor:
        return class_weights[1:] / class_weights[0]


class Ordinal(Multiclass):
    """Each image has one of some ordered grades. The answer is its expected grade, cut at `cut_points`."""

    default_loss = "ordinal"
    headline = ("quadratic_kappa", "accuracy")
    condense = Task.condense

    @property
    def decides_plainly(self) -> bool:
        return False

    @cached_property
    def cut_points(self) -> list[float]:
        """Midway between the grades' places, and a little nearer to the training images' mean, as expectations are."""
        middles = [place + 0.5 for place in range(len(self.classes) - 1)]
        return [round(cut - max(-0.2, min(0.2, 0.1 * (cut - self.spec.target_mean))), 4) for cut in middles]

    def usual_answers(self, predictions: Tensor) -> Tensor:
        places = torch.arange(len(self.classes), dtype=predictions.dtype, device=predictions.device)
        expected = (predictions * places).sum(dim=1)
        return torch.stack([expected > cut for cut in self.cut_points]).sum(dim=0)


class Multilabel(Task):
    """Each image has any number of the classes."""

    default_loss = "bce"
    headline = ("macro_f1", "mean_ap")
    several_labels = True

    def encode(self, labels: Sequence[Labels]) -> Tensor:
        targets = torch.zeros(len(labels), self.outputs, dtype=torch.uint8)
        rows = [row for row, names in enumerate(labels) for _ in names]
        targets[rows, [self.index[name] for names in labels for name in names]] = 1
        return targets

    def decode(self, targets: Tensor) -> list[str]:
        names: list[list[str]] = [[] for _ in range(len(targets))]
        for row, column in (targets == 1).nonzero().tolist():
            names[row].append(self.classes[column])
        return [self.separator.join(own) for own in names]

    @cached_property
    def separator(self) -> str:
        return "|" if any(" " in name for name in self.classes) else " "

    def parse(self, cell: str) -> Labels:
        return tuple(cell.split(self.separator)) if cell else ()

    def loss_targets(self, targets: Tensor) -> Tensor:
        """An uncertain label becomes NaN, which stays NaN through mixup."""
        return targets.float().masked_fill(targets < 0, torch.nan)

    def likeliest(self, targets: Tensor) -> Tensor:
        return targets.round().to(torch.int8) if targets.is_floating_point() else targets

    def activate(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def decide(self, predictions: Tensor) -> Tensor:
        given = predictions > 0.5
        if self.favoured:
            place, threshold = self.favoured
            given = given | (predictions >= threshold) & (torch.arange(len(self.classes)) == place)
        return given.to(torch.uint8)

    def confidence(self, predictions: Tensor) -> Tensor:
        """That of the least certain of the yes-or-no answers."""
        return torch.maximum(predictions, 1 - predictions).amin(dim=1)

    def surprise(self, predictions: Tensor, targets: Tensor) -> Tensor:
        return (predictions - targets).abs().masked_fill(targets < 0, 0).amax(dim=1)

    def class_counts(self, targets: Tensor) -> Tensor:
        return (targets == 1).sum(dim=0)


class Regression(Task):
    """Each image has a number."""

    default_loss = "l1"
    headline = ("mae", "rmse")
    has_classes = False

    @property
    def outputs(self) -> int:
        return 1

    @property
    def dtype(self) -> torch.dtype:
        """float32 has seven digits. That is too few for numbers which lie close together far from 0, as dates do."""
        mean, std = self.spec.target_mean, self.spec.target_std
        return torch.float32 if abs(mean) < 100 * std and 1e-15 < std < 1e15 else torch.float64

    def encode(self, labels: Sequence[Labels]) -> Tensor:
        return torch.tensor([float(number) for (number,) in labels], dtype=self.dtype)

    def decode(self, targets: Tensor) -> list[float]:
        # The shortest decimal that is this float, so a truth of 0.1 is written as it was typed.
        return [float(str(number)) for number in targets.to(self.dtype).numpy()]

    def loss_targets(self, targets: Tensor) -> Tensor:
        return ((targets[:, None] - self.spec.target_mean) / self.spec.target_std).float()

    def as_loss_targets(self, predictions: Tensor) -> Tensor:
        return self.loss_targets(predictions[:, 0])

    def activate(self, logits: Tensor) -> Tensor:
        return logits.to(self.dtype) * self.spec.target_std + self.spec.target_mean

    def decide(self, predictions: Tensor) -> Tensor:
        return predictions[:, 0]

    def rounded(self, predictions: Tensor) -> Tensor:
        return predictions.to(self.dtype)

    def is_wrong(self, predictions: Tensor, targets: Tensor) -> Tensor:
        """An error that is larger than is usual."""
        errors = (predictions[:, 0] - targets).abs()
        return errors > errors.mean()

    def surprise(self, predictions: Tensor, targets: Tensor) -> Tensor:
        errors = (predictions[:, 0] - targets).abs().double()
        return 1 - (-errors / errors.mean().clamp(min=1e-30) / 2).exp()  # 0.9 at 4.6 times the mean error

    def class_counts(self, targets: Tensor) -> Tensor:
        return torch.zeros(0)


TASKS: dict[str, type[Task]] = {
    "multiclass": Multiclass,
    "binary": Binary,
    "ordinal": Ordinal,
    "multilabel": Multilabel,
    "regression": Regression,
}


def task_for(spec: DataSpec) -> Task:
    return TASKS[spec.task](spec)
