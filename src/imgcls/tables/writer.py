"""The one table writer, which keeps the user's text from running as a formula in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..system.files import write_atomically

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_FORMULA = re.compile(r"'*[=+\-@]")  # with any apostrophes before it, so that escaping can be undone


def escape(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return "'" + cell if _FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and escape(cell[1:]) == cell else cell


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], exact: bool = False) -> int:
    """Write rows as they come, and return how many cells had to be escaped. `exact` escapes none."""
    escaped = 0
    with write_atomically(path) as file:
        plain, quoting = (csv.writer(file, lineterminator="\n", quoting=q) for q in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
        for part in ([header], rows):
            for row in part:
                safe = row if exact else [escape(cell) if isinstance(cell, str) else cell for cell in row]
                escaped += sum(new is not old for new, old in zip(safe, row, strict=True))
                # The csv module may leave a carriage return unquoted, and it would end the row.
                (quoting if any("\r" in cell for cell in row if isinstance(cell, str)) else plain).writerow(safe)
    return escaped


def read_written_table(path: Path) -> list[dict[str, str]]:
    """The rows of a file from `write_table`, exactly as they were given to it."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        return [{unescape(name): unescape(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
