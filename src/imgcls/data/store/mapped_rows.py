"""An array of images whose rows lie in several files."""

from pathlib import Path
from typing import Any

import numpy as np


class MappedRows:
    """Is indexed like a uint8 array, by a row or by an array of rows. The files are memory-mapped."""

    def __init__(self, count: int, row_shape: tuple[int, ...]) -> None:
        self.shape = (count, *row_shape)
        self.held = np.zeros(count, bool)
        self.file_of, self.place_of = np.zeros(count, np.int16), np.zeros(count, np.int32)
        self.files: list[Path] = []
        self.maps: dict[int, np.ndarray] = {}

    def add_file(self, file: Path, places: np.ndarray) -> None:
        """`places` says where each row is in the file, or is -1."""
        new = (places >= 0) & ~self.held
        if new.any():
            self.maps[len(self.files)] = self._open(file)  # now, as a map outlives the deletion of its file
            self.file_of[new], self.place_of[new], self.held[new] = len(self.files), places[new], True
            self.files.append(file)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        files, places = self.file_of[rows], self.place_of[rows]
        if not files.ndim:
            return self._map(files)[places]
        if len(self.files) == 1:
            return self._map(0).take(places, axis=0)
        images = np.empty((*places.shape, *self.shape[1:]), np.uint8)
        for file in np.unique(files):
            images[files == file] = self._map(file).take(places[files == file], axis=0)
        return images

    def _map(self, file: Any) -> np.ndarray:
        if file not in self.maps:
            self.maps[file] = self._open(self.files[file])
        return self.maps[file]

    def _open(self, file: Path) -> np.ndarray:
        return np.asarray(np.memmap(file, np.uint8, "r")).reshape(-1, *self.shape[1:])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"maps": {}}  # a spawned worker maps the files again, and is not sent a copy
