"""Parquet files that hold the pictures themselves, as Hugging Face publishes them."""

import bisect
import itertools
import json
import posixpath
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..errors import UserError, some
from ..spec import check_image_limit, check_table_size
from .class_names import distinct_names
from .container import ID_TITLE, Listed, TextColumns, as_cell, check_index, member_name, own_ids

_READING = threading.Lock()  # or several threads would unpack the same row group


class Parquet:
    """Only the row groups in use are in memory. A picture is named by its stored path, its id, or its row, from 0."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_parquet(path) as file:
            columns = picture_columns(file)
            if len(columns) > 1:
                columns = [name for name in columns if name.lower() in ("image", "img")] or columns
            if len(columns) != 1:
                raise UserError(f"{path} has pictures in {some(columns)}. Save it again with one such column.")
            self.column, groups = columns[0], [file.metadata.row_group(at) for at in range(file.num_row_groups)]
            check_image_limit(file.metadata.num_rows, path)
            check_index(path, [], [group.total_byte_size for group in groups])
            self.starts = [0, *itertools.accumulate(group.num_rows for group in groups)]
            stored = []
            if f"{self.column}.path" in [file.schema.column(at).path for at in range(len(file.schema))]:
                stored = [each and each["path"] for each in file.read([f"{self.column}.path"])[0].to_pylist()]
            ids = text_columns(file, path, [name for name in file.schema_arrow.names if not ID_TITLE.fullmatch(name)])
        self.names = [posixpath.basename(member_name(name or "")) for name in stored]
        if len(set(self.names) - {""}) < self.starts[-1]:
            self.names = own_ids(ids) or [str(row) for row in range(self.starts[-1])]
        self.rows = {name: row for row, name in enumerate(self.names)}

    def read(self, name: str) -> bytes:
        row = self.rows[name]
        group = bisect.bisect_right(self.starts, row) - 1
        with _READING:
            value = _row_group(self, group)[row - self.starts[group]].as_py()
        return (value["bytes"] if isinstance(value, dict) else value) or b""

    def table(self) -> Listed:
        with open_parquet(self.path) as file:
            return self.names, text_columns(file, self.path, without=picture_columns(file))


@lru_cache(maxsize=2)  # threads that are a few images apart may be on both sides of a border
def _row_group(parquet: Parquet, group: int) -> Any:
    with open_parquet(parquet.path) as file:
        return file.read_row_group(group, [parquet.column], use_threads=False)[0]


@contextmanager
def open_parquet(path: Path, content: bytes | None = None) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path if content is None else pyarrow.BufferReader(content)) as file:
            yield file
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not a readable Parquet file ({error}). Fetch or save it again.") from error


def picture_columns(file: Any) -> list[str]:
    """Hugging Face stores an image as {bytes, path}, of which one may be empty. Others store the bytes alone."""
    names = [field.name for field in file.schema_arrow if "binary" in str(field.type)]
    first = next(file.iter_batches(8, columns=names), None) if names else None

    def is_picture(value: Any) -> bool:
        content = value.get("bytes") if isinstance(value, dict) else value
        return isinstance(content, bytes) and b"\0" in content  # which text never has

    return [name for name in names if first and any(map(is_picture, first[name].to_pylist()))]


def holds_pictures(path: Path) -> bool:
    with open_parquet(path) as file:
        return bool(picture_columns(file))


def text_columns(file: Any, path: Path, without: list[str]) -> TextColumns:
    """The numbers of a Hugging Face `ClassLabel` become its names."""
    schema = file.schema_arrow
    names = [name for name in schema.names if name not in without and not name.startswith("__index_level_")]
    groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    check_table_size(
        path, sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema.partition(".")[0] in names)
    )
    try:
        about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = (about.get("info") or {}).get("features") or {}
        classes = {name: _class_names(features.get(name)) for name in names}
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        raise UserError(
            f"{path} has Hugging Face metadata, which holds the names of the classes, and it is malformed ({error}). "
            "Fetch the file again, or save it without that metadata."
        ) from error
    table = file.read(names)
    return {name: [as_cell(_meant(value, classes[name])) for value in table[name].to_pylist()] for name in names}


def _class_names(feature: Any) -> dict[int, str]:
    """Of a ClassLabel, or of a list of them."""
    if feature and isinstance(feature, list):
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return {}
    if "names" not in feature or feature.get("_type", "ClassLabel") != "ClassLabel":
        return _class_names(feature.get("feature"))
    if not isinstance(feature["names"], list):
        raise TypeError("the names are no list")
    return distinct_names(dict(enumerate(map(as_cell, feature["names"]))))


def _meant(value: Any, classes: dict[int, str]) -> Any:
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:
        return value["path"]
    if classes and isinstance(value, list):
        return [_meant(item, classes) for item in value]
    return classes.get(value) if classes and isinstance(value, int) else value  # -1 has no label
