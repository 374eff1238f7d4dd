"""A head for thousands of frozen features: ridge regression, with the heads of all its folds from one computation.

With so many features it did better than `linear_probe.py`, and far sooner. Its scores are no probabilities, so a scale
and a bias for each output are then fitted to held-out images, under the run's own loss.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..tasks.input_columns import as_inputs
from ..tasks.targets import Tasks
from .classifier import Classifier
from .linear_probe import Loss, minimise

_PENALTIES = (0.01, 0.04, 0.15, 0.6, 2.5, 10.0)
_IMAGES_AT_ONCE = 3000  # the work is cubic in them. More are fitted in portions, whose heads are averaged


class Fold(NamedTuple):
    """For each image: whether the fold's head learns from it, and whether it is scored on it."""

    learns: np.ndarray
    scores: np.ndarray


class Design:
    """What the output layers are given for each image: its features, and their products with any input columns."""

    def __init__(self, classifier: Classifier, features: Tensor, inputs: Tensor) -> None:
        self.classifier, self.features, self.inputs = classifier, features, inputs
        self.device = classifier.scale.device
        self.widths: list[int] = list(getattr(classifier.net, "widths", [features.shape[1]]))
        if fusion := classifier.fusion:
            self.widths += [fusion.output.in_features - fusion.hidden.out_features, fusion.hidden.out_features]

    @torch.no_grad()
    def __getitem__(self, rows: np.ndarray) -> Tensor:
        features = self.features[rows].to(self.device).float()
        if not self.classifier.fusion:
            return features
        inputs = as_inputs(self.classifier.tasks.spec.inputs, self.inputs[rows].to(self.device))
        return torch.cat([features, self.classifier.fusion.expand(features, inputs)], dim=1)


class Head(NamedTuple):
    """A linear layer on a `Design`."""

    weight: Tensor  # features × outputs
    bias: Tensor

    def logits(self, design: Design, rows: np.ndarray) -> Tensor:
        portions = np.array_split(rows, len(rows) // _IMAGES_AT_ONCE + 1)
        return torch.cat([design[portion] @ self.weight + self.bias for portion in portions])

    @torch.no_grad()
    def load_into(self, classifier: Classifier) -> None:
        own, layer = classifier.feature_count, classifier.head
        layer.get_parameter("weight").copy_(self.weight[:own].T.reshape(layer.get_parameter("weight").shape))
        layer.get_parameter("bias").copy_(self.bias)
        if classifier.fusion:
            classifier.fusion.output.weight.copy_(self.weight[own:].T)
            classifier.fusion.output.bias.zero_()


def fit_head(
    design: Design, targets: Tensor, folds: Sequence[Fold], learns: np.ndarray, loss: Loss, draws: np.ndarray
) -> tuple[Head, Tensor]:
    """The head of the images that `learns` marks, and each image's logits from the fold that scores it, or NaN.

    `targets` are as the loss takes them. `draws` are the rows that the loss is to count, each as often as it is listed.
    """
    tasks, targets = design.classifier.tasks, targets.to(design.device)
    *heads, final = _fit_ridge(design, targets, tasks, [*folds, Fold(learns, np.zeros_like(learns))])
    scores, is_scored = torch.full_like(targets, torch.nan), np.any([fold.scores for fold in folds], axis=0)
    for fold, head in zip(folds, heads, strict=True):
        scores[fold.scores] = head.logits(design, np.flatnonzero(fold.scores))

    def scaling(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        counted = draws[rows[draws]]
        return _fit_scaling(scores[counted], targets[counted], tasks, loss)

    logits = scores.clone()
    for fold in folds:  # by the other folds' scaling, so that no image's label touches its own logits
        scale, shift = scaling(is_scored & ~fold.scores)
        logits[fold.scores] = scale * scores[fold.scores] + shift
    scale, shift = scaling(is_scored)
    return Head(scale * final.weight, scale * final.bias + shift), logits


def operations_to_fit(images: int, features: int, outputs: int, folds: int) -> float:
    """For planning the time: the products of the images with each other, the solving, and the heads' weights."""
    at_once = min(images, _IMAGES_AT_ONCE)
    solving = folds * (len(_PENALTIES) + images / max(at_once, 1)) * at_once**3 / 3
    return 2 * images * features * (at_once + (folds + 2) * outputs) + solving


def _fit_ridge(design: Design, targets: Tensor, tasks: Tasks, folds: Sequence[Fold]) -> list[Head]:
    """Each target has a penalty of its own, and learns only from the images that have its label."""
    order = np.random.default_rng(0).permutation(len(targets))
    portions = np.array_split(order, -(-len(order) // _IMAGES_AT_ONCE))
    centre, spread = _standardisation(design[portions[0]], design.widths)
    weights = targets.new_zeros(len(folds), len(centre), tasks.outputs)
    biases, penalties = targets.new_zeros(len(folds), tasks.outputs), {}
    for rows in portions:
        features = design[rows].sub_(centre).div_(spread)
        likeness = features @ features.T + 1  # the 1 is a constant feature, for the bias
        shares = []
        for name, own in tasks.split_logits(targets[rows]).items():
            is_known = (~own.isnan()).any(dim=1).cpu().numpy()
            own = own.where(~own.isnan(), own.nanmean(dim=0).nan_to_num())  # an uncertain label is an average one
            among = [Fold(fold.learns[rows] & is_known, fold.scores[rows] & is_known) for fold in folds]
            if name not in penalties:  # a mean of several heads is steadier than one, and needs less of it
                penalties[name] = _choose_penalty(likeness, own, among) / len(portions)
            shares.append(torch.stack([_solve(likeness, own, fold.learns, penalties[name]) for fold in among]))
        share = torch.cat(shares, dim=2) / len(portions)  # folds × images × outputs
        weights += torch.einsum("id,fio->fdo", features, share) / spread[:, None]
        biases += share.sum(dim=1)
    return [Head(weight, bias - centre @ weight) for weight, bias in zip(weights, biases, strict=True)]


def _standardisation(features: Tensor, widths: list[int]) -> tuple[Tensor, Tensor]:
    """Afterwards an image's features have a length of about 1, to which each of the blocks adds the same."""
    centre, spreads = features.mean(dim=0), []
    for block in (features - centre).square_().mean(dim=0).sqrt().split(widths):
        steady = block.clamp(min=0.1 * block.mean().item() + 1e-6)  # or a nearly dead feature would be blown up
        spreads.append(steady * (len(block) * len(widths)) ** 0.5)
    return centre, torch.cat(spreads)


def _solve(likeness: Tensor, targets: Tensor, learns: np.ndarray, penalty: float) -> Tensor:
    """The dual form: how much of each image's features goes into the weights."""
    system = likeness[learns][:, learns]
    system.diagonal().add_(penalty)
    share = torch.zeros_like(targets)
    share[learns] = torch.cholesky_solve(targets[learns], torch.linalg.cholesky(system))
    return share


def _choose_penalty(likeness: Tensor, targets: Tensor, folds: Sequence[Fold]) -> float:
    """By how well the held-out scores go with the targets. Their size does not count, as it is fitted afterwards."""
    scored = [fold for fold in folds if fold.scores.any()]

    def agreement(penalty: float) -> float:
        scores = torch.cat([likeness[fold.scores] @ _solve(likeness, targets, fold.learns, penalty) for fold in scored])
        truth = torch.cat([targets[fold.scores] for fold in scored])
        scores, truth = scores - targets.mean(dim=0), truth - targets.mean(dim=0)
        return torch.cosine_similarity(scores.flatten(), truth.flatten(), dim=0).item()

    best, best_agreement = _PENALTIES[0], -2.0
    for penalty in _PENALTIES if scored else ():
        if (found := agreement(penalty)) < best_agreement:
            break
        best, best_agreement = penalty, found
    return best


def _fit_scaling(scores: Tensor, targets: Tensor, tasks: Tasks, loss: Loss) -> tuple[Tensor, Tensor]:
    """A scale and a shift for each output. With few images they stay near those that the target's outputs share."""
    is_class = torch.cat([scores.new_full((task.outputs,), task.has_classes) for task in tasks.values()])
    target_of = torch.cat([torch.full((task.outputs,), at) for at, task in enumerate(tasks.values())])
    shared = scores.new_zeros(2, len(tasks), requires_grad=True)
    own = scores.new_zeros(2, tasks.outputs, requires_grad=True)

    def scaling() -> tuple[Tensor, Tensor]:
        stretch, shift = shared[:, target_of] + own * own.new_tensor([[0.1], [0.5]])
        scale = (1 + 5 * is_class) * stretch.clamp(max=4).exp()  # positive, or luck could be read backwards
        return scale, shift - scale * is_class / 2  # the scores of a class lie between about 0 and 1

    def objective() -> Tensor:
        scale, shift = scaling()
        doubt = (own.square().sum() + 0.1 * shared.square().sum()) / len(scores)
        return loss(scale * scores + shift, targets) + doubt / (tasks.outputs if tasks.spec.task == "multilabel" else 1)

    if len(scores):
        minimise(objective, [shared, own], steps=25)
    scale, shift = scaling()
    return scale.detach(), shift.detach()
