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
from .path_ends import PathEnds, parts_of, shared_parts

_MASK_FOLDERS = frozenset({"trimaps", "masks", "segmentations"})
_WHOLE_FLOAT = re.compile(r"(\d+)[.,]0+(\.[A-Za-z]\w*)?")  # pandas writes 7 so, once its column has had an empty cell


class ImageFinder:
    """Matches a table's ids to the files of a folder, or to those `files` below it."""

    def __init__(self, folder: Path, files: list[str] | None = None) -> None:
        self.folder = folder
        self.files = walk_files(folder) if files is None else files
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
        return found if found or "/" not in path else self.ends.matches(path)

    def is_mask(self, name: str) -> bool:
        return PurePosixPath(normalise_id(name)).parent.name.lower() in _MASK_FOLDERS

    def locate_all(self, samples: list[Sample], table: Path) -> None:
        """Set each sample's path, or its fault."""
        split = split_in_name(table.stem)
        for sample in samples:
            self._locate(sample, split)
        self._refuse_bare_names(samples)
        self._refuse_rivals([sample for sample in samples if sample.path])

    def no_file_for(self, image_id: str) -> str:
        """The fault of an id that finds nothing."""
        problem = f"no file for {image_id!r} in {self.folder}"
        if namesakes := self._whole_matches(normalise_id(image_id).rpartition("/")[2]):
            problem += (
                f". {namesakes[0]} has that name, but not those folders. If it is the same image, correct the id or "
                "the folder's name"
            )
        return problem

    def _locate(self, sample: Sample, table_split: str | None) -> None:
        matches, path = self.matches(sample.id), normalise_id(sample.id)
        if (split := sample.split or table_split) and self._split_folders:
            matches = self._in_own_split(path, matches, split)
        if ".." in path.split("/") and not self._stays_inside(path, matches):
            fix = "Name a folder that holds all the images, and give ids below it"
            sample.mark("outside_folder", f"{sample.id!r} climbs out of {self.folder}. {fix}", "fatal")
        elif not matches:
            sample.mark("missing", self.no_file_for(sample.id))
        elif len(matches) > 1:
            fix = "write the whole name, or name a folder that holds only one of them"
            sample.mark("ambiguous", f"{sample.id!r} matches {some(matches)}; {fix}")
        else:
            sample.path = os.path.join(self.folder, matches[0])

    def _in_own_split(self, path: str, matches: list[str], split: str) -> list[str]:
        """The 1.jpg of train.csv is train/1.jpg, and does not become test/1.jpg once that is gone."""
        splits = {name: self._split_folders.get(name.partition("/")[0]) for name in matches}
        if own := [name for name in matches if splits[name] == split]:
            return own
        # Where names are unique, a table may well share out the folders' images anew.
        is_left_with_tests = split == "train" and [top[:4].lower() for top in self._split_folders] == ["test"]
        if is_left_with_tests or split in self._splits_that_share_names:
            return [name for name in matches if not splits[name] or parts_of(name)[0] in parts_of(path)]
        return matches

    def _refuse_bare_names(self, samples: list[Sample]) -> None:
        """Where each id is a file's whole name, as in our own tables, a.jpg beside day2/b.jpg is not day2/a.jpg."""
        ids = [normalise_id(sample.id) for sample in samples]
        if not all(map(is_image_name, ids)):
            return
        written = {os.path.dirname(self._prefix + path) for path in ids if "/" in path and path in self._exact}
        for sample, path in zip(samples, ids, strict=True) if written else []:
            if "/" not in path and os.path.dirname(normalise_id(sample.path)) in written:
                sample.mark("missing", self.no_file_for(sample.id))
                sample.path = ""

    def _refuse_rivals(self, samples: list[Sample]) -> None:
        """A table's other ids can show that one which only ends like a file does not mean it."""
        by_their_ends = [each for each in samples if "/" in normalise_id(each.id) and not self._whole_matches(each.id)]
        if not by_their_ends:
            return
        shared = {sample.id: shared_parts(sample.id, sample.path) for sample in samples}
        claims: dict[str, set[str]] = defaultdict(set)
        for sample in samples:
            claims[sample.path].add(sample.id)
        # X/tuesday/a.jpg fits its file's folder too. So X/monday/b.jpg is not in that folder, or in X itself.
        beside = {parts_of(image_id)[:-count]: image_id for image_id, count in shared.items() if count > 1}
        for sample in by_their_ends:
            others = sorted(claims[sample.path] - {sample.id})
            rivals = [other for other in others if shared[other] >= shared[sample.id]]
            if shared[sample.id] == 1 and (above := parts_of(sample.id)[:-2]) in beside:
                rivals.append(beside[above])
            if rivals:
                doubt = f"{sample.path} ends alike, but beside the id {rivals[0]!r} it may be another image"
                sample.mark("missing", f"no file for {sample.id!r}: {doubt}")
                sample.path = ""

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
    def ends(self) -> PathEnds:
        return PathEnds(self.folder, self._stems)

    @cached_property
    def _split_folders(self) -> dict[str, str]:
        tops = {name.partition("/")[0] for name in self.files if "/" in name}
        return {top: split for top in tops if (split := split_in_name(top))}

    @cached_property
    def _splits_that_share_names(self) -> set[str]:
        sharing: set[str] = set()
        for names in self._loose.values():
            splits = {self._split_folders.get(name.partition("/")[0], "") for name in names} - {""}
            sharing |= splits if len(splits) > 1 else set()
        return sharing
