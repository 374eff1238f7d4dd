"""Paths that may lead into a container. The rest of the project reads every file through here."""

import errno
import io
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..system.file_names import is_clutter
from .arrays import Arrays
from .container import Container
from .parquet import Parquet, holds_pictures
from .pixel_table import PixelTable, holds_pixels
from .stack import Stack, StackedPictures
from .tar import Tar
from .zip import Zip

_KINDS: dict[str, Callable[[Path], Container]] = {
    ".zip": Zip,
    ".tm": Zip,
    ".tar": Tar,
    ".parquet": Parquet,
    ".pq": Parquet,
    ".npz": Arrays,
    ".npy": Arrays,
    ".csv": PixelTable,
    ".tsv": PixelTable,
}
_CONTAINER_IN_PATH = re.compile(rf"({'|'.join(map(re.escape, _KINDS))})(?=[/\\])", re.IGNORECASE)
_OPENING = threading.Lock()


def container_at(path: Path) -> Container | None:
    """None for a folder, and for a file that is no container, such as a table that only names images."""
    return _open(str(path)) if path.suffix.lower() in _KINDS and path.is_file() else None


def split_at_container(path: str | Path) -> tuple[str, str]:
    """The file on disk; and the name within it, which is empty for an ordinary path."""
    path = str(path)
    for found in _CONTAINER_IN_PATH.finditer(path):
        if os.path.isfile(file := path[: found.end()]):
            return file, path[found.end() + 1 :].replace(os.sep, "/")
    return path, ""


def are_plain_files(sources: object) -> bool:
    """Whether it is a list of files on disk. Many processes can share those, where each would load a container anew."""
    if not isinstance(sources, list):
        return False
    return all(isinstance(path, str | Path) and not _CONTAINER_IN_PATH.search(str(path)) for path in sources)


def read_bytes(path: str | Path) -> bytes:
    file, name = split_at_container(path)
    if not name:
        return Path(file).read_bytes()
    with suppress(LookupError, ValueError):  # it has no such member
        if container := _open(file):
            return container.read(name)
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))


def place_in_stack(path: str | Path) -> tuple[Stack, int, str | None] | None:
    """For a picture of an array or of a table of pixels: its stack, its row, and any order that the path gives."""
    file, name = split_at_container(path)
    if name and isinstance(container := _open(file), StackedPictures):
        with suppress(LookupError):
            return container.find(name)
    return None


def stored_values(path: str | Path) -> np.ndarray | None:
    """The numbers of such a picture, H×W×channels, unless their type makes it an ordinary one of 8 bits."""
    if (place := place_in_stack(path)) is None:
        return None
    stack, row, order = place
    return None if stack.is_8_bit else stack.picture(row, order)


def open_file(path: str | Path) -> str | BinaryIO:
    """What to give a library that takes either a path or an open file."""
    return io.BytesIO(read_bytes(path)) if split_at_container(path)[1] else str(path)


def members_below(folder: Path) -> list[str] | None:
    """The names below a container, or below a folder inside one. None for any other path."""
    file, inner = split_at_container(folder)
    if (container := container_at(Path(file))) is None:
        return None
    prefix = f"{inner}/" if inner else ""
    return [name.removeprefix(prefix) for name in container.names if name.startswith(prefix)]


def is_folder(path: Path) -> bool:
    """On disk, or inside an archive, or the archive itself."""
    file = split_at_container(path)[0]
    return path.is_dir() or (file.lower().endswith((".zip", ".tm", ".tar")) and bool(members_below(path)))


def children_of(folder: Path) -> tuple[list[Path], list[Path]]:
    """The folders and the files right below one, without clutter. Those that cannot be listed have none."""
    if folder.is_dir():
        _, folders, files = next(os.walk(folder), ("", [], []))
    else:
        names = (members_below(folder) or []) if is_folder(folder) else []
        folders = list({name.partition("/")[0] for name in names if "/" in name})
        files = [name for name in names if "/" not in name]
    return _paths(folder, folders), _paths(folder, files)


def _paths(folder: Path, names: list[str]) -> list[Path]:
    return [folder / name for name in sorted(names) if not is_clutter(name)]


def _open(file: str) -> Container | None:
    """Each process opens its own, since forked workers would share their place in the file."""
    status = os.stat(file)
    with _OPENING:
        return _open_version(file, os.getpid(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _open_version(file: str, *_: int) -> Container | None:
    path = Path(file)
    kind = _KINDS[path.suffix.lower()]
    is_plain_table = (kind is Parquet and not holds_pictures(path)) or (kind is PixelTable and not holds_pixels(path))
    return None if is_plain_table else kind(path)
