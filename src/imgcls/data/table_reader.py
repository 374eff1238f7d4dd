"""The one table reader."""

import csv
import io
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import webencodings

from ..errors import UserError, did_you_mean, some
from .finder import is_image_name
from .samples import check_image_limit
from .table_writer import unescape

MAX_TABLE_BYTES = 500_000_000


@dataclass
class Table:
    """A table's cells, as text."""

    path: Path
    header: list[str]
    rows: list[list[str]]  # as wide as the header
    numbers: list[int]  # each row's number, as a spreadsheet shows it
    titles: list[str]  # the cells above the header
    has_header: bool = True  # without one, the columns are called 1, 2 and so on
    top_rows: dict[int, list[str]] = field(default_factory=dict)  # the header and the rows above it, by number

    def position(self, name: str, key: str) -> int:
        """Where the column is that a config key names, in any letter case or by its number from 1."""
        name = str(name)
        found = [at for at, title in enumerate(self.header) if title == name] or [
            at for at, title in enumerate(self.header) if title.casefold() == name.strip().casefold()
        ]
        if not found and name.isdecimal() and 0 < int(name) <= len(self.header):
            return int(name) - 1
        if len(found) != 1:
            problem = "two columns" if found else "no column"
            hint = "" if found else did_you_mean(name, self.header)
            if not self.has_header:
                hint = f" It has no header, so give a number. Its first row is {some(self.rows[0], 30)}."
            raise UserError(f"{key}: {self.path} has {problem} {name!r}. It has {some(self.header, 30)}.{hint}")
        return found[0]

    def column(self, position: int) -> list[str]:
        return [row[position] for row in self.rows]

    def where(self, row: int) -> str:
        return f"{self.path.name}, row {self.numbers[row]}"

    def without_header(self) -> "Table":
        """The same table, where what was taken for its header is a row like the others."""
        return _headerless(self.path, self.top_rows | dict(zip(self.numbers, self.rows, strict=True)))


def read_table(path: Path, encoding: str = "utf-8", may_be_empty: bool = False) -> Table:
    """Read separated text, a workbook, JSON or Parquet. Every cell is text, trimmed and otherwise as typed."""
    suffix, first_number = path.suffix.lower(), 1
    if suffix in (".xlsx", ".xlsm"):
        from .table_formats import workbook_cells

        cells = workbook_cells(path)
    elif suffix in (".json", ".jsonl", ".ndjson", ".parquet", ".pq"):
        from .table_formats import json_cells, parquet_cells

        cells = json_cells(path, encoding) if "json" in suffix else parquet_cells(path)
        first_number = 0  # their header is no row
    else:
        cells = _text_cells(path, encoding)
    rows = {number: [unescape(cell.strip()) for cell in row] for number, row in enumerate(cells, first_number)}
    return make_table(path, rows, may_be_empty)


def make_table(path: Path, rows: dict[int, list[str]], may_be_empty: bool = False) -> Table:
    """Find the header among the numbered rows of a file."""
    for row in rows.values():
        while row and not row[-1]:
            row.pop()
    rows = {number: row for number, row in rows.items() if row}
    # Lines of one cell above a wider table are its title.
    first = next((number for number, row in rows.items() if len(row) - row.count("") > 1), min(rows, default=0))
    if first - 1 in rows and len(rows[first - 1]) > 1:
        first -= 1  # a header whose first column has no name
    top_rows = {number: row for number, row in rows.items() if number <= first}
    if rows and any(map(is_image_name, rows[first])):
        return _headerless(path, rows)
    numbers = [number for number in rows if number > first]
    if not numbers and not (may_be_empty and rows):
        raise UserError(f"{path} has no rows. It needs a header line, then a line for each image.")
    header = rows[first]
    if wide := [number for number in numbers if len(rows[number]) > len(header)]:
        raise UserError(
            f"{path}: row {some(wide)} has more cells than the header in row {first} ({some(header)}). "
            "Quote any cell that holds the separator, name every column, and remove notes above the header."
        )
    body = [rows[number] + [""] * (len(header) - len(rows[number])) for number in numbers]
    titles = [cell for at in top_rows if at < first for cell in rows[at]]
    return Table(path, header, body, numbers, titles, top_rows=top_rows)


def _headerless(path: Path, rows: dict[int, list[str]]) -> Table:
    width = max(map(len, rows.values()))
    # Lines of one cell above the first image are a title, where the images have their extensions.
    first = next((number for number, row in rows.items() if len(row) > 1 or is_image_name(row[0])), 0)
    if width > 1 and any(map(is_image_name, rows[first])):
        rows = {number: row for number, row in rows.items() if number >= first}
    body = [row + [""] * (width - len(row)) for row in rows.values()]
    return Table(path, [str(at + 1) for at in range(width)], body, list(rows), [], has_header=False)


def read_text(path: Path, encoding: str) -> str:
    check_table_size(path, path.stat().st_size)
    try:
        return webencodings.decode(path.read_bytes(), encoding, errors="strict")[0]
    except LookupError as error:
        raise UserError(f"data.encoding={encoding} is not known. Try gbk, shift_jis or windows-1252.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}, is not {encoding} text. Save it as CSV in UTF-8, or name its encoding: "
            "data.encoding=gbk, data.encoding=windows-1252."
        ) from error


def check_table_size(path: Path, size: int) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder, where a file was expected.")
    if size > MAX_TABLE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_TABLE_BYTES // 10**6} MB. Drop the unused columns.")


def _text_cells(path: Path, encoding: str) -> list[list[str]]:
    text = read_text(path, encoding)

    check_image_limit(text.count("\n") - 1, path)
    lines = [line for line in text[:100_000].splitlines() if line.strip()]

    def agreeing_rows(separator: str) -> int:
        # csv.Sniffer is misled by a title line, and by decimal commas.
        widths = Counter(map(len, csv.reader(lines, delimiter=separator)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    separator = max(",;\t|", key=agreeing_rows)
    if 2 * sum(_is_spaced_line(line, separator) for line in lines) > len(lines):
        separator = "\x1f"  # the lines stay whole, as any comma in them belongs to a path or a label
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        cells = list(reader)
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Is a quote left open above it?") from error
    # The reader lets an open quote swallow the rest of the file as one cell.
    if cells and cells[-1] and "\n" in cells[-1][-1].strip() and not text.rstrip().endswith('"'):
        raise UserError(f"{path}, row {len(cells)}: a quote is opened and never closed. Close or remove it.")
    return cells


def _is_spaced_line(line: str, separator: str) -> bool:
    """Such as `a.jpg 3`: a file, then a space, and no separator before the next word."""
    words = line.partition(separator)[0].split()
    return any(map(is_image_name, words[:-1]))
