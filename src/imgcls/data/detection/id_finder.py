"""Which file an id of a table means."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

from ...errors import some
from ...system.file_names import is_image_name, normalise_id, without_suffix
from ..finder import walk_files
from ..samples import Sample, split_in_name
from .path_ends import PathEnds

_MASK_FOLDERS = frozenset({"trimaps", "masks", "segmentations"})
_WHOLE_FLOAT = re.compile(r"(\d+)[.,]0+(\.[A-Za-z]\w*)?")  # pandas writes 7 so, once its column has had an empty cell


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
        """The files that an id may mean. A path that is not here is matched by its end."""
        found, path = self._whole_matches(image_id), normalise_id(image_id)
        return found if found or "/" not in path else self._ends.matches(path)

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
            problem = f"{sample.id!r} matches"
            if not self._whole_matches(sample.id):
                problem = f"no file for {sample.id!r} in {self.folder}, and its end fits"
            sample.mark("ambiguous", f"{problem} {some(matches)}; {fix}")
        else:
            sample.path = os.path.join(self.folder, matches[0])

    def locate_all(self, samples: list[Sample], table: Path) -> None:
        """As `locate`. But of two different ids whose ends lead to one file, only the closer one can mean it."""
        claims: dict[str, set[str]] = defaultdict(set)
        split = split_in_name(table.stem)
        for sample in samples:
            self.locate(sample, split)
            claims[sample.path].add(sample.id)
        for sample in samples:
            if sample.path and len(claims[sample.path]) > 1 and not self._whole_matches(sample.id):
                self._ends.yield_to_rivals(sample, sorted(claims[sample.path] - {sample.id}))

    def _whole_matches(self, image_id: str) -> list[str]:
        key = normalise_id(image_id).removeprefix(self._prefix)
        found = self._exact.get(key) or self._stems.get(key) or self._loose.get(key.casefold())
        if not found and (number := _WHOLE_FLOAT.fullmatch(key)):
            return self._whole_matches(number[1] + (number[2] or ""))
        return found or []

    def _stays_inside(self, path: str, matches: list[str]) -> bool:
        literal = self.folder / path
        return len(matches) == 1 and (not os.path.exists(literal) or literal.samefile(self.folder / matches[0]))

    @cached_property
    def _ends(self) -> "PathEnds":
        return PathEnds(self.folder, self._stems)
