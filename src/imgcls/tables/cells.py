"""The one reader of cells: what is a gap, a number, a truth value, a date or a name.

It serves labels, targets, input columns, kept columns and groups, in training and afterwards.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np

from .writer import NUMBER

GAPS = frozenset({"", "na", "n/a", "nan", "null", "<na>", "#n/a", "#value!", "#ref!", "#name?", "#div/0!"})
_GAPS_AMONG_NUMBERS = GAPS | {
    "nat",
    "none",
    "unknown",
    "missing",
    "n.a.",
    "?",
    "-",
    "--",
    "–",
    "—",
    ".",
}  # or else names
TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
# By its decimal mark: a number whose thousands may be grouped by the other mark, a space or an apostrophe.
_WRITTEN = {
    point: re.compile(rf"[+-]?([1-9]\d{{0,2}}([{other} '’]\d{{3}})+|\d+)(\{point}\d+)?([eE][+-]?\d+)?", re.ASCII)
    for point, other in (".,", ",.")
}
_ISO_DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d([ T]\d.*)?")
_OTHER_DATE = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4})( .*)?"
)
_NINES = re.compile(r"-9{2,}(\.(0+|9+))?|9{3,}(\.(0+|9+))?")
_FAR = 6  # standard deviations


def is_gap(cell: str) -> bool:
    return cell.lower() in GAPS


def is_missing(cell: str) -> bool:
    """Where a number, a date or an id is expected, more words than the gaps say that there is none."""
    return cell.lower() in _GAPS_AMONG_NUMBERS


def same_value(cell: str) -> Decimal | str:
    """What stays of a cell when a program saves it again: 007 may become 7, True 1, and é two characters."""
    cell = TRUTHS.get(cell.lower(), cell)
    if NUMBER.fullmatch(cell) and len(cell.lower().partition("e")[2]) < 5:
        return Decimal(cell)
    return unicodedata.normalize("NFC", cell)


def same_name(cell: str) -> Decimal | str:
    """What stays of it when a person types it again, in another case, with other spaces or with a full stop."""
    return same_value(" ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".\0"))


def decimal_mark(cells: Iterable[str]) -> str:
    """The one that the column shows, by a cell such as 3,5 or 1,250.5. Empty if it shows neither, or both."""
    shown = {mark for cell in set(cells) if len(readings := _readings(cell)) == 1 for mark in readings}
    return shown.pop() if len(shown) == 1 else ""


def as_numbers(cells: list[str], known_mark: str = "") -> list[str | None]:
    """Each as a plain number such as 1250.5, or empty for a gap. None where it is no number, or could be two.

    `known_mark` is the decimal mark of a model's training data, if that had commas, for cells that show none.
    """
    distinct = set(cells)
    mark = decimal_mark(distinct)
    if not mark:
        dotted = {cell for cell in distinct if "." in cell and looks_like_number(cell)}
        whole = {cell for cell in distinct if cell.lstrip("+-").isdigit()}
        # A program that writes 1.250 for a fraction would write 980.000 too.
        may_be_thousands = known_mark == "," or (whole and any(cell.endswith("0") for cell in dotted))
        if not dotted:
            mark = known_mark
        elif not (may_be_thousands or any("," in cell for cell in distinct)):
            mark = "."

    def number(cell: str) -> str | None:
        readings = _readings(cell)
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        return "" if is_missing(cell) else readings.get(mark)

    numbers = {cell: number(cell) for cell in distinct}
    return [numbers[cell] for cell in cells]


def looks_like_number(cell: str) -> bool:
    return bool(_readings(cell))


def why_no_number(cell: str) -> str:
    """For a cell that `as_numbers` could not read."""
    if readings := _readings(cell):
        return f"{cell!r} could be {' or '.join(readings.values())}. Write it with no mark between the thousands, and a decimal point"
    return f"{cell!r} is not a plain number such as 1234.5"


def _readings(cell: str) -> dict[str, str]:
    """The plain number that it is, by each decimal mark that fits."""
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    readings = {
        mark: re.sub(rf"[^\d{mark}eE+-]", "", text).replace(",", ".") for mark in ".," if _WRITTEN[mark].fullmatch(text)
    }
    return readings or ({".": text} if NUMBER.fullmatch(text) else {})


def as_days(cell: str) -> float | None:
    """Since 1970, for a date that starts with its year. Any other order of day and month would be a guess."""
    with suppress(ValueError):
        if _ISO_DATE.fullmatch(cell):
            moment = datetime.fromisoformat(cell.replace("/", "-"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400
    return None


def looks_like_date(cell: str) -> bool:
    return bool(_ISO_DATE.fullmatch(cell) or _OTHER_DATE.fullmatch(cell)) and not looks_like_number(cell)


def is_placeholder(number: str, mean: float, std: float) -> bool:
    """Whether it is all nines, as -999 is, and lies far from the column's other numbers."""
    return bool(_NINES.fullmatch(number)) and abs(float(number) - mean) > _FAR * std


def placeholders(numbers: Iterable[str]) -> list[str]:
    """Those among a column's plain numbers."""
    filled = [number for number in numbers if NUMBER.fullmatch(number)]
    others = np.array([float(number) for number in filled if not _NINES.fullmatch(number)])
    if len(others) < 2:
        return []
    outside = {
        each for each in set(filter(_NINES.fullmatch, filled)) if not others.min() <= float(each) <= others.max()
    }
    return sorted(each for each in outside if is_placeholder(each, others.mean(), others.std()))
