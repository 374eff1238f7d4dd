"""Ids that are paths on another machine, or URLs. The end of such a path finds the file here."""

import re
from collections import defaultdict
from itertools import islice, takewhile
from pathlib import Path
from urllib.parse import unquote

from ...errors import some
from ...system.file_names import normalise_id, without_suffix
from ..samples import Sample, split_in_name

_MOST_MATCHES = 10  # enough to show that an end is not unique; every patient may have a view1.jpg
_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")  # Label Studio puts it before the name of an upload


class PathEnds:
    """The images of a folder, under each end of their paths. `stems` has them by their paths without the extension."""

    def __init__(self, folder: Path, stems: dict[str, list[str]]) -> None:
        self.folder = folder
        self._files: dict[str, list[str]] = defaultdict(list)
        self._folder_names: set[str] = set()
        for path, names in stems.items():
            parts = path.casefold().split("/")
            self._folder_names.update(parts[:-1])
            for start in range(len(parts)):
                self._files["/".join(parts[start:])] += names

    def matches(self, path: str) -> list[str]:
        # Label Studio serves a local file as /data/local-files/?d=PATH; a signed URL has its token after a ?.
        address = normalise_id(unquote(path.replace("?d=", "").partition("?")[0]))
        spellings = dict.fromkeys([path, address, _UPLOAD_PREFIX.sub("", address)])
        return next(filter(None, map(self._longest_end, spellings)), [])

    def yield_to_rivals(self, sample: Sample, rivals: list[str]) -> None:
        """`rivals` are other ids that lead to the sample's file. It keeps the file only if its own id is closest."""
        own = _shared_parts(sample.id, sample.path)
        if any(_shared_parts(rival, sample.path) >= own or "/" not in normalise_id(rival) for rival in rivals):
            others = some(rivals, 3)
            sample.mark("missing", f"no file for {sample.id!r}: {sample.path} ends alike, but so does {others}")
            sample.path = ""

    def _longest_end(self, path: str) -> list[str]:
        parts, suffix = _parts(path), path.removeprefix(without_suffix(path)).lower()
        for start in range(len(parts)):
            alike = self._files.get("/".join(parts[start:]), [])
            found = list(islice((name for name in alike if name.lower().endswith(suffix)), _MOST_MATCHES))
            if found:
                is_elsewhere = start and self._is_another_folder(parts[start - 1], found[0], len(parts) - start)
                return [] if is_elsewhere else found
        return []

    def _is_another_folder(self, folder: str, file: str, shared: int) -> bool:
        """Whether the id's last folder that did not match is one that exists here: cat/1.jpg is not dog/1.jpg."""
        own_parts = (self.folder / file).parts
        own = own_parts[max(0, len(own_parts) - shared - 1)].casefold()
        splits = {split_in_name(folder), split_in_name(own)}
        return folder != own and (folder in self._folder_names or (None not in splits and len(splits) > 1))


def _parts(path: str) -> list[str]:
    return without_suffix(normalise_id(path)).casefold().split("/")


def _shared_parts(one: str, other: str) -> int:
    """How many folders and names the two paths have in common at their ends."""
    pairs = zip(reversed(_parts(one)), reversed(_parts(other)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
