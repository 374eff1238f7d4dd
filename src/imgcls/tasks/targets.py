"""A model's targets, by name. Most models have one, whose name is `LONE`.

The targets' logits stand side by side in one tensor, and so do their predictions. The labels of a lone target are
encoded as its task has them. Those of named ones stand side by side too, as floats, with NaN where an image has none.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import torch
from torch import Tensor

from ..errors import UserError, did_you_mean, some
from ..spec import LONE, DataSpec
from .kinds import Labels, Task, task_for


class Tasks(dict[str, Task]):
    """The task of each target. Its methods hand each target's share of a tensor to that task."""

    def __init__(self, spec: DataSpec) -> None:
        super().__init__({name: task_for(own) for name, own in spec.by_target.items()})
        self.spec = spec
        self.outputs = sum(task.outputs for task in self.values())
        self.width = sum(task.width for task in self.values())
        self.units = torch.cat([task.units for task in self.values()])
        self.dtype = torch.float64 if any(task.dtype == torch.float64 for task in self.values()) else torch.float32

    @property
    def headline(self) -> tuple[str, ...]:
        """The metrics of every epoch; by default the first picks the best one."""
        if LONE in self:
            return self[LONE].headline
        return "mean_score", *(f"{name}_{task.headline[0]}" for name, task in self.items())

    @property
    def default_loss(self) -> str:
        return self[LONE].default_loss if LONE in self else "targets"

    def split_logits(self, logits: Tensor) -> dict[str, Tensor]:
        """It also splits what `loss_targets` gives."""
        return self._split(logits, [task.outputs for task in self.values()])

    def split_predictions(self, predictions: Tensor) -> dict[str, Tensor]:
        return self._split(predictions, [task.width for task in self.values()])

    def split_targets(self, targets: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
        """Each target's labels as its task encodes them, and which images have one. The others' are zero."""
        if LONE in self:
            return {LONE: (targets, torch.ones(len(targets), dtype=torch.bool, device=targets.device))}
        blocks = self._split(targets, [task.width if task.several_labels else 1 for task in self.values()])
        split = {}
        for (name, task), block in zip(self.items(), blocks.values(), strict=True):
            own = block.nan_to_num(0) if task.several_labels else block[:, 0].nan_to_num(0)
            split[name] = own.long() if task.has_classes else own.to(task.dtype), ~block[:, 0].isnan()
        return split

    def encode(self, labels: Mapping[str, Sequence[Labels]]) -> Tensor:
        """From each target's labels for each image."""
        if LONE in self:
            return self[LONE].encode(labels[LONE])
        blocks = []
        for name, task in self.items():
            filler = task.classes[:1] or ("0",)
            has_label = torch.tensor(list(map(bool, labels[name])), dtype=torch.bool)
            block = task.encode([own or filler for own in labels[name]]).to(self.dtype)
            blocks.append((block if block.ndim == 2 else block[:, None]).where(has_label[:, None], torch.nan))
        return _join(blocks)

    def decode(self, targets: Tensor) -> dict[str, list[str | float]]:
        """Each target's cell for each image, which is empty where it has no label."""
        return {
            name: [cell if has else "" for cell, has in zip(self[name].decode(own), has_label.tolist(), strict=True)]
            for name, (own, has_label) in self.split_targets(targets).items()
        }

    def loss_targets(self, targets: Tensor) -> Tensor:
        """Floats shaped like the logits: the one form that every loss, and mixup, takes."""
        return _join(
            self[name].loss_targets(own).where(has_label[:, None], torch.nan)
            for name, (own, has_label) in self.split_targets(targets).items()
        )

    def activate(self, logits: Tensor) -> Tensor:
        """Predictions for the logits."""
        return _join(self[name].activate(own).to(self.dtype) for name, own in self.split_logits(logits).items())

    def soften(self, logits: Tensor, temperatures: Sequence[float]) -> Tensor:
        blocks = self.split_logits(logits).values()
        return _join(own / temperature for own, temperature in zip(blocks, temperatures, strict=True))

    def rounded(self, predictions: Tensor) -> Tensor:
        return _join(self[name].rounded(own) for name, own in self.split_predictions(predictions).items())

    def as_loss_targets(self, predictions: Tensor) -> Tensor:
        return _join(self[name].as_loss_targets(own) for name, own in self.split_predictions(predictions).items())

    def for_training_scores(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """As much of a batch's predictions and targets as the headline metrics need."""
        if LONE in self:
            return self[LONE].condense(logits), self[LONE].likeliest(targets)
        return self.activate(logits), targets

    def favouring(self, target: str, name: str, threshold: float) -> Self:
        tasks = copy.copy(self)
        tasks[target] = self[target].favouring(name, threshold)
        return tasks

    def _split(self, tensor: Tensor, widths: list[int]) -> dict[str, Tensor]:
        return dict(zip(self, tensor.split(widths, dim=1) if len(self) > 1 else [tensor], strict=True))


def _join(blocks: Iterable[Tensor]) -> Tensor:
    first, *others = blocks
    return torch.cat([first, *others], dim=1) if others else first


def find_class(typed: str, classes: Mapping[str, Iterable[str]], key: str) -> tuple[str, str]:
    """The target and the class that a key names: as `kind:rust`, or as `rust` if only one target has it."""
    named = {f"{target}:{name}" if target else name: (target, name) for target in classes for name in classes[target]}
    found = [named[typed]] if typed in named else [pair for pair in named.values() if pair[1] == typed]
    if len(found) != 1:
        problem = f"{typed!r} is a class of several targets" if found else f"there is no class {typed!r}"
        raise UserError(f"{key}: {problem}. Name one of {some(sorted(named), 30)}.{did_you_mean(typed, named)}")
    return found[0]
