"""Tables that are not separated text: workbooks, JSON and Parquet. Each is read by its library, into rows of text."""

import io
import json
import math
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from ..errors import UserError, some
from ..spec import check_image_limit
from ..system.file_names import is_image_name
from .text import check_table_size, read_text


def workbook_cells(path: Path) -> list[list[str]]:
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            check_table_size(path, sum(member.file_size for member in archive.infolist()))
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


def json_cells(path: Path, encoding: str) -> list[list[str]]:
    """An object a line, or one list of objects."""
    import pandas

    text = read_text(path, encoding).replace("\r\n", "\n").replace("\r", "\n").strip()
    as_typed: dict[str, Any] = {"dtype": False, "convert_axes": False, "precise_float": True}
    try:
        frame = pandas.read_json(io.StringIO(text), orient="records", lines=not text.startswith("["), **as_typed)
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is neither JSON lines nor a JSON list with an object for each image "
            f"({_first_bad_line(text) or error}). Each line "
            'should look like {"file_name": "a.jpg", "label": "cat"}.'
        ) from error
    if len(frame) == 1 and not text.startswith("[") and not _is_one_image(frame.to_dict("records")[0]):
        raise UserError(
            f"{path} is one JSON object, with the keys {some(frame.columns, 4)}. It needs an object for each image, "
            'one a line or all in a list, such as {"file_name": "a.jpg", "label": "cat"}.'
        )
    if {"data", "annotations"} <= set(frame.columns):
        frame = pandas.DataFrame(_label_studio_rows(path, frame.to_dict("records")))
    frame = frame.convert_dtypes()  # one missing value has made floats of a column of whole numbers
    values = frame.astype(object).where(frame.notna(), None).values.tolist()
    return [[_as_text(value) for value in row] for row in (frame.columns, *values)]


def _first_bad_line(text: str) -> str:
    """pandas gives only a position in the lines that it has joined."""
    for number, line in enumerate([] if text.startswith("[") else text.split("\n"), 1):
        try:
            json.loads(line.strip() or "{}")
        except (ValueError, RecursionError):
            return f"line {number} is {line[:60]!r}"
    return ""


def _is_one_image(record: dict[Any, Any]) -> bool:
    """And not a mapping from files to labels, or of whole columns."""
    has_plain_value = any(not isinstance(value, list | dict) for value in record.values())
    return has_plain_value and not any(is_image_name(str(key)) for key in record)


def parquet_cells(path: Path) -> list[list[str]]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_image_limit(file.metadata.num_rows, path)
            groups = (file.metadata.row_group(at) for at in range(file.num_row_groups))
            check_table_size(path, sum(group.total_byte_size for group in groups))
            table = file.read()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a readable Parquet file ({error}). Fetch or save it again.") from error
    names = [name for name in table.column_names if not name.startswith("__index_level_")]  # which pandas adds
    columns = [[_file_of(value, path, name) for value in table[name].to_pylist()] for name in names]
    return [names, *([_as_text(value) for value in row] for row in zip(*columns, strict=True))]


def _file_of(value: Any, path: Path, column: str) -> Any:
    """Hugging Face stores an image as {bytes, path}, of which one may be empty."""
    if not (isinstance(value, dict) and value.keys() == {"bytes", "path"}):
        return value
    if value["bytes"]:
        raise UserError(
            f"{path} holds the pictures themselves, in the column {column!r}. Only a table that names image files "
            "can be read: save each picture as a file in a folder for its class, and use data=folder."
        )
    return value["path"]


def _label_studio_rows(path: Path, tasks: list[Any]) -> list[dict[str, Any]]:
    """Label Studio's full export, as its CSV would have it: a row for each annotation, a column for each question."""
    try:
        return [
            task["data"] | {answer["from_name"]: answer["value"] for answer in annotation["result"]}
            for task in tasks
            for annotation in task["annotations"]
            if not annotation.get("was_cancelled")
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not as Label Studio writes it. Export the project again, as CSV.") from error


def _as_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
