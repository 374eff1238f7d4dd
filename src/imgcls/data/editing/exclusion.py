"""Exclusion lists: text files of ids to leave out, one a line."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...errors import some
from ...system.file_names import normalise_id, without_suffix
from ...system.files import write_text
from ...tables.text import read_text
from ...tables.writer import escape, unescape
from ..samples import Finding, Listing, Sample


def write_exclusions(path: Path, ids: Iterable[str]) -> None:
    text = "".join(f"{escape(image_id)}\n" for image_id in dict.fromkeys(ids) if image_id)
    write_text(path, text if text.isascii() else "\ufeff" + text)  # the mark overrides the table's data.encoding


class IdIndex:
    """Finds samples by their ids as a user may write them: whole, without the extension, or by the file's name.

    `written` is the whole list of ids that will be looked up.
    """

    def __init__(self, samples: Sequence[Sample], written: Iterable[str]) -> None:
        self._exact: dict[str, set[str]] = defaultdict(set)
        self._by_suffix: dict[str, set[str]] = defaultdict(set)
        self._by_file_name: dict[str, set[str]] = defaultdict(set)
        # We write whole ids. Where there is a sign of those, a.jpg is one too, and is not day2/a.jpg.
        with_folders = {normalise_id(each.id) for each in samples if "/" in normalise_id(each.id)}
        are_whole = any("/" not in normalise_id(each.id) for each in samples) or any(
            normalise_id(text.strip()) in with_folders for text in written
        )
        for sample in samples:
            image_id, file = normalise_id(sample.id), normalise_id(sample.path)
            name = file.rpartition("/")[2]
            self._exact[image_id].add(sample.id)
            for spelling in (without_suffix(image_id), without_suffix(image_id) + Path(name).suffix, file):
                self._by_suffix[spelling].add(sample.id)
            if not (are_whole and image_id in with_folders):
                for spelling in (name, without_suffix(name)):
                    self._by_file_name[spelling].add(sample.id)

    def matches(self, text: str) -> set[str]:
        key = normalise_id(unescape(text.strip()))
        exact = self._exact.get(key) or self._exact.get(normalise_id(text))
        return (exact or self._by_suffix.get(key) or self._by_file_name.get(key) or set()) if key else set()


def apply_exclusions(listing: Listing, path: Path, encoding: str) -> None:
    lines = read_text(path, encoding).splitlines()
    index = IdIndex(listing.samples, lines)
    excluded: set[str] = set()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        found = index.matches(line)
        where = f"{path.name}, line {number}: {line.strip()!r}"
        if len(found) > 1:
            detail = f"{where} could be {some(sorted(found))}. Write the whole id."
            listing.findings.append(Finding("ambiguous", detail, line, severity="fatal"))
        elif not found:
            listing.findings.append(Finding("unmatched_exclusion", f"{where} matches no image", line))
        excluded |= found
    listing.excluded = sorted(excluded)
    listing.samples = [sample for sample in listing.samples if sample.id not in excluded]
