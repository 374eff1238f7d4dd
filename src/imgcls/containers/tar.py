"""Tar archives: of class folders, or shards with a label beside each picture, as WebDataset writes them."""

import json
import posixpath
import tarfile
from pathlib import Path
from typing import Any

from ..errors import UserError, some
from ..system.file_names import is_clutter, is_image_name
from .container import TextColumns, as_cell, check_index, member_name

_LABEL_SUFFIXES = (".cls", ".cls2", ".class", ".label", ".txt", ".json")


class Tar:
    """A tar that is not compressed, so that each member is one stretch of the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with tarfile.open(path, "r:", encoding="utf-8") as archive:
                files = [entry for entry in archive if not entry.isdir()]
        except tarfile.TarError as error:
            raise UserError(f"{path} is not a whole, uncompressed tar ({error}). Fetch or unpack it again.") from error
        if links := [entry.name for entry in files if not entry.isfile() or entry.issparse()]:
            raise UserError(f"{path} holds links, such as {some(links, 3)}. Unpack it, and name the folder.")
        self.names = [member_name(entry.name) for entry in files]
        check_index(path, self.names, [entry.size for entry in files])
        self.places = {name: (entry.offset_data, entry.size) for name, entry in zip(self.names, files, strict=True)}

    def read(self, name: str) -> bytes:
        start, size = self.places[name]
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(size)

    def table(self) -> tuple[list[str], TextColumns] | None:
        """A column for each kind of small file beside the pictures, and for each key of a JSON file."""
        images = [name for name in self.names if is_image_name(name) and not any(map(is_clutter, name.split("/")))]
        rows = [self._files_beside(posixpath.splitext(name)[0]) for name in images]
        if 2 * sum(map(bool, rows)) <= len(rows):
            return None
        titles = dict.fromkeys(title for row in rows for title in row)
        return images, {title: [as_cell(row.get(title)) for row in rows] for title in titles}

    def _files_beside(self, stem: str) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for suffix in (suffix for suffix in _LABEL_SUFFIXES if stem + suffix in self.places):
            try:
                text = self.read(stem + suffix).decode("utf-8-sig").strip()
                value = json.loads(text) if suffix == ".json" else text
            except ValueError as error:
                raise UserError(f"{self.path / stem}{suffix} cannot be read: {error}. Mend it.") from error
            row |= value if isinstance(value, dict) else {suffix[1:]: value}
        return row
