"""The one table reader."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import webencodings

from ..errors import UserError, did_you_mean, some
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

    def position(self, name: str, key: str) -> int:
        """Where the column is that a config key names, in any letter case."""
        found = [at for at, title in enumerate(self.header) if title == name] or [
            at for at, title in enumerate(self.header) if title.casefold() == name.strip().casefold()
        ]
        if len(found) != 1:
            problem = "two columns" if found else "no column"
            hint = "" if found else did_you_mean(name, self.header)
            raise UserError(f"{key}: {self.path} has {problem} {name!r}. It has {some(self.header, 30)}.{hint}")
        return found[0]

    def column(self, position: int) -> list[str]:
        return [row[position] for row in self.rows]

    def where(self, row: int) -> str:
        return f"{self.path.name}, row {self.numbers[row]}"


def read_table(path: Path, encoding: str = "utf-8", may_be_empty: bool = False) -> Table:
    """Read separated text or a workbook. Every cell is text, trimmed and otherwise as typed."""
    cells = _workbook_cells(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _text_cells(path, encoding)
    rows = {number: [unescape(cell.strip()) for cell in row] for number, row in enumerate(cells, 1)}
    for row in rows.values():
        while row and not row[-1]:
            row.pop()
    rows = {number: row for number, row in rows.items() if row}
    # Lines of one cell above a wider table are its title.
    first = next((number for number, row in rows.items() if len(row) - row.count("") > 1), min(rows, default=0))
    if first - 1 in rows and len(rows[first - 1]) > 1:
        first -= 1  # a header whose first column has no name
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
    return Table(path, header, body, numbers, [cell for at in rows if at < first for cell in rows[at]])


def read_text(path: Path, encoding: str) -> str:
    _check_size(path, path.stat().st_size)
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


def _check_size(path: Path, size: int) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder, where a file was expected.")
    if size > MAX_TABLE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_TABLE_BYTES // 10**6} MB. Drop the unused columns.")


def _text_cells(path: Path, encoding: str) -> list[list[str]]:
    text = read_text(path, encoding)

    def agreeing_rows(separator: str) -> int:
        # csv.Sniffer is misled by a title line, and by decimal commas.
        widths = Counter(map(len, csv.reader(text[:100_000].splitlines(), delimiter=separator)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    reader = csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=agreeing_rows), skipinitialspace=True)
    try:
        cells = list(reader)
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Is a quote left open above it?") from error
    # The reader lets an open quote swallow the rest of the file as one cell.
    if cells and cells[-1] and "\n" in cells[-1][-1].strip() and not text.rstrip().endswith('"'):
        raise UserError(f"{path}, row {len(cells)}: a quote is opened and never closed. Close or remove it.")
    return cells


def _workbook_cells(path: Path) -> list[list[str]]:
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file:
            book = load_workbook(file, read_only=True, data_only=True)
            sheets = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs store wrong ones, and rows would be lost
                sheets[sheet.title] = [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
    except (BadZipFile, KeyError, OSError) as error:
        raise UserError(f"{path} is not a readable workbook ({error}). Save it again, or as CSV.") from error
    filled = {title: cells for title, cells in sheets.items() if any(map(any, cells))}
    if len(filled) > 1:
        raise UserError(f"{path} has several sheets ({some(filled)}). Save the one to use as a file of its own.")
    return next(iter(filled.values()), [])
