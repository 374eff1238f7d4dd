"""What a table's label columns mean: the task, and each row's labels."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection

from ...errors import UserError, some
from ...tables.reader import Table
from ...tables.writer import NUMBER
from ..detection.columns import FLAGS, MINUS_ONE
from ..samples import Finding, Listing, Sample
from .class_columns import read_class_columns
from .label_lists import holds_lists, read_lists
from .repeats import join_rows_of_one_image

_MAY_BE_A_LIST = re.compile(r"\w*[\[({]")
_FLAGS_IN_A_CELL = re.compile(r"[01]([ ,;|]+[01]){2,}")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_NUMBER_WITH_MARKS = re.compile(r"[^\w\s]{0,2} ?\d[\d\s.,']*[^\d]{0,6}")  # such as $3.50, 12 kg and 1 200,5
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_labels(
    listing: Listing,
    table: Table,
    positions: list[int],
    task: str,
    uncertain: str | None = None,
    known_classes: Collection[str] = (),
    votes: bool = False,
) -> None:
    """Fill in the task, and the labels of the listing's samples, which are the table's rows."""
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

    if task in ("auto", "regression"):
        cells = _without_thousands_marks(cells)
    if task == "ordinal":  # 1, 1.0 and 1,0 are one grade
        cells = _with_one_spelling(cells, known_classes)
    listing.task = _infer_task(cells, column) if task == "auto" else task
    if not listing.has_classes:
        read_numbers(listing.samples, cells)
        return
    for sample, cell in zip(listing.samples, cells, strict=True):
        sample.labels = (cell,) if cell else ()
    if listing.several_labels:
        _read_several(listing, cells, set(known_classes), column)
    elif task == "auto":
        listing.findings += _other_readings(set(cells) - {""}, title)


def _with_one_accent(cells: list[str], known_classes: Collection[str]) -> list[str]:
    """macOS may store é as two characters. Names that differ only in that are one class."""
    spellings = {unicodedata.normalize("NFC", name): name for name in [*sorted(set(cells)), *known_classes]}
    return [spellings[unicodedata.normalize("NFC", cell)] for cell in cells]


def _with_one_spelling(cells: list[str], known_classes: Collection[str]) -> list[str]:
    def value(cell: str) -> float | str:
        return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) or _DECIMAL_COMMA.fullmatch(cell) else cell

    spellings = {value(name): name for name in [*sorted(sorted(set(cells)), key=len, reverse=True), *known_classes]}
    return [spellings[value(cell)] for cell in cells]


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
    images = [sample.path or sample.id for sample in listing.samples]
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


def _without_thousands_marks(cells: list[str]) -> list[str]:
    """One cell such as 1,000.5 or 1.000,5 shows which mark groups the thousands in the whole column."""
    for mark, point in (",.", ".,"):
        groups = rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+"
        if any(re.fullmatch(rf"{groups}\{point}\d+", cell) for cell in set(cells)):
            is_grouped = re.compile(rf"({groups}|[+-]?\d+)(\{point}\d+)?").fullmatch
            return [cell.replace(mark, "").replace(point, ".") if is_grouped(cell) else cell for cell in cells]
    return cells


def _infer_task(cells: list[str], column: str) -> str:
    filled = [cell for cell in cells if cell]
    numbers = [cell.replace(",", ".") for cell in filled if NUMBER.fullmatch(cell) or _DECIMAL_COMMA.fullmatch(cell)]
    measured = {cell for cell in filled if _NUMBER_WITH_MARKS.fullmatch(cell)}
    if 2 * len(measured) > len(filled) and len(numbers) < 0.9 * len(filled):  # most differ, so they are no classes
        raise UserError(
            f"{column} holds {some(sorted(measured), 3)}. For regression, write plain numbers, with no unit and no "
            "spaces. If they are classes, set data.task=multiclass."
        )
    # A few words such as "n/a" do not make a column of measurements into classes.
    if 2 * len(numbers) <= len(filled) or not any("." in number for number in numbers):
        return "multiclass"
    with_commas = [cell for cell in filled if "," in cell]
    if with_commas or all(float(number).is_integer() for number in numbers):
        raise UserError(
            f"{column} holds {some(sorted(set(with_commas or filled)), 4)}, which may be numbers or classes. "
            "Set data.task=regression, data.task=multiclass or data.task=multilabel."
            + (" If -1 means uncertain, set data.uncertain=ignore, 0 or 1." if MINUS_ONE.intersection(filled) else "")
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
    if joined := _joined_names(names):
        detail = f"{joined[0]!r} is read as one class. If it is several labels, set data.task=multilabel."
        return [Finding("task", detail)]
    if len(names) > 20 and all(map(NUMBER.fullmatch, names)):
        detail = f"{title!r} is read as {len(names):,} classes. If it is a quantity, set data.task=regression."
        return [Finding("task", detail)]
    if "-1" in names and len(names) > 2 and not any(name.startswith("-") for name in names - {"-1"}):
        detail = "-1 is read as a class. If it marks images that have no label, set data.drop_classes=[-1]."
        if names == {"-1", "0", "1"}:
            detail += " If it means uncertain, set data.uncertain=ignore, 0 or 1."
        return [Finding("task", detail)]
    return []
