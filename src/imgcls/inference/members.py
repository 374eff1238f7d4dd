"""Which models `checkpoint=` means: a file, a run, a cross-validation, or a list of these."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from ..errors import UserError, some
from ..models.checkpoint import load_classifier
from ..models.classifier import Classifier
from ..runs.folder import RunFolder
from ..system.console import log
from ..system.files import existing_path

Checkpoints = str | Path | Sequence[str | Path]


@dataclass
class Member:
    """One model of an ensemble, with its share of the average."""

    path: Path
    classifier: Classifier
    weight: float
    entry: int = 0  # its place in the list of checkpoints, which the folds of a cross-validation share


def checkpoint_files(checkpoint: str | Path | None, key: str = "checkpoint") -> list[Path]:
    run = RunFolder(existing_path(checkpoint, key))
    if run.path.is_file():
        return [run.path]
    if run.model.exists():
        if not run.best.exists():
            log.warning(f"{run.path} kept no best checkpoint, so its last one is used.")
        return [run.model]
    if folds := run.folds():
        if unfinished := [fold.path.name for fold in folds if not fold.metrics.exists()]:
            raise UserError(f"{run.path} has not finished {some(unfinished)}. Resume it, or list the folds to use.")
        return [file for fold in folds for file in checkpoint_files(fold.path, key)]
    raise UserError(f"{key}: {run.path} holds no checkpoint. Give a run's folder, such as runs/NAME, or a .ckpt file.")


def single_checkpoint(checkpoint: Checkpoints | None, key: str) -> Path:
    files = checkpoint_files(checkpoint, key) if isinstance(checkpoint, str | Path | None) else []
    if len(files) != 1:
        raise UserError(f"{key}={checkpoint} names several models. Choose one run, or a fold such as runs/NAME/fold_0.")
    return files[0]


def load_members(
    checkpoint: Checkpoints | None, weights: Sequence[float] | None = None, net: nn.Module | None = None
) -> list[Member]:
    """Each entry of a list gets its weight, which a cross-validation's folds share."""
    entries = [checkpoint or ""] if isinstance(checkpoint, str | Path | None) else list(checkpoint) or [""]
    weights = [1.0] * len(entries) if weights is None else weights
    numbers = isinstance(weights, Sequence) and all(isinstance(weight, int | float) for weight in weights)
    if not numbers or len(weights) != len(entries) or min(weights) < 0 or not sum(weights):
        raise UserError(f"weights={weights} must list a number, 0 or more, for each of the {len(entries)} checkpoints.")
    members = []
    for place, (entry, weight) in enumerate(zip(entries, weights, strict=True)):
        files = checkpoint_files(entry)
        members += [
            Member(file, load_classifier(file, copy.deepcopy(net)), weight / sum(weights) / len(files), place)
            for file in files
        ]

    first = members[0].classifier.task
    for member in members:
        task = member.classifier.task
        if (task.classes, task.headline) != (first.classes, first.headline):
            raise UserError(
                f"These models cannot be averaged: {members[0].path} is {first.spec.task} with the classes "
                f"{some(first.classes)}, and {member.path} is {task.spec.task} with {some(task.classes)}. "
                "Use models that were trained on the same classes."
            )
    return members
