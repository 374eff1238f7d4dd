"""What a table's label columns mean: the task, and each row's labels."""

import math
import re
from collections import defaultdict

from ..errors import UserError, some
from .columns import FLAGS
from .samples import Finding, Listing, Sample
from .table_reader import Table
from .table_writer import NUMBER

_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_labels(listing: Listing, table: Table, positions: list[int], task: str) -> None:
    """Fill in the task, and the labels of the listing's samples, which are the table's rows."""
    if len(positions) > 1:
        _read_flags(listing, table, positions, task)
        return
    cells, title = table.column(positions[0]), table.header[positions[0]]
    listing.task = _infer_task(cells, f"{table.path}: the column {title!r}") if task == "auto" else task
    if listing.task == "regression":
        read_numbers(listing.samples, cells)
    elif listing.task == "multilabel":
        separator = next((mark for mark in "|;," if any(mark in cell for cell in cells)), None)
        for sample, cell in zip(listing.samples, cells, strict=True):
            sample.labels = tuple(sorted({name.strip() for name in cell.split(separator)} - {""}))
    else:
        for sample, cell in zip(listing.samples, cells, strict=True):
            sample.labels = (cell,) if cell else ()
        if task == "auto":
            listing.findings += _other_readings(set(cells) - {""}, title)
    if listing.task != "regression":
        listing.findings += _spellings({name for sample in listing.samples for name in sample.labels})


def _read_flags(listing: Listing, table: Table, positions: list[int], task: str) -> None:
    listing.classes = tuple(table.header[at] for at in positions)
    if task == "regression" or len(set(listing.classes) - {""}) < len(positions):
        raise UserError(
            f"{table.path}: cannot use the label columns {some(listing.classes)}. Regression takes one column, "
            "and 0/1 columns each need a name of their own. Set data.label_column."
        )
    counts = set()
    for sample, row in zip(listing.samples, table.rows, strict=True):
        flags = {table.header[at]: FLAGS.get(row[at].lower()) for at in positions}
        sample.labels = tuple(name for name, flag in flags.items() if flag)
        if wrong := [name for name, flag in flags.items() if flag is None]:
            sample.mark("bad_label", f"{some(wrong)} must be 0 or 1, as data.label_column names several columns")
        elif any(row[at] for at in positions):
            counts.add(len(sample.labels))
    listing.task = task if task != "auto" else "multiclass" if counts == {1} else "multilabel"
    for sample in listing.samples:
        if listing.task != "multilabel" and len(sample.labels) > 1:
            sample.mark("bad_label", f"{some(sample.labels)} are all set; keep one, or use data.task=multilabel")


def _infer_task(cells: list[str], column: str) -> str:
    filled = [cell for cell in cells if cell]
    numbers = [cell.replace(",", ".") for cell in filled if NUMBER.fullmatch(cell) or _DECIMAL_COMMA.fullmatch(cell)]
    # A few words such as "n/a" do not make a column of measurements into classes.
    if 2 * len(numbers) <= len(filled) or not any("." in number for number in numbers):
        return "multiclass"
    with_commas = [cell for cell in filled if "," in cell]
    if with_commas or all(float(number).is_integer() for number in numbers):
        raise UserError(
            f"{column} holds {some(sorted(set(with_commas or filled)), 4)}, which may be numbers or classes. "
            "Set data.task=regression, data.task=multiclass or data.task=multilabel."
        )
    return "regression"


def read_numbers(samples: list[Sample], cells: list[str]) -> None:
    with_commas = [cell for cell in cells if _DECIMAL_COMMA.fullmatch(cell)]
    commas_are_points = not any("." in cell for cell in cells) and not all(
        map(_THOUSANDS_OR_DECIMAL.fullmatch, with_commas)
    )
    for sample, cell in zip(samples, cells, strict=True):
        number = cell.replace(",", ".") if commas_are_points else cell
        if NUMBER.fullmatch(number) and math.isfinite(float(number)):
            sample.labels = (number,)
        elif cell:
            sample.mark("bad_label", f"{cell!r} is not a plain number such as 1234.5, which regression needs")


def _other_readings(names: set[str], title: str) -> list[Finding]:
    """Warnings where the column is read as classes but may well mean something else."""
    parts = {name: set(re.split(r"[\s|;,]+", name)) for name in names}
    if joined := sorted(name for name, words in parts.items() if len(words) > 1 and words <= names):
        detail = f"{joined[0]!r} is read as one class. If it is several labels, set data.task=multilabel."
        return [Finding("task", detail)]
    if len(names) > 20 and all(map(NUMBER.fullmatch, names)):
        detail = f"{title!r} is read as {len(names):,} classes. If it is a quantity, set data.task=regression."
        return [Finding("task", detail)]
    return []


def _spellings(names: set[str]) -> list[Finding]:
    by_meaning: dict[str | float, list[str]] = defaultdict(list)
    for name in sorted(names):
        by_meaning[float(name) if NUMBER.fullmatch(name) else name.casefold()].append(name)
    return [
        Finding("class_spelling", f"{' and '.join(map(repr, alike))} are separate classes. Is one misspelt?")
        for alike in by_meaning.values()
        if len(alike) > 1
    ]
