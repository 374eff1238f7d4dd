"""Which files below a folder are images, and which of them an id means."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from ..errors import UserError, some
from .samples import Finding, Sample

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
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        folders[:] = [name for name in folders if not is_clutter(name) and not _loops_back(here / name)]
        prefix = "" if here == folder else here.relative_to(folder).as_posix() + "/"
        found += [prefix + name for name in files if not is_clutter(name)]
    return sorted(found)


def _loops_back(folder: Path) -> bool:
    return folder.is_symlink() and any(up.resolve().is_relative_to(folder.resolve()) for up in folder.parents)


def find_images(folder: Path) -> tuple[list[str], list[Finding]]:
    """The images below a folder, and a warning about any other files there."""
    files = walk_files(folder)
    others = [name for name in files if not is_image_name(name)]
    note = Finding("not_an_image", f"{folder} has files that are not read as images: {some(others, 4)}")
    return [name for name in files if is_image_name(name)], [note] if others else []


class ImageFinder:
    """Matches a table's ids to the files of a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = walk_files(folder)
        self._prefix = normalise_id(str(folder)) + "/"
        # From the most exact reading of an id to the loosest; the first that matches wins.
        self._exact = {normalise_id(name): [name] for name in self.files}
        self._stems: dict[str, list[str]] = defaultdict(list)
        self._loose: dict[str, list[str]] = defaultdict(list)
        for path, (name,) in self._exact.items():
            if is_image_name(name):
                self._stems[without_suffix(path)].append(name)
                folded, base = path.casefold(), path.rpartition("/")[2].casefold()
                for key in {folded, without_suffix(folded), base, without_suffix(base)}:
                    self._loose[key].append(name)

    def matches(self, image_id: str) -> list[str]:
        key = normalise_id(image_id).removeprefix(self._prefix)
        return self._exact.get(key) or self._stems.get(key) or self._loose.get(key.casefold()) or []

    def locate(self, sample: Sample) -> None:
        """Set the sample's path, or its fault."""
        matches, parts = self.matches(sample.id), PurePosixPath(normalise_id(sample.id))
        if ".." in parts.parts:
            fix = "Name a folder that holds all the images, and give ids below it"
            sample.mark("outside_folder", f"{sample.id!r} climbs out of {self.folder}. {fix}", "fatal")
        elif not matches:
            sample.mark("missing", f"no file for {sample.id!r} in {self.folder}")
        elif len(matches) > 1:
            sample.mark("ambiguous", f"{sample.id!r} matches {some(matches)}; write the whole name")
        else:
            sample.path = os.path.join(self.folder, matches[0])
