"""Exclusion lists: text files of ids to leave out, one a line."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ..errors import some
from ..system.files import write_text
from .finder import normalise_id, without_suffix
from .samples import Finding, Listing
from .table_reader import read_text
from .table_writer import escape, unescape


def write_exclusions(path: Path, ids: Iterable[str]) -> None:
    text = "".join(f"{escape(image_id)}\n" for image_id in dict.fromkeys(ids) if image_id)
    write_text(path, text if text.isascii() else "\ufeff" + text)  # the mark overrides the table's data.encoding


def apply_exclusions(listing: Listing, path: Path, encoding: str) -> None:
    exact: dict[str, set[str]] = defaultdict(set)
    by_suffix: dict[str, set[str]] = defaultdict(set)
    by_file_name: dict[str, set[str]] = defaultdict(set)
    for sample in listing.samples:
        image_id, file = normalise_id(sample.id), normalise_id(sample.path)
        name = file.rpartition("/")[2]
        exact[image_id].add(sample.id)
        for spelling in (without_suffix(image_id), without_suffix(image_id) + Path(name).suffix, file):
            by_suffix[spelling].add(sample.id)
        for spelling in (name, without_suffix(name)):
            by_file_name[spelling].add(sample.id)

    excluded: set[str] = set()
    for number, line in enumerate(read_text(path, encoding).splitlines(), 1):
        if not line.strip():
            continue
        key = normalise_id(unescape(line.strip()))
        found = exact.get(key) or exact.get(normalise_id(line)) or by_suffix.get(key) or by_file_name.get(key) or set()
        where = f"{path.name}, line {number}: {line.strip()!r}"
        if len(found) > 1:
            detail = f"{where} could be {some(sorted(found))}. Write the whole id."
            listing.findings.append(Finding("ambiguous", detail, line, severity="fatal"))
        elif not found:
            listing.findings.append(Finding("unmatched_exclusion", f"{where} matches no image", line))
        excluded |= found
    listing.excluded = sorted(excluded)
    listing.samples = [sample for sample in listing.samples if sample.id not in excluded]
