"""Ids that are paths on another machine, or URLs. The end of such a path finds the file here."""

import re
from collections import defaultdict
from itertools import islice, takewhile
from pathlib import Path
from urllib.parse import unquote

from ...system.file_names import is_absolute_id, normalise_id, without_suffix
from ..samples import split_in_name
from .masks import PICTURE_FOLDERS

_MOST_MATCHES = 10  # enough to show that an end is not unique; every patient may have a view1.jpg
_UPLOAD_CODE = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")  # Label Studio puts it before the name of an upload
_UPLOAD_FOLDER = re.compile(r"(.*/)?upload/\d+/(?=[^/]+$)")  # and keeps none of the user's folders


class PathEnds:
    """The images of a folder, under each end of their paths. `stems` has them by their paths without the extension.

    An id and a file's path may each have leading folders that the other lacks, but never both: day1/a.jpg is not
    day2/a.jpg.
    """

    def __init__(self, folder: Path, stems: dict[str, list[str]]) -> None:
        self._own_name = folder.name.casefold()
        self._by_end: dict[str, list[str]] = defaultdict(list)
        self._by_path: dict[str, list[str]] = defaultdict(list)
        self.folder_names: set[str] = set()
        for path, names in stems.items():
            parts = path.casefold().split("/")
            self.folder_names.update(parts[:-1])
            self._by_path[path.casefold()] += names
            for start in range(len(parts)):
                self._by_end["/".join(parts[start:])] += names

    def matches(self, path: str) -> list[str]:
        # Label Studio serves a local file as /data/local-files/?d=PATH; a signed URL has its token after a ?.
        address = normalise_id(unquote(path.replace("?d=", "").partition("?")[0]))
        spellings = [path, address, _UPLOAD_CODE.sub("", address)]
        spellings += [_UPLOAD_FOLDER.sub("", spelling) for spelling in spellings]
        return next(filter(None, map(self._longest_end, dict.fromkeys(spellings))), [])

    def _longest_end(self, path: str) -> list[str]:
        parts, suffix = parts_of(path), path.removeprefix(without_suffix(path)).lower()
        if found := _with_suffix(self._by_end.get("/".join(parts), []), suffix):
            return found
        # On another machine, a folder that is only called "images" may have had any name.
        tops = ["", *(f"{name}/" for name in sorted(PICTURE_FOLDERS) if is_absolute_id(path))]
        for start in range(1, len(parts)):
            alike = [name for top in tops for name in self._by_path.get(top + "/".join(parts[start:]), [])]
            if found := _with_suffix(alike, suffix):
                is_in_a_top = found[0].count("/") == len(parts) - start
                own = found[0].partition("/")[0].casefold() if is_in_a_top else self._own_name
                return [] if self._is_another_folder(parts[start - 1], own) else found
        return []

    def _is_another_folder(self, theirs: str, own: str) -> bool:
        """The folder of images may have been renamed. But train is not test, and day1 is not day2."""
        splits = {split_in_name(theirs), split_in_name(own)}
        are_numbered = re.sub(r"\d+", "0", theirs) == re.sub(r"\d+", "0", own)
        are_splits = None not in splits and len(splits) > 1
        return theirs != own and (theirs in self.folder_names or are_splits or are_numbered)


def _with_suffix(names: list[str], suffix: str) -> list[str]:
    return list(islice((name for name in names if name.lower().endswith(suffix)), _MOST_MATCHES))


def parts_of(path: str) -> tuple[str, ...]:
    return tuple(without_suffix(normalise_id(path)).casefold().split("/"))


def shared_parts(one: str, other: str) -> int:
    """How many folders and names the two paths have in common at their ends."""
    pairs = zip(reversed(parts_of(one)), reversed(parts_of(other)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
