"""What every kind of container offers."""

import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any, Protocol

from ..errors import UserError
from ..spec import check_image_limit

MAX_MEMBER_BYTES = 2_000_000_000  # of what is unpacked at once: an archive's file, or a row group of Parquet
ID_TITLE = re.compile(r"((image|img)[ _]?)?id", re.IGNORECASE)
TextColumns = dict[str, list[str]]  # text, as a table's cells are
Listed = tuple[list[str], TextColumns]  # the pictures, and a cell for each in every column


class Container(Protocol):
    """Its constructor takes the file, and reads no more than it needs to name the members."""

    names: list[str]

    def read(self, name: str) -> bytes:
        """A member, as the content of a file."""

    def table(self) -> Listed | None:
        """None for a plain archive, which is like a folder."""


def check_index(path: Path, names: list[str], sizes: list[int]) -> None:
    """Refuse an archive from its index, before anything is unpacked."""
    check_image_limit(len(names), path)
    if max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise UserError(
            f"{path} holds a part that unpacks to {max(sizes) / 1e9:,.1f} GB, and the limit is "
            f"{MAX_MEMBER_BYTES / 1e9:g} GB. Save it again in smaller parts."
        )
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise UserError(f"{path} holds {twice} twice, and either could be meant. Pack it again with only one.")


def member_name(stored: str) -> str:
    """Archives from Windows may have backslashes, and those of `tar` often start with ./"""
    return "/".join(part for part in stored.replace("\\", "/").split("/") if part not in ("", "."))


def as_cell(value: Any) -> str:
    """A stored value, as the text that a CSV would have."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def own_ids(columns: TextColumns) -> list[str] | None:
    """Take the column of ids out of these, if there is one that can name the pictures."""
    for title, cells in columns.items():
        if ID_TITLE.fullmatch(title) and len({member_name(cell) for cell in cells} - {""}) == len(cells):
            return [member_name(cell) for cell in columns.pop(title)]
    return None
