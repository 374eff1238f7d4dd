"""What a report says about one split's predictions."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from ..evaluation.intervals import interval
from ..evaluation.metrics import score, score_of_guessing
from ..evaluation.scored import Scored
from .gallery import Gallery

_MISTAKES_SHOWN = 12
_MOST_CLASSES_IN_MATRIX = 25
_MOST_CLASSES_IN_TABLE = 1000
_MOST_PAIRS, _MOST_PAIRS_OF_A_CLASS = 20, 3


def headline(scored: Scored, metric: str, groups: np.ndarray | None = None) -> dict[str, Any]:
    """The score, its interval, and the score of giving every image the same answer."""
    task, targets = scored.task, scored.targets
    value = score(task.spec, scored.predictions, targets, [metric])[metric]
    baseline = score_of_guessing(task, targets, metric)
    guessed = "the same labels" if task.several_labels else "the commonest class" if task.classes else "the median"
    bounds = interval(metric, scored, groups) if value == value else (value, value)
    counts = {"count": len(targets), "groups": None if groups is None else int(groups.max()) + 1}
    return {"value": value, "bounds": bounds, "baseline": baseline, "guess": guessed, **counts}


def worst_mistakes(scored: Scored) -> list[int]:
    """The most confident ones. For grades and numbers, those that are the furthest off."""
    task, mistakes = scored.task, scored.mistakes()
    if task.spec.task == "ordinal":  # a far miss is seldom confident, as its answer is a mean of several grades
        grades_off = (task.decide(scored.predictions) - scored.targets).abs().tolist()
        mistakes.sort(key=lambda row: -grades_off[row])
    elif task.classes and not task.several_labels:  # the others are in that order already
        confidence = task.confidence(scored.predictions).tolist()
        mistakes.sort(key=lambda row: -confidence[row])
    return mistakes[:_MISTAKES_SHOWN]


def most_unusual(scored: Scored) -> list[int]:
    """For `model=good_only`."""
    return scored.predictions[:, 1].argsort(descending=True, stable=True)[:_MISTAKES_SHOWN].tolist()


def classes_in_table(per_class: dict[str, Any]) -> dict[str, Any]:
    """The scores of the classes that have images, in their own order. Of very many, the worst are kept."""
    present = [name for name, scores in per_class.items() if scores["count"]]
    worst = set(sorted(present, key=lambda name: per_class[name]["f1"])[:_MOST_CLASSES_IN_TABLE])
    return {name: per_class[name] for name in present if name in worst}


def confusion(scored: Scored, gallery: Gallery, listed: Collection[str] = ()) -> dict[str, Any]:
    """The matrix, the commonest confusions, and the confusions and images of each `listed` class."""
    classes, rows_of = scored.task.classes, defaultdict(list)
    truths, labels = scored.targets.tolist(), scored.task.decide(scored.predictions).tolist()
    for row in scored.task.confidence(scored.predictions).argsort(descending=True, stable=True).tolist():
        rows_of[truths[row], labels[row]].append(row)
    confused = sorted((pair for pair in rows_of if pair[0] != pair[1]), key=lambda pair: -len(rows_of[pair]))
    totals, taken_for, given_to = Counter(truths), defaultdict(list), defaultdict(list)
    for pair in confused:
        taken_for[pair[0]].append(pair)
        given_to[pair[1]].append(pair)

    def cell(truth: int, label: int) -> dict[str, Any] | None:
        if not (rows := rows_of.get((truth, label))):
            return None
        facts = {"truth": classes[truth], "label": classes[label], "share": len(rows) / totals[truth]}
        return gallery.cell(f"Truth {classes[truth]}, predicted {classes[label]}", rows) | facts

    def together(title: str, pairs: list[tuple[int, int]]) -> dict[str, int]:
        return gallery.cell(title, [row for pair in pairs for row in rows_of[pair]])

    def images_of(at: int) -> dict[str, int]:
        rows = [row for pair in [(at, at), *taken_for[at]] for row in rows_of.get(pair, [])]
        return gallery.cell(f"Images labelled {classes[at]}", rows)

    # Where a page cannot hold a picture for every cell, those that are registered first get one.
    pairs = [cell(*pair) for pair in confused[:_MOST_PAIRS]]
    of_class: dict[str, Any] = {name: {"images": images_of(scored.task.index[name])} for name in listed}
    for name, own in of_class.items():
        for key, confusions, title in (("taken_for", taken_for, "Truth"), ("given_to", given_to, "Predicted")):
            own_pairs = confusions[scored.task.index[name]]
            first, rest = own_pairs[:_MOST_PAIRS_OF_A_CLASS], own_pairs[_MOST_PAIRS_OF_A_CLASS:]
            own[key] = [cell(*pair) for pair in first]
            own[f"more_{key}"] = rest and together(f"{title} {name}, its other mistakes", rest) | {"classes": len(rest)}
    # With many classes, the matrix keeps to those of the commonest confusions.
    in_order = dict.fromkeys([*(at for pair in confused for at in pair), *range(len(classes))])
    shown = sorted(list(in_order)[:_MOST_CLASSES_IN_MATRIX])
    return {
        "pairs": pairs,
        "outside": together("Mistakes outside the matrix", [pair for pair in confused if not set(shown) >= set(pair)]),
        "of_class": of_class,
        "classes": [classes[at] for at in shown],
        "cells": [[cell(truth, label) for label in shown] for truth in shown],
        "counts": np.array([[len(rows_of.get((truth, label), ())) for label in shown] for truth in shown]),
    }


def outcomes(scored: Scored, gallery: Gallery) -> list[dict[str, Any]]:
    """In multi-label, each class's images: found, missed and wrongly given."""
    given, present, table = scored.task.decide(scored.predictions).bool(), scored.targets, []
    for at, name in enumerate(scored.task.classes[:_MOST_CLASSES_IN_TABLE]):
        surest = (scored.predictions[:, at] - 0.5).abs().argsort(descending=True, stable=True)
        yes, true, false = given[surest, at], present[surest, at] == 1, present[surest, at] == 0
        kinds = {"found": yes & true, "missed": ~yes & true, "wrongly given": yes & false}
        cells = [gallery.cell(f"{name}: {kind}", surest[chosen].tolist()) for kind, chosen in kinds.items()]
        table.append({"name": name, "cells": cells})
    return table
