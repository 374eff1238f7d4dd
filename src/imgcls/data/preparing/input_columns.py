"""What the training rows say of `data.input_columns`: their scales and categories, and whether one is the label."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from ...errors import UserError, some
from ...spec import InputColumn
from ...tasks.input_columns import Cells, as_number, encode_columns
from ...tasks.targets import Tasks
from ..samples import Finding, Sample

MAX_CATEGORIES = 1000
_GIVES_AWAY = 0.98  # a balanced accuracy, or the share of a number's variance
_FEWEST_ROWS, _MOST_ROWS = 20, 20_000  # to judge that by


def cells_of(samples: Sequence[Sample], names: Sequence[str]) -> dict[str, list[str]]:
    """The images of `data.extra` have none."""
    return {name: [each.inputs[at] if each.inputs else "" for each in samples] for at, name in enumerate(names)}


def measure_columns(training: Cells) -> tuple[InputColumn, ...]:
    return tuple(_measure(name, cells) for name, cells in training.items())


def _measure(name: str, cells: Sequence[str]) -> InputColumn:
    counts = Counter(filter(None, cells))
    numbers = [number for cell in cells if (number := as_number(cell)) is not None and not math.isnan(number)]
    words = sorted(cell for cell in counts if as_number(cell) is None)
    has_codes = any(cell[0] == "0" and cell[1:2].isdigit() for cell in counts)  # such as 007
    if numbers and not words and not has_codes:
        return InputColumn(name, (), float(np.mean(numbers)), float(np.std(numbers)) or 1.0)
    with_units = sum(count for cell, count in counts.items() if cell.lstrip("+-$€£")[:1].isdigit())
    if not has_codes and len(counts) > 20 and 2 * with_units > counts.total():
        raise UserError(
            f"data.input_columns: {name} seems to hold numbers, but has {some(map(repr, words), 3)}. Write plain numbers "
            "such as 1234.5, and leave unknown ones empty. If they are categories, start each with a letter."
        )
    if not 0 < len(counts) <= MAX_CATEGORIES:
        raise UserError(
            f"data.input_columns: {name} has {len(counts):,} different values in the training rows, and a column of "
            f"categories may have 1 to {MAX_CATEGORIES:,}. Remove it."
        )
    return InputColumn(name, tuple(sorted(counts)))


def give_away_findings(tasks: Tasks, targets: Tensor, cells: Cells) -> Iterator[Finding]:
    """A column from which a small tree tells the label of rows that it has not seen. Give it the training rows."""
    for column in tasks.spec.inputs:
        values = encode_columns([column], cells).numpy()
        for name, (truth, known) in tasks.split_targets(targets).items():
            part, rows = tasks[name], np.flatnonzero(known)[:: len(known) // _MOST_ROWS + 1]
            answers = truth.numpy()[rows].reshape(len(rows), -1).T
            skill = max(_skill(values[rows], each, part.has_classes) for each in answers[:100])
            if skill >= _GIVES_AWAY:
                measure = "a balanced accuracy" if part.has_classes else "an R²"
                detail = (
                    f"data.input_columns: {column.name} gives {name or 'the label'} away by itself. With no image, it has {measure} "
                    f"of {skill:.3f} on held-out training rows, so the model would learn to copy it. Remove the column."
                )
                yield Finding("column_is_label", detail, severity="fatal")


def _skill(values: np.ndarray, truth: np.ndarray, has_classes: bool) -> float:
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    if len(truth) < _FEWEST_ROWS or len(np.unique(truth)) < 2:
        return 0.0
    tree = DecisionTreeClassifier() if has_classes else DecisionTreeRegressor()
    guessed = cross_val_predict(tree, values, truth, cv=KFold(5, shuffle=True, random_state=0))
    if not has_classes:
        return float(1 - np.square(guessed - truth).mean() / truth.var())
    common = [name for name, count in Counter(truth.tolist()).items() if count >= 5]  # no tree can learn the others
    return float(np.mean([(guessed[truth == name] == name).mean() for name in common])) if len(common) > 1 else 0.0
