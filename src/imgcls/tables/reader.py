"""The one table reader."""

from dataclasses import dataclass, field
from pathlib import Path

from ..errors import UserError, did_you_mean, some
from ..system.file_names import is_image_name, why_not_read
from .cells import same_name
from .exports import cvat_rows
from .formats import Cells, json_cells, parquet_cells, record_cells, workbook_sheets
from .text import table_bytes, text_cells
from .writer import unescape

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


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
    places: list[str] = field(default_factory=list)  # where each row is from, if that is no row of a file

    def position(self, name: str, key: str) -> int:
        """Where the column is that a config key names, in any letter case or by its number from 1."""
        name = str(name)
        found = [at for at, title in enumerate(self.header) if title == name] or [
            at for at, title in enumerate(self.header) if same_name(title) == same_name(name) and not name.isdecimal()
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
        return self.places[row] if self.places else f"{self.path.name}, row {self.numbers[row]}"

    def without_header(self) -> "Table":
        """The same table, where what was taken for its header is a row like the others."""
        return _headerless(self.path, self.top_rows | dict(zip(self.numbers, self.rows, strict=True)))


def read_table(path: Path, encoding: str = "utf-8", may_be_empty: bool = False) -> Table:
    """Read separated text, a workbook, JSON, XML or Parquet. Every cell is text, trimmed and otherwise as typed."""
    suffix, first_number = path.suffix.lower(), 0  # the header of records is no row
    if reason := why_not_read(str(path)):
        raise UserError(reason)
    if suffix in (".zip", ".tar", ".npz", ".npy"):
        raise UserError(
            f"{path} holds files or arrays, and is no table. Name one inside an archive as {path.name}/NAME.csv."
        )
    if suffix in WORKBOOK_SUFFIXES:
        sheets = workbook_sheets(path)
        if len(sheets) > 1:
            raise UserError(f"{path} has several sheets ({some(sheets)}). Save the one to use as a file of its own.")
        cells, first_number = next(iter(sheets.values()), []), 1
    elif suffix in (".json", ".jsonl", ".ndjson"):
        cells = json_cells(path, encoding)
    elif suffix == ".xml":
        cells = record_cells(cvat_rows(path, table_bytes(path)))
    elif suffix in (".parquet", ".pq"):
        cells = parquet_cells(path)
    else:
        cells, first_number = text_cells(path, encoding), 1
    return table_of(path, cells, first_number, may_be_empty)


def table_of(path: Path, cells: Cells, first_number: int = 1, may_be_empty: bool = False) -> Table:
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
