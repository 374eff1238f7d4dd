"""Which models `checkpoint=` means: a file, a run, a cross-validation, or a list of these."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn

from ..errors import UserError, some
from ..models.checkpoint import load_classifier
from ..models.classifier import TIMM_NET, Classifier
from ..runs.folder import RunFolder
from ..spec import InputColumn
from ..system.console import log
from ..system.files import existing_path
from ..tasks.input_columns import Inputs

Checkpoints = str | Path | Sequence[str | Path]
Weights = Sequence[float] | Literal["auto"] | None


@dataclass
class Member:
    """One model of an ensemble, with its share of the average."""

    path: Path
    classifier: Classifier
    weight: float
    entry: int = 0  # its place in the list of checkpoints, which the folds of a cross-validation share
    body: int = -1  # members that differ only in their heads have the same number, of 0 or more

    @property
    def inputs(self) -> tuple[InputColumn, ...]:
        return self.classifier.tasks.spec.inputs


class OnePass:
    """Gives each member's logits for one batch, in their order. A frozen network that several share runs only once."""

    def __init__(self, members: Sequence[Member], keeps_features: bool = False) -> None:
        self.members, self.keeps_features = members, keeps_features
        self.features: dict[int, Tensor] = {}  # what each member's head was given

    def __call__(self, at: int, images: Tensor, inputs: Inputs) -> Tensor:
        model, body = self.members[at].classifier, self.members[at].body
        if body < 0 and not self.keeps_features:
            return model(images, inputs)
        if done := [earlier for earlier in self.features if self.members[earlier].body == body >= 0]:
            self.features[at] = self.features[done[0]]
            return model.logits_of_features(self.features[at], inputs)
        logits, self.features[at] = model.logits_and_features(images, inputs)
        return logits


def inputs_of(members: Sequence[Member]) -> list[InputColumn]:
    """The columns that any of the models takes, with every category that any of them knows."""
    columns: dict[str, InputColumn] = {}
    for column in (column for member in members for column in member.inputs):
        known = {*column.categories, *columns.get(column.name, column).categories}
        columns[column.name] = replace(column, categories=tuple(sorted(known)))
    return list(columns.values())


def checkpoint_files(checkpoint: str | Path | None, key: str = "checkpoint") -> list[Path]:
    run = RunFolder(existing_path(checkpoint, key))
    if run.path.is_file():
        return [run.path]
    if run.model.exists():
        if not run.best.exists():
            log.warning(f"{run.path} kept no best checkpoint, so its last one is used.")
        return [run.model]
    if blended := run.read_blend():
        return [file for path, _ in blended for file in checkpoint_files(path, key)]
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


def weighted_entries(checkpoint: Checkpoints | None, weights: Weights = None) -> list[tuple[str | Path, float]]:
    """Each file, run or cross-validation, with its share. A blend that `imgcls auto` made stands for its members."""
    entries = [checkpoint or ""] if isinstance(checkpoint, str | Path | None) else list(checkpoint) or [""]
    if is_fitted := weights == "auto":
        from .held_out import fitted_weights

        weights = fitted_weights(entries)
    weights = [1.0] * len(entries) if weights is None else weights
    numbers = isinstance(weights, Sequence) and all(isinstance(weight, int | float) for weight in weights)
    if not numbers or len(weights) != len(entries) or min(weights) < 0 or not sum(weights):
        raise UserError(
            f"weights={weights} must be auto, or list a number, 0 or more, for each of the {len(entries)} checkpoints."
        )
    shares: list[tuple[str | Path, float]] = []
    for entry, weight in zip(entries, weights, strict=True):
        blended: Sequence[tuple[str | Path, float]] = RunFolder(existing_path(entry, "checkpoint")).read_blend()
        if weight or not is_fitted:
            shares += [(path, share * weight / sum(weights)) for path, share in blended or [(entry, 1.0)]]
    return shares


def load_members(entries: list[tuple[str | Path, float]], net: nn.Module | None = None) -> list[Member]:
    """A cross-validation's folds share its weight."""
    members = []
    for place, (entry, weight) in enumerate(entries):
        files = checkpoint_files(entry)
        members += [
            Member(file, load_classifier(file, copy.deepcopy(net)), weight / len(files), place) for file in files
        ]

    first = members[0].classifier.tasks.spec
    for member in members:
        if not (spec := member.classifier.tasks.spec).has_answers_of(first):
            raise UserError(
                f"These models cannot be averaged: {members[0].path} is {first.describe()}, and {member.path} is "
                f"{spec.describe()}. Use models that were trained on the same classes."
            )
        if len({each.decisions.get("boxes", {}).get("margin") for each in (spec, first)}) > 1:
            raise UserError(
                f"{members[0].path} and {member.path} cannot be averaged, as their boxes are cut in different ways. "
                "Train both on boxes, with one data.box_margin."
            )
    for at, member in enumerate(members):
        for place, earlier in enumerate(members[:at]):
            if _share_weights(member.classifier, earlier.classifier) and member.body < 0:
                member.body = earlier.body = place
    return members


def _share_weights(classifier: Classifier, earlier: Classifier) -> bool:
    """Make equal weights one, so that frozen layers are held and exported once. True if only the heads differ."""
    if classifier.network.builder != TIMM_NET or classifier.network != earlier.network:
        return False
    own, theirs = classifier.net.state_dict(keep_vars=True), earlier.net.state_dict(keep_vars=True)
    same = {name for name in own.keys() & theirs.keys() if torch.equal(own[name], theirs[name])}
    for name in same:
        layer, _, attribute = name.rpartition(".")
        setattr(classifier.net.get_submodule(layer), attribute, theirs[name])
    is_linear = isinstance(classifier.head, nn.Linear) and len(classifier.head_names()) == 2
    return is_linear and classifier.preprocess == earlier.preprocess and same >= own.keys() - classifier.head_names()
