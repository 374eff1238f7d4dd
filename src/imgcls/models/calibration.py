"""Fits a classifier's temperature, and its thresholds in multi-label, to the validation set."""

import math

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from ..evaluation.multilabel import blocks_of_labels
from ..tasks.kinds import Task
from .classifier import Classifier


def calibrate(classifier: Classifier, logits: Tensor, targets: Tensor) -> None:
    tasks, own_logits = classifier.tasks, classifier.tasks.split_logits(logits)
    temperatures = dict.fromkeys(tasks, 1.0)
    for name, (truth, known) in tasks.split_targets(targets).items():
        if tasks[name].classes and known.any():
            temperatures[name] = fit_temperature(tasks[name], own_logits[name][known], truth[known])
    classifier.temperatures = list(temperatures.values())
    if tasks.spec.task == "multilabel":
        classifier.thresholds = []
        for block, truth in blocks_of_labels(logits, targets):
            classifier.thresholds += best_thresholds(classifier.activate(block), truth)


def fit_temperature(task: Task, logits: Tensor, targets: Tensor) -> float:
    stride = logits.numel() // 2_000_000 + 1  # one number needs no more than this
    logits, dense = logits[::stride], task.loss_targets(targets[::stride])
    # Platt's smoothing: a small set with no mistake is no proof of certainty.
    doubt = 2 / (len(logits) + 2)
    dense = dense * (1 - doubt) + doubt / (2 if task.several_labels else len(task.classes))

    def loss(log_temperature: float) -> float:
        return task.log_loss(logits / math.exp(log_temperature), dense).nanmean().item()

    return round(math.exp(minimize_scalar(loss, bounds=(-2.5, 2.5), options={"xatol": 2e-3}).x), 3)


def best_thresholds(probabilities: Tensor, targets: Tensor) -> list[float]:
    """For each class, the cut between two validation images that gives the highest F1."""
    probabilities, targets = probabilities.masked_fill(targets < 0, 0), targets == 1  # uncertain: below any cut
    ranked, order = probabilities.sort(dim=0, descending=True)
    below = torch.cat([ranked[1:], torch.zeros_like(ranked[:1])])
    hits, positives = targets.gather(0, order).cumsum(dim=0), targets.sum(dim=0)
    f1 = 2 * hits / (torch.arange(1, len(ranked) + 1)[:, None] + positives)
    cuts = ((ranked + below) / 2).gather(0, f1.where(ranked > below, 0).argmax(dim=0, keepdim=True))[0]
    return [round(cut, 6) for cut in cuts.where(positives > 0, 0.5).tolist()]
