"""Which files below a folder are images."""

import os
import unicodedata
from pathlib import Path

from ..errors import UserError, some
from .samples import Finding, check_image_limit

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .ppm .pgm .jp2 .avif .heic .heif .dcm .dicom".split()  # noqa: SIM905
)
_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir"})


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_NAMES


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES


def without_suffix(name: str) -> str:
    return os.path.splitext(name)[0] if is_image_name(name) else name


def normalise_id(image_id: str) -> str:
    """One spelling for Windows' backslashes and macOS's decomposed accents."""
    return unicodedata.normalize("NFC", image_id).replace("\\", "/").removeprefix("./")


def walk_files(folder: Path) -> list[str]:
    """The files at any depth, as paths below `folder` with forward slashes. Links are followed."""

    def refuse(error: OSError) -> None:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}. It must be a readable folder.")

    found: list[str] = []
    waiting = [(folder, "")]
    while waiting:  # a level at a time, as before Python 3.12 a whole os.walk fails at a depth of 1,000
        here, prefix = waiting.pop()
        _, folders, files = next(os.walk(here, onerror=refuse))
        if prefix and _is_a_run(files):  # runs/ often lies beside a table, and its plots are no data
            continue
        for name in folders:
            if not is_clutter(name) and not _loops_back(here / name):
                waiting.append((here / name, f"{prefix}{name}/"))
        found += [prefix + name for name in files if not is_clutter(name)]
        check_image_limit(len(found), folder)
    return sorted(found)


def _is_a_run(files: list[str]) -> bool:
    return "config.yaml" in files and "log.txt" in files and not any(map(is_image_name, files))


def _loops_back(folder: Path) -> bool:
    return folder.is_symlink() and any(up.resolve().is_relative_to(folder.resolve()) for up in folder.parents)


def find_images(folder: Path) -> tuple[list[str], list[Finding]]:
    """The images below a folder, and a warning about any other files there."""
    files = walk_files(folder)
    others = [name for name in files if not is_image_name(name)]
    note = Finding("not_an_image", f"{folder} has files that are not read as images: {some(others, 4)}")
    return [name for name in files if is_image_name(name)], [note] if others else []
