"""Which files below a folder are images, and which of them an id means."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from ..errors import UserError, some
from .samples import Finding, Sample, check_image_limit, split_in_name

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .ppm .pgm .jp2 .avif .heic .heif .dcm .dicom".split()  # noqa: SIM905
)
_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir"})
_MOST_MATCHES = 10  # enough to show that an end is not unique; every patient may have a view1.jpg
_MASK_FOLDERS = frozenset({"trimaps", "masks", "segmentations"})
_WHOLE_FLOAT = re.compile(r"(\d+)\.0+(\.[A-Za-z]\w*)?")  # pandas writes 7 so, once its column has had an empty cell
_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")  # Label Studio puts it before the name of an upload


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
        check_image_limit(len(found), folder)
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
        return self._whole_matches(image_id) or self._end_matches(image_id)

    def is_mask(self, name: str) -> bool:
        return PurePosixPath(normalise_id(name)).parent.name.lower() in _MASK_FOLDERS

    def locate(self, sample: Sample, split: str | None = None) -> None:
        """Set the sample's path, or its fault. `split` is the one that its table is named after."""
        split = sample.split or split
        matches, path = self.matches(sample.id), normalise_id(sample.id)
        if len(matches) > 1 and split:  # train/1.jpg and val/1.jpg
            own = [name for name in matches if split_in_name(name.partition("/")[0]) == split and "/" in name]
            matches = own or matches
        if ".." in path.split("/") and not self._stays_inside(path, matches):
            fix = "Name a folder that holds all the images, and give ids below it"
            sample.mark("outside_folder", f"{sample.id!r} climbs out of {self.folder}. {fix}", "fatal")
        elif not matches:
            sample.mark("missing", f"no file for {sample.id!r} in {self.folder}")
        elif len(matches) > 1:
            fix = "write the whole name, or name a folder that holds only one of them"
            sample.mark("ambiguous", f"{sample.id!r} matches {some(matches)}; {fix}")
        else:
            sample.path = os.path.join(self.folder, matches[0])

    def locate_all(self, samples: list[Sample], table: Path) -> None:
        """As `locate`. But a file that two different ids lead to is no unique match for the end of a path."""
        claims: dict[str, set[str]] = defaultdict(set)
        split = split_in_name(table.stem)
        for sample in samples:
            self.locate(sample, split)
            claims[sample.path].add(sample.id)
        for sample in samples:
            if sample.path and len(claims[sample.path]) > 1 and not self._whole_matches(sample.id):
                others, file = sorted(claims[sample.path] - {sample.id}), sample.path
                sample.mark("missing", f"no file for {sample.id!r}: {file} ends alike, but so does {some(others, 3)}")
                sample.path = ""

    def _whole_matches(self, image_id: str) -> list[str]:
        key = normalise_id(image_id).removeprefix(self._prefix)
        found = self._exact.get(key) or self._stems.get(key) or self._loose.get(key.casefold())
        if not found and (number := _WHOLE_FLOAT.fullmatch(key)):
            return self._whole_matches(number[1] + (number[2] or ""))
        return found or []

    def _end_matches(self, image_id: str) -> list[str]:
        """For a path from another machine, or a URL."""
        path = normalise_id(image_id)
        if "/" not in path:
            return []
        # Label Studio serves a local file as /data/local-files/?d=PATH; a signed URL has its token after a ?.
        address = normalise_id(unquote(path.replace("?d=", "").partition("?")[0]))
        spellings = dict.fromkeys([path, address, _UPLOAD_PREFIX.sub("", address)])
        return next(filter(None, map(self._longest_end, spellings)), [])

    def _longest_end(self, path: str) -> list[str]:
        parts, suffix = without_suffix(path).casefold().split("/"), path.removeprefix(without_suffix(path)).lower()
        for start in range(len(parts)):
            alike = self._ends.get("/".join(parts[start:]), [])
            found = list(islice((name for name in alike if name.lower().endswith(suffix)), _MOST_MATCHES))
            if found:
                return (
                    [] if start and self._is_another_folder(parts[start - 1], found[0], len(parts) - start) else found
                )
        return []

    def _is_another_folder(self, folder: str, file: str, shared: int) -> bool:
        """Whether the id's last folder that did not match is one that exists here: cat/1.jpg is not dog/1.jpg."""
        own_parts = (self.folder / file).parts
        own = own_parts[max(0, len(own_parts) - shared - 1)].casefold()
        splits = {split_in_name(folder), split_in_name(own)}
        return folder != own and (folder in self._folder_names or (None not in splits and len(splits) > 1))

    def _stays_inside(self, path: str, matches: list[str]) -> bool:
        literal = self.folder / path
        return len(matches) == 1 and (not os.path.exists(literal) or literal.samefile(self.folder / matches[0]))

    @cached_property
    def _ends(self) -> dict[str, list[str]]:
        """The images under each end of their paths, without the extension."""
        ends = defaultdict(list)
        for path, names in self._stems.items():
            parts = path.casefold().split("/")
            for start in range(len(parts)):
                ends["/".join(parts[start:])] += names
        return ends

    @cached_property
    def _folder_names(self) -> set[str]:
        return {folder for path in self._stems for folder in path.casefold().split("/")[:-1]}
