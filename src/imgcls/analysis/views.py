"""What a report says about one split's predictions."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import torch

from ..evaluation.intervals import interval
from ..evaluation.metrics import constant_guess, score
from ..evaluation.scored import Scored
from .gallery import Gallery

_MOST_CLASSES_IN_MATRIX = 25
_MOST_CLICKABLE_CLASSES = 200


def headline(scored: Scored, metric: str, groups: np.ndarray | None = None) -> dict[str, Any]:
    """The score, its interval, and the score of giving every image the commonest answer."""
    task, targets = scored.task, scored.targets
    value, baseline = (
        score(task.spec, predictions, targets, [metric])[metric]
        for predictions in (scored.predictions, constant_guess(task, targets))
    )
    guessed = "the commonest answer" if task.several_labels else "the commonest class" if task.classes else "the median"
    bounds = interval(metric, scored, groups) if value == value else (value, value)
    counts = {"count": len(targets), "groups": None if groups is None else int(groups.max()) + 1}
    return {"value": value, "bounds": bounds, "baseline": baseline, "guess": guessed, **counts}


def confusion(scored: Scored, gallery: Gallery) -> dict[str, Any]:
    """With many classes, the matrix keeps to those of the commonest confusions."""
    classes, pairs = scored.task.classes, defaultdict(list)
    truths, labels = scored.targets.tolist(), scored.task.decide(scored.predictions).tolist()
    for row in scored.task.confidence(scored.predictions).argsort(descending=True, stable=True).tolist():
        pairs[truths[row], labels[row]].append(row)
    confused = [pair for pair, _ in Counter({p: len(rows) for p, rows in pairs.items() if p[0] != p[1]}).most_common()]
    in_order = dict.fromkeys([*(at for pair in confused for at in pair), *range(len(classes))])
    shown = sorted(list(in_order)[:_MOST_CLASSES_IN_MATRIX])
    totals = Counter(truths)

    def cell(truth: int, label: int) -> dict[str, Any] | None:
        if not (rows := pairs.get((truth, label))):
            return None
        title = f"Truth {classes[truth]}, predicted {classes[label]}"
        return gallery.cell(title, rows) | {"share": len(rows) / totals[truth], "right": truth == label}

    return {
        "classes": [classes[at] for at in shown],
        "cells": [[cell(truth, label) for label in shown] for truth in shown],
        "counts": np.array([[len(pairs.get((truth, label), ())) for label in shown] for truth in shown]),
    }


def outcomes(scored: Scored, gallery: Gallery) -> list[dict[str, Any]]:
    """In multi-label, each class's images: found, missed and wrongly given."""
    given, present, table = scored.task.decide(scored.predictions).bool(), scored.targets, []
    for at, name in enumerate(scored.task.classes[:_MOST_CLICKABLE_CLASSES]):
        surest = (scored.predictions[:, at] - 0.5).abs().argsort(descending=True, stable=True)
        yes, true, false = given[surest, at], present[surest, at] == 1, present[surest, at] == 0
        kinds = {"found": yes & true, "missed": ~yes & true, "wrongly given": yes & false}
        cells = [gallery.cell(f"{name}: {kind}", surest[chosen].tolist()) for kind, chosen in kinds.items()]
        table.append({"name": name, "cells": cells})
    return table


def calibration(scored: Scored) -> dict[str, Any]:
    """Confidence against accuracy in ten bins of equal size; and accuracy against the share answered."""
    task = scored.task
    confidence, order = task.confidence(scored.predictions).sort(descending=True, stable=True)
    right = (~task.is_wrong(scored.predictions, scored.targets))[order].double()
    answered = torch.arange(1, len(right) + 1)
    accuracy = right.cumsum(dim=0) / answered
    levels = [
        {"least": least, "answered": count / len(right), "accuracy": accuracy[count - 1].item()}
        for least in (0.0, 0.7, 0.9, 0.99)
        if (count := int((confidence >= least).sum()))
    ]
    claimed, happened = confidence, right
    if task.several_labels:  # each yes-or-no answer is a claim of its own
        known = scored.targets >= 0
        claimed, order = scored.predictions[known].sort()
        happened = scored.targets[known][order].double()
    bins = np.array(
        [[part.mean() for part in column.tensor_split(min(10, len(column)))] for column in (claimed, happened)]
    )
    step = len(right) // 300 + 1
    return {
        "bins": bins,
        "error": float(abs(bins[0] - bins[1]).mean()),
        "coverage": ((answered / len(right))[::step].numpy(), accuracy[::step].numpy()),
        "levels": levels,
    }
