"""Looks around the place that the user named, for the table or the images that they may have meant."""

import os
import re
from pathlib import Path

from ...containers.paths import children_of
from ...system.file_names import normalise_id
from ...tables.reader import Table
from ..samples import split_in_name

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".json", ".parquet", ".xml")
_NO_LABELS = re.compile(r"submission|readme|licen[cs]e", re.IGNORECASE)
_MOST_FOLDERS_TRIED = 200


def folder_of_ids(table: Table) -> Path | None:
    """A folder near the table in which one of its first rows names a file. No folder is searched in depth."""
    cells = [normalise_id(word) for row in table.rows[:3] for cell in row for word in (cell, *cell.split()[:1])]
    if whole := [cell for row in table.rows for cell in row if os.path.isabs(cell) and os.path.isfile(cell)]:
        return Path(os.path.commonpath([os.path.dirname(cell) for cell in whole]))
    near = [table.path.parent, table.path.parent.parent, Path.cwd()]
    near += [child for folder in near for child in children_of(folder)[0]]
    for folder in near[:_MOST_FOLDERS_TRIED]:
        files = (f"{folder}/{cell}{suffix}" for cell in cells if ".." not in cell for suffix in ("", ".jpg", ".png"))
        if any(map(os.path.isfile, files)):
            return folder
    return None


def tables_near(root: Path) -> list[Path]:
    """In the root, in its folders, and beside it. Those named after training come first."""
    folders = [root, *children_of(root)[0], root.parent]
    files = [file for folder in folders[:_MOST_FOLDERS_TRIED] for file in children_of(folder)[1]]
    tables = [file for file in files if file.suffix.lower() in _TABLE_SUFFIXES and not _NO_LABELS.search(file.name)]
    return sorted(
        tables, key=lambda table: (table.parent == root.parent, ["train", None, "val", "test"].index(split_of(table)))
    )


def split_of(table: Path) -> str | None:
    return split_in_name(table.stem) or split_in_name(table.parent.name)
