"""Exclusion lists: text files of ids to leave out, one a line."""

from collections import defaultdict
from collections.abc import Iterable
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
    """Finds samples by their ids as a user may write them: whole, without the extension, or by the file's name."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._exact: dict[str, set[str]] = defaultdict(set)
        self._by_suffix: dict[str, set[str]] = defaultdict(set)
        self._by_file_name: dict[str, set[str]] = defaultdict(set)
        for sample in samples:
            image_id, file = normalise_id(sample.id), normalise_id(sample.path)
            name = file.rpartition("/")[2]
            self._exact[image_id].add(sample.id)
            for spelling in (without_suffix(image_id), without_suffix(image_id) + Path(name).suffix, file):
                self._by_suffix[spelling].add(sample.id)
            for spelling in (name, without_suffix(name)):
                self._by_file_name[spelling].add(sample.id)

    def matches(self, text: str) -> set[str]:
        key = normalise_id(unescape(text.strip()))
        exact = self._exact.get(key) or self._exact.get(normalise_id(text))
        return (exact or self._by_suffix.get(key) or self._by_file_name.get(key) or set()) if key else set()


def apply_exclusions(listing: Listing, path: Path, encoding: str) -> None:
    index = IdIndex(listing.samples)
    excluded: set[str] = set()
    for number, line in enumerate(read_text(path, encoding).splitlines(), 1):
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
