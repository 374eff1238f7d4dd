"""Tar archives: of class folders, or shards with a label beside each picture, as WebDataset writes them."""

import json
import posixpath
import tarfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from ..errors import UserError, some
from ..system.file_names import is_clutter, is_image_name
from .container import Listed, as_cell, check_index, member_name

_LABEL_SUFFIXES = (".cls", ".cls2", ".class", ".label", ".txt", ".json")


class Tar:
    """A tar that is not compressed, so that each member is one stretch of the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with tarfile.open(path, "r:", encoding="utf-8") as archive:
                files = [entry for entry in archive if not entry.isdir()]
                _require_end(path, archive.offset)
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

    def table(self) -> Listed | None:
        """A column for each kind of small file beside the pictures, and for each key of a JSON file."""
        samples: dict[str, list[str]] = defaultdict(list)
        for name in self.names:
            if not any(map(is_clutter, name.split("/"))):
                samples[_key_of(name)].append(name)
        rows: dict[str, dict[str, Any]] = {}
        crowded = []
        for key, files in samples.items():
            pictures = [name for name in files if is_image_name(name)]
            beside = [name for name in files if name.endswith(_LABEL_SUFFIXES)]
            stems = {posixpath.splitext(name)[0] for name in pictures}
            crowded += [pictures] if beside and len(stems) > len(beside) else []
            for name in pictures:  # cat.0.jpg and cat.1.jpg share a key, and each has files of its own
                stem = posixpath.splitext(name)[0]
                own = [stem + suffix for suffix in _LABEL_SUFFIXES if stem + suffix in self.places]
                more = [file for file in beside if file not in own] if len(pictures) == 1 else []
                rows[name] = self._cells(own, stem) | self._cells(more, key)
        if len(crowded) > max(map(len, crowded), default=0) and 2 * len(crowded) > len(samples):
            raise UserError(
                f"{self.path} has several pictures for one label, such as {some(crowded[0], 3)}. Write it again with "
                "only the picture to learn from."
            )
        if 2 * sum(map(bool, rows.values())) <= len(rows):
            return None
        images = [name for name in self.names if name in rows]
        titles = dict.fromkeys(title for name in images for title in rows[name])
        return images, {title: [as_cell(rows[name].get(title)) for name in images] for title in titles}

    def _cells(self, files: list[str], stem: str) -> dict[str, Any]:
        """After the stem s1, the column of s1.cls is cls, and that of s1.output.txt is output."""
        row: dict[str, Any] = {}
        for name in files:
            try:
                text = self.read(name).decode("utf-8-sig").strip()
                value = json.loads(text) if name.endswith(".json") else text
            except ValueError as error:
                raise UserError(f"{self.path / name} cannot be read: {error}. Mend it.") from error
            title = posixpath.splitext(name.removeprefix(f"{stem}."))[0]
            row |= value if isinstance(value, dict) else {title: value}
        return row


def _key_of(name: str) -> str:
    """In WebDataset, the files of one sample are alike up to the first dot of their names."""
    folder, file = posixpath.split(name)
    return posixpath.join(folder, file.partition(".")[0])


def _require_end(path: Path, offset: int) -> None:
    """`tarfile` takes a missing or damaged header for the end. A true end is empty blocks, with nothing after them."""
    size = path.stat().st_size
    # The last record is padded, and `tar -b` makes it larger. More zeros are a download that took its room in advance.
    record = min(max(tarfile.RECORDSIZE, size & -size), 2**24)
    if tarfile.BLOCKSIZE <= size - offset <= 2 * tarfile.BLOCKSIZE + record:
        with path.open("rb") as file:
            file.seek(offset)
            if not file.read().strip(b"\0"):
                return
    raise tarfile.ReadError(f"it is cut short or damaged after {offset:,} of its {size:,} bytes")
