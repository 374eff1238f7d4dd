"""Tables that are not separated text: workbooks, JSON and Parquet. Each is read by its library, into rows of text."""

import io
import json
import math
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from ..containers.container import as_cell
from ..containers.parquet import open_parquet, picture_columns, text_columns
from ..errors import UserError, some
from ..spec import check_image_limit, check_table_size
from ..system.file_names import is_image_name
from .exports import coco_rows, label_studio_rows
from .text import read_text, table_bytes

Cells = list[list[str]]


def workbook_sheets(path: Path) -> dict[str, Cells]:
    """The sheets that have any content."""
    from openpyxl import load_workbook

    content, sheets = table_bytes(path), {}
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            check_table_size(path, sum(member.file_size for member in archive.infolist()))
            is_uncalculated = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        stored, typed = (load_workbook(io.BytesIO(content), read_only=True, data_only=only) for only in (True, False))
        for values, formulas in zip(stored.worksheets, typed.worksheets, strict=True):
            for sheet in (values, formulas):
                sheet.reset_dimensions()  # some programs store wrong ones, and rows would be lost
            rows = list(values.rows)
            _require_values(path, rows, formulas, is_uncalculated)
            sheets[values.title] = [["" if cell.value is None else str(cell.value) for cell in row] for row in rows]
    except (BadZipFile, KeyError, OSError) as error:
        raise UserError(f"{path} is not a readable workbook ({error}). Save it again, or as CSV.") from error
    return {title: cells for title, cells in sheets.items() if any(map(any, cells))}


def _require_values(path: Path, rows: list[Any], formulas: Any, is_uncalculated: bool) -> None:
    """A script that writes a formula stores no value for it, or a 0, until a spreadsheet has calculated it."""
    for row, typed in zip(rows, formulas.rows, strict=True):
        for cell, formula in zip(row, typed, strict=True):
            has_no_value = cell.data_type == "n" and (cell.value is None or (is_uncalculated and cell.value == 0))
            if formula.data_type == "f" and has_no_value:
                raise UserError(
                    f"{path}: cell {formula.coordinate} of {formulas.title} holds a formula that was never calculated. "
                    "Open the file in a spreadsheet and save it, or write the values themselves."
                )


def json_cells(path: Path, encoding: str) -> Cells:
    """An object a line, one list of objects, or an export of COCO or Label Studio."""
    records = _json_records(path, read_text(path, encoding).replace("\r\n", "\n").replace("\r", "\n").strip())
    if len(records) == 1 and isinstance(records[0].get("images"), list):
        records = coco_rows(path, records[0])
    elif records and {"data", "annotations"} <= records[0].keys():
        records = label_studio_rows(path, records)
    elif len(records) == 1 and not _is_one_image(records[0]):
        raise UserError(
            f"{path} is one JSON object, with the keys {some(records[0], 4)}. It needs an object for each image, "
            'one a line or all in a list, such as {"file_name": "a.jpg", "label": "cat"}.'
        )
    return record_cells(records)


def record_cells(records: list[dict[str, Any]]) -> Cells:
    titles = list(dict.fromkeys(title for record in records for title in record))
    columns = [[record.get(title) for record in records] for title in titles]
    for column in columns:  # pandas writes whole numbers as floats, once one of them is missing
        if all(value.is_integer() or math.isnan(value) for value in column if isinstance(value, float)):
            column[:] = [int(value) if isinstance(value, float) and value.is_integer() else value for value in column]
    return [titles, *([as_cell(value) for value in row] for row in zip(*columns, strict=True))]


def _json_records(path: Path, text: str) -> list[dict[str, Any]]:
    records, where = [], "it"
    try:
        try:
            whole = json.loads(text)
            records = whole if isinstance(whole, list) else [whole]
        except ValueError:
            if text.startswith("["):
                raise
            for number, line in enumerate(text.split("\n"), 1):
                where = f"line {number} is {line[:60]!r}, which"
                records += [json.loads(line)] if line.strip() else []
        problem = "" if all(isinstance(record, dict) for record in records) else "it holds other values"
    except (ValueError, RecursionError) as error:
        problem = f"{where} cannot be read: {error}"
    if problem:
        raise UserError(
            f"{path} is neither JSON lines nor a JSON list with an object for each image ({problem}). Each line "
            'should look like {"file_name": "a.jpg", "label": "cat"}.'
        )
    return records


def _is_one_image(record: dict[str, Any]) -> bool:
    """And not a mapping from files to labels, or of whole columns."""
    has_plain_value = any(not isinstance(value, list | dict) for value in record.values())
    return has_plain_value and not any(map(is_image_name, record))


def parquet_cells(path: Path) -> Cells:
    with open_parquet(path, table_bytes(path)) as file:
        check_image_limit(file.metadata.num_rows, path)
        if pictures := picture_columns(file):
            raise UserError(f"{path} holds pictures, in {some(pictures)}, where a table that names files was expected.")
        columns = text_columns(file, path, without=[])
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]
