"""`data.targets`: several columns, each with a task of its own. Their logits, targets and predictions stand side by side.

A sample's labels name their column, as in `kind: rust`. A column that has no label for an image has NaN for its target.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import torch
from torch import Tensor

from ..spec import DataSpec
from .kinds import Labels, Task

MARK = ": "


class Measurement(str):
    """The label of a regression column, such as `age: 37`. It is no class, so no split keeps it in proportion."""

    __slots__ = ()


def tagged(column: str, labels: Labels, has_classes: bool) -> Labels:
    return tuple((str if has_classes else Measurement)(f"{column}{MARK}{label}") for label in labels)


def labels_in(column: str, labels: Labels) -> Labels:
    """The inverse of `tagged`."""
    return tuple(label.removeprefix(column + MARK) for label in labels if label.startswith(column + MARK))


class SeveralTargets(Task):
    """Hands each column's share of a tensor to that column's task."""

    default_loss = "targets"
    several_labels = True

    def __init__(self, spec: DataSpec, parts: dict[str, Task]) -> None:
        super().__init__(spec)
        self.parts = parts
        self.headline = ("mean_score", *(f"{name}_{part.headline[0]}" for name, part in parts.items()))

    @property
    def outputs(self) -> int:
        return sum(part.outputs for part in self.parts.values())

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts.values())

    @property
    def units(self) -> Tensor:
        return torch.cat([part.units for part in self.parts.values()])

    @property
    def dtype(self) -> torch.dtype:
        return torch.float64 if any(part.dtype == torch.float64 for part in self.parts.values()) else torch.float32

    def split_logits(self, logits: Tensor) -> Iterator[tuple[Task, Tensor]]:
        return self._split(logits, [part.outputs for part in self.parts.values()])

    def split_predictions(self, predictions: Tensor) -> Iterator[tuple[Task, Tensor]]:
        return self._split(predictions, [part.width for part in self.parts.values()])

    def split_targets(self, targets: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each column's targets as its own task has them, and which images have one. The others' are zero."""
        widths = [part.width if part.several_labels else 1 for part in self.parts.values()]
        for part, block in self._split(targets, widths):
            own = block.nan_to_num(0) if part.several_labels else block[:, 0].nan_to_num(0)
            yield own.long() if part.has_classes else own.to(part.dtype), ~block[:, 0].isnan()

    def join_targets(self, targets: Iterable[Tensor], known: Iterable[Tensor]) -> Tensor:
        blocks = (own if own.ndim == 2 else own[:, None] for own in targets)
        return self._join(
            block.to(self.dtype).where(has[:, None], torch.nan) for block, has in zip(blocks, known, strict=True)
        )

    def encode(self, labels: Sequence[Labels]) -> Tensor:
        targets, known = [], []
        for name, part in self.parts.items():
            own, filler = [labels_in(name, each) for each in labels], part.classes[:1] or ("0",)
            targets.append(part.encode([each or filler for each in own]))
            known.append(torch.tensor([bool(each) for each in own], dtype=torch.bool))
        return self.join_targets(targets, known)

    def decode_columns(self, targets: Tensor) -> dict[str, list[str | float]]:
        """A cell for each image in each column, which is empty where it has no label."""
        return {
            name: [cell if has else "" for cell, has in zip(part.decode(own), known.tolist(), strict=True)]
            for (name, part), (own, known) in zip(self.parts.items(), self.split_targets(targets), strict=True)
        }

    def decode(self, targets: Tensor) -> list[str]:
        rows = zip(*self.decode_columns(targets).values(), strict=True)
        return [", ".join(map(str, row)) for row in rows]

    def loss_targets(self, targets: Tensor) -> Tensor:
        pairs = zip(self.parts.values(), self.split_targets(targets), strict=True)
        return torch.cat([part.loss_targets(own).where(has[:, None], torch.nan) for part, (own, has) in pairs], dim=1)

    def soften(self, logits: Tensor, temperature: float | list[float]) -> Tensor:
        """Each column has its own temperature, once it is calibrated."""
        each = temperature if isinstance(temperature, list) else [temperature] * len(self.parts)
        return torch.cat([own / one for (_, own), one in zip(self.split_logits(logits), each, strict=True)], dim=1)

    def activate(self, logits: Tensor) -> Tensor:
        return self._join(part.activate(own) for part, own in self.split_logits(logits))

    def rounded(self, predictions: Tensor) -> Tensor:
        return torch.cat([part.rounded(own).double() for part, own in self.split_predictions(predictions)], dim=1)

    def decide(self, predictions: Tensor) -> Tensor:
        answers = [part.decide(own) for part, own in self.split_predictions(predictions)]
        return self.join_targets(answers, [~predictions[:, 0].isnan()] * len(answers))

    def favouring(self, name: str, threshold: float) -> Self:
        column, _, own = name.partition(MARK)
        task = copy.copy(self)
        task.parts = self.parts | {column: self.parts[column].favouring(own, threshold)}
        return task

    def _split(self, tensor: Tensor, widths: list[int]) -> Iterator[tuple[Task, Tensor]]:
        return zip(self.parts.values(), tensor.split(widths, dim=1), strict=True)

    def _join(self, blocks: Iterable[Tensor]) -> Tensor:
        return torch.cat([block.to(self.dtype) for block in blocks], dim=1)
