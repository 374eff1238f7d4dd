"""What a table's label columns mean: the task, and each row's labels."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection

from ...errors import UserError, some
from ...tables.cells import as_numbers, is_missing, looks_like_date, looks_like_number, why_no_number
from ...tables.reader import Table
from ..detection.columns import FLAGS, MINUS_ONE
from ..samples import Finding, Listing, Sample
from .class_columns import read_class_columns
from .label_lists import holds_lists, read_lists
from .repeats import join_rows_of_one_image

_MAY_BE_A_LIST = re.compile(r"\w*[\[({]")
_FLAGS_IN_A_CELL = re.compile(r"[01]([ ,;|]+[01]){2,}")
_NO_LIST = re.compile(r",.*\.|\..*,|,0\d$")  # 3,5 may be two labels, but 1,000.5 and 3,05 are not
_NUMBER_WITH_MARKS = re.compile(r"[^\w\s]{0,2} ?\d[\d\s.,']*[^\d]{0,6}")  # such as $3.50, 12 kg and 1 200,5


def read_labels(
    listing: Listing,
    table: Table,
    positions: list[int],
    task: str,
    uncertain: str | None = None,
    known_classes: Collection[str] = (),
    votes: bool = False,
    target: str = "",
) -> None:
    """Fill in the task, and the labels of the listing's samples, which are the table's rows. `target` is for advice."""
    if len(positions) > 1:
        read_class_columns(listing, table, positions, task, uncertain, votes)
        return
    cells, title = _with_one_accent(table.column(positions[0]), known_classes), table.header[positions[0]]
    column = f"{table.path}: the column {title!r}"
    if uncertain is not None and all(cell.lower() in FLAGS or cell in MINUS_ONE for cell in set(cells)):
        cells = _without_minus_one(listing.samples, cells, title, uncertain)
    if any(map(_MAY_BE_A_LIST.match, set(cells) - set(known_classes))) and holds_lists(set(cells) - {""}):
        cells = read_lists(listing, cells, column, task)
        if listing.several_labels:
            return

    if task == "ordinal":  # 1, 1.0 and 1,0 are one grade
        cells = _with_one_spelling(cells, known_classes)
    listing.task = _infer_task(cells, column, target) if task == "auto" else task
    if not listing.has_classes:
        read_numbers(listing.samples, cells)
        return
    for sample, cell in zip(listing.samples, cells, strict=True):
        sample.labels = (cell,) if cell else ()
    if listing.several_labels:
        _read_several(listing, cells, set(known_classes), column)
    elif task == "auto":
        listing.findings += _other_readings(set(cells) - {""}, title, target)


def _with_one_accent(cells: list[str], known_classes: Collection[str]) -> list[str]:
    """macOS may store é as two characters. Names that differ only in that are one class."""
    spellings = {unicodedata.normalize("NFC", name): name for name in [*sorted(set(cells)), *known_classes]}
    return [spellings[unicodedata.normalize("NFC", cell)] for cell in cells]


def _with_one_spelling(cells: list[str], known_classes: Collection[str]) -> list[str]:
    names = [*sorted(sorted(set(cells)), key=len, reverse=True), *known_classes]
    values = {name: float(number) if number else name for name, number in zip(names, as_numbers(names), strict=True)}
    spellings = {values[name]: name for name in names}
    return [spellings[values[cell]] for cell in cells]


def _without_minus_one(samples: list[Sample], cells: list[str], title: str, uncertain: str) -> list[str]:
    """One 0/1 column under `data.uncertain`, which gives the classes 0 and 1."""
    if uncertain == "ignore":
        for sample, cell in zip(samples, cells, strict=True):
            sample.uncertain = (title,) if cell in MINUS_ONE else ()
    return ["1" if FLAGS.get(cell.lower(), uncertain == "1") else "0" for cell in cells]


def _read_several(listing: Listing, cells: list[str], known_classes: set[str], column: str) -> None:
    """A cell holds several labels, unless the table has a row for each label."""
    names = set(cells) - {""}
    separator = next((mark for mark in "|;," if any(mark in name for name in names - known_classes)), None)
    images = [sample.source or sample.id for sample in listing.samples]
    has_repeats = len(set(zip(images, cells, strict=True))) > len(set(images))
    if has_repeats and separator in (None, ",") and not _joined_names(names):
        listing.has_a_row_a_label = True
        join_rows_of_one_image(listing.samples)
        return
    if names and all(map(_FLAGS_IN_A_CELL.fullmatch, names)):
        raise UserError(f"{column} holds {min(names)}, a number for each class. Give each class a column of its own.")
    for sample, cell in zip(listing.samples, cells, strict=True):
        if cell not in known_classes:
            sample.labels = tuple(sorted({name.strip() for name in cell.split(separator)} - {""}))


def _joined_names(names: set[str]) -> list[str]:
    """The cells such as `rust scab`, whose words are cells too; and such as `rust|scab`, with a part that recurs."""
    words = {name: set(re.split(r"[\s|;,]+", name)) for name in names}
    parts = {name: set(re.split(r"\s*[|;,]\s*", name)) for name in names}
    uses = Counter(part for own in parts.values() for part in own)
    joined = {name for name in names if len(words[name]) > 1 and words[name] <= names}
    joined |= {name for name in names if len(parts[name]) > 1 and any(uses[part] > 1 for part in parts[name])}
    return sorted(joined)


def _infer_task(cells: list[str], column: str, target: str) -> str:
    filled = [cell for cell in cells if not is_missing(cell)]
    numbers = [cell for cell in filled if looks_like_number(cell)]
    measured = {cell for cell in filled if _NUMBER_WITH_MARKS.fullmatch(cell) or looks_like_date(cell)}
    if 2 * len(measured) > len(filled) and len(numbers) < 0.9 * len(filled):  # most differ, so they are no classes
        raise UserError(
            f"{column} holds {some(sorted(measured), 3)}. For regression, write plain numbers, with no unit. If they "
            f"are classes, set {_task_key('multiclass', target)}."
        )
    # A few words do not make a column of measurements into classes.
    if 2 * len(numbers) <= len(filled) or not any("." in cell or "," in cell for cell in numbers):
        return "multiclass"
    may_be_lists = [cell for cell in filled if "," in cell and "." not in cell]
    if any(map(_NO_LIST.search, numbers)):
        may_be_lists = []
    if may_be_lists or all(float(number).is_integer() for number in as_numbers(numbers) if number):
        keys = [_task_key(task, target) for task in ("regression", "multiclass", "multilabel")]
        may_be_uncertain = MINUS_ONE.intersection(filled) and not target
        raise UserError(
            f"{column} holds {some(sorted(set(may_be_lists or filled)), 4)}, which may be numbers or classes. "
            f"Set {keys[0]}, {keys[1]} or {keys[2]}."
            + (" If -1 means uncertain, set data.uncertain=ignore, 0 or 1." if may_be_uncertain else "")
        )
    return "regression"


def _task_key(task: str, target: str) -> str:
    return f"data.targets='{{{target}:{task},…}}'" if target else f"data.task={task}"


def read_numbers(samples: list[Sample], cells: list[str]) -> None:
    for sample, cell, number in zip(samples, cells, as_numbers(cells), strict=True):
        if number and math.isfinite(float(number)):
            sample.labels = (number,)
        elif number != "":
            sample.mark("bad_label", f"regression needs a number, and {why_no_number(cell)}")


def _other_readings(names: set[str], title: str, target: str) -> list[Finding]:
    """Warnings where the column is read as classes but may well mean something else."""
    if joined := _joined_names(names):
        detail = f"{joined[0]!r} is read as one class. If it is several labels, set {_task_key('multilabel', target)}."
        return [Finding("task", detail)]
    if len(names) > 20 and all(looks_like_number(name) or is_missing(name) for name in names):
        quantity = _task_key("regression", target)
        return [Finding("task", f"{title!r} is read as {len(names):,} classes. If it is a quantity, set {quantity}.")]
    return []
