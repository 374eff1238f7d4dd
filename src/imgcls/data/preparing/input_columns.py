"""What the training rows say of `data.input_columns`: their kinds, scales and categories, and whether one is the label."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from ...errors import UserError, some
from ...runs.groups import deal_groups, numbered
from ...spec import InputColumn
from ...system.console import log
from ...tables.cells import (
    as_numbers,
    decimal_mark,
    is_gap,
    is_missing,
    looks_like_date,
    looks_like_number,
    same_name,
)
from ...tasks.input_columns import Cells, encode_columns, read_values
from ...tasks.targets import Tasks
from ..editing.missing import find_placeholders
from ..samples import Finding, Listing, Sample

MAX_CATEGORIES = 1000
_MOST_NUMBERED_CATEGORIES = 20  # such as 1st and 2nd, or 20-29
_CODE = re.compile(r"0\d+")  # such as 007
_WITH_UNIT = re.compile(r"([^\w\s]?) ?[+-]?\d[\d.,]* ?([^\d]{0,6})")  # such as $3.50, 12 kg and 045Y
_GIVES_AWAY = 0.98  # a balanced accuracy, or the share of a number's variance
_FEWEST_ROWS, _MOST_ROWS = 20, 20_000  # to judge that by


def cells_of(samples: Sequence[Sample], names: Sequence[str]) -> dict[str, list[str]]:
    """The images of `data.extra` have none."""
    return {name: [each.inputs[at] if each.inputs else "" for each in samples] for at, name in enumerate(names)}


def measure_columns(training: Cells, listing: Listing) -> tuple[InputColumn, ...]:
    columns = []
    for name, cells in training.items():
        column = InputColumn(name, missing=listing.missing_values or ())
        missing = set(map(same_name, column.missing))
        filled = [cell for cell in cells if not is_gap(cell) and not (missing and same_name(cell) in missing)]
        kind = listing.input_kinds.get(name, "auto")
        kind = _infer_kind(name, filled) if kind == "auto" else kind
        if kind == "category":
            columns.append(replace(column, categories=_categories(name, filled, listing.keeps_spellings)))
        else:
            columns.append(_with_scale(replace(column, is_date=kind == "date"), filled, listing.missing_values is None))
    return tuple(columns)


def _infer_kind(name: str, cells: list[str]) -> str:
    """A column of which most cells are numbers or dates is never taken for categories."""
    counts = Counter(cell for cell in cells if not is_missing(cell))

    def most(test: Callable[[str], object]) -> bool:
        return 2 * sum(count for cell, count in counts.items() if test(cell)) > counts.total()

    if any(map(_CODE.fullmatch, counts)) and all(map(str.isalnum, counts)) and most(str.isdigit):
        return "category"
    if most(looks_like_date):
        return "date"
    if counts and all(map(looks_like_number, counts)):
        return "number"
    units = {match.groups() for cell in counts if (match := _WITH_UNIT.fullmatch(cell))} - {("", "")}
    is_measured = most(_WITH_UNIT.fullmatch) and (len(units) <= 1 or len(counts) > _MOST_NUMBERED_CATEGORIES)
    if is_measured or most(looks_like_number):
        words = sorted(cell for cell in counts if not looks_like_number(cell))
        raise UserError(
            f"data.input_columns: {name} seems to hold numbers, but has {some(map(repr, words), 3)}. Write plain numbers "
            f"such as 1234.5, and leave unknown ones empty. If they are categories, write '{{{name}:category,…}}'."
        )
    return "category"


def _categories(name: str, cells: list[str], as_typed: bool) -> tuple[str, ...]:
    """Of the spellings of one name, the commonest stands for all."""
    spellings = defaultdict(list)
    for cell, _ in Counter(sorted(cells)).most_common():
        spellings[cell if as_typed else same_name(cell)].append(cell)
    if not 0 < len(spellings) <= MAX_CATEGORIES:
        raise UserError(
            f"data.input_columns: {name} has {len(spellings):,} different values in the training rows, and a column of "
            f"categories may have 1 to {MAX_CATEGORIES:,}. Remove it."
        )
    if joined := [" and ".join(map(repr, own)) for own in spellings.values() if len(own) > 1]:
        log.warning(
            f"The column {name}: {some(joined, 4)} are one category each. data.classes_as_typed=true parts them."
        )
    return tuple(sorted(own[0] for own in spellings.values()))


def _with_scale(column: InputColumn, cells: list[str], finds_gaps: bool) -> InputColumn:
    if any("," in cell for cell in cells):
        column = replace(column, decimal_mark=decimal_mark(cells))
    if finds_gaps:
        column = replace(column, missing=find_placeholders(column.name, filter(None, as_numbers(cells))))
    values = [value for value in read_values(replace(column, std=math.inf), cells) if not math.isnan(value)]
    if not values:
        raise UserError(f"data.input_columns: {column.name} is empty in the training rows. Remove it.")
    return replace(column, mean=float(np.mean(values)), std=float(np.std(values)) or 1.0)


def give_away_findings(tasks: Tasks, targets: Tensor, cells: Cells, groups: np.ndarray) -> Iterator[Finding]:
    """A column from which a small tree tells the label of groups that it has not seen. Give it the training rows."""
    for column in tasks.spec.inputs:
        values = encode_columns([column], cells).numpy()
        for name, (truth, known) in tasks.split_targets(targets).items():
            part, rows = tasks[name], np.flatnonzero(known)[:: len(known) // _MOST_ROWS + 1]
            answers = truth.numpy()[rows].reshape(len(rows), -1).T
            skill = max(_skill(values[rows], each, groups[rows], part.has_classes) for each in answers[:100])
            if skill >= _GIVES_AWAY:
                label, measure = name or "the label", "a balanced accuracy" if part.has_classes else "an R²"
                detail = (
                    f"data.input_columns: {column.name} gives {label} away by itself. With no image, it has {measure} "
                    f"of {skill:.3f} on held-out training rows, so the model would learn to copy it. Remove the column."
                )
                yield Finding("column_is_label", detail, severity="fatal")


def _skill(values: np.ndarray, truth: np.ndarray, groups: np.ndarray, has_classes: bool) -> float:
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    if len(truth) < _FEWEST_ROWS or len(np.unique(truth)) < 2 or len(np.unique(groups)) < 2:
        return 0.0
    tree = DecisionTreeClassifier() if has_classes else DecisionTreeRegressor()
    folds = PredefinedSplit(deal_groups(numbered(groups.tolist()), 5))
    guessed = cross_val_predict(tree, values, truth, cv=folds)
    if not has_classes:
        return float(1 - np.square(guessed - truth).mean() / truth.var())
    common = [name for name, count in Counter(truth.tolist()).items() if count >= 5]  # no tree can learn the others
    return float(np.mean([(guessed[truth == name] == name).mean() for name in common])) if len(common) > 1 else 0.0
