"""Subjects: images that have one label together. docs/subjects.md says how to delete this part.

The exported script gets a copy of the functions at the end.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..errors import UserError, some
from ..runs.folder import RunFolder
from ..runs.groups import read_subjects
from ..system.console import log
from ..tables.cells import is_gap
from ..tables.reader import Table
from .samples import Finding, Listing, Sample

ROW = "(row)"  # the title of the column that names each row, where the table has none


class SubjectRows:
    """A `RowReader`. `column` names each row's subject. Or `views` are several columns of images, and a row is a subject."""

    def __init__(self, column: str | None, views: Sequence[str] = (), prefix: str = "data.") -> None:
        self.column, self.views, self.prefix = column, list(views), prefix

    def reshape(self, table: Table) -> Table:
        """A row for each view, whose id stands in the first of the columns."""
        if not self.views:
            return table
        places = [table.position(title, f"{self.prefix}id_column") for title in self.views]
        others = [at for at in range(len(table.header)) if at not in places]
        photos = photos_in_rows([table.column(at) for at in places])
        return replace(
            table,
            header=[table.header[places[0]], *(table.header[at] for at in others), ROW],
            rows=[[photo, *(table.rows[row][at] for at in others), name] for row, photo, name in photos],
            numbers=[table.numbers[row] for row, _, _ in photos],
        )

    def columns(self, table: Table) -> list[int]:
        """The first of them names the subjects."""
        titles = [title for title in (self.column, self.views and ROW) if title]
        return [table.position(str(title), f"{self.prefix}subject_column") for title in titles]

    def read(self, table: Table, samples: list[Sample]) -> None:
        place = self.columns(table)[0]
        names = subjects_in_column([sample.id for sample in samples], table.column(place), table.header[place])
        for sample, name in zip(samples, names, strict=True):
            sample.subject = name

    def finish(self, listing: Listing) -> None:
        listing.decisions["subjects"] = {"column": self.column, "views": self.views}


def complete_subjects(listing: Listing, pattern: str | None, pooling: str, is_inherited: bool) -> None:
    """Find the subjects by the pattern, if there is one, and give each one label. A model's own pattern may not fit."""
    samples = [sample for sample in listing.samples if sample.split != "extra"]
    if pattern and "subjects" in listing.decisions:
        raise UserError("data.subject_pattern and the table's columns both say what the subjects are. Remove one.")
    if pattern:
        ids = [sample.id for sample in samples]
        if is_inherited and not any(re.search(pattern, image_id) for image_id in ids):
            return
        for sample, name in zip(samples, subjects_in_ids(ids, pattern, "data.subject_pattern"), strict=True):
            sample.subject = name
    listing.decisions["subjects"] = listing.decisions.get("subjects", {}) | {"pattern": pattern, "pooling": pooling}

    members: dict[str, list[Sample]] = defaultdict(list)
    for sample in (sample for sample in samples if not sample.fault):
        members[str(sample.subject)].append(sample)
    corrected = {(correction.image_id, correction.target) for correction in listing.corrections}
    for name, own in members.items():
        _share_corrections(own, corrected)
        if other := next((sample for sample in own if sample.by_target != own[0].by_target), None):
            detail = (
                f"The subject {name!r} has several labels: {own[0].id} is {some(own[0].all_labels)}, and {other.id} is "
                f"{some(other.all_labels)}. Give each of its images the subject's label, or tell two subjects apart. "
                "If each image has a label of its own, name these as groups: data.group_column or data.group_pattern."
            )
            listing.findings.append(Finding("conflicting_labels", detail, other.id, own[0].id, "fatal"))
    log.info(f"{sum(map(len, members.values())):,} images form {len(members):,} subjects")


def _share_corrections(samples: list[Sample], corrected: set[tuple[str, str]]) -> None:
    """The correction of one image holds for its subject. Those that contradict each other stay, and are refused."""
    for target in samples[0].by_target:
        if mended := next((sample for sample in samples if (sample.id, target) in corrected), None):
            for sample in (sample for sample in samples if (sample.id, target) not in corrected):
                if sample.targets is None:
                    sample.labels, sample.probabilities, sample.uncertain = mended.labels, None, ()
                else:
                    sample.targets = sample.targets | {target: mended.by_target[target]}


def namesakes_in_training(runs: Sequence[RunFolder], samples: Sequence[Sample]) -> dict[str, str]:
    """The images whose subject has the name of one that a run trained on, each with an image of that one."""
    trained: dict[str | None, str] = {}
    for run in (run for run in runs if run.split.exists()):
        subjects = read_subjects(run)
        ids = [image_id for image_id, split in run.read_splits().items() if split == "train"]
        # A subject that is only named after its first photo says nothing about another table.
        trained |= {subjects[each]: each for each in ids if each in subjects and subjects[each] not in subjects}
    return {sample.id: trained[sample.subject] for sample in samples if sample.subject in trained}


def views_in(header: Sequence[str], settings: Mapping[str, Any]) -> list[str]:
    """The model's columns of images, if the table has any of them. Part of them would give other answers."""
    views = list(settings.get("views", ()))
    missing = [title for title in views if title not in header]
    if 0 < len(missing) < len(views):
        raise UserError(
            f"The model joins the photos in {some(views)}, and the table has no column {some(missing)}. It has "
            f"{some(header, 30)}. Rename a column, or add one with empty cells."
        )
    return [] if missing else views


def subjects_in_column(ids: Sequence[str], cells: Sequence[str], title: str) -> list[str]:
    named = [cell for cell in cells if not is_gap(cell)]
    if len(set(named)) == len(named) > 1 and len(cells) >= 1.5 * len(named) and not is_gap(cells[0]):
        raise UserError(
            f"No two rows have the same {title}, and {len(cells) - len(named):,} have none, as if the cells of a "
            "subject were merged. Write the subject in each of its rows."
        )
    return subject_names(ids, cells)


def photos_in_rows(views: Sequence[Sequence[str]]) -> list[tuple[int, str, str]]:
    """Each photo's row, its id, and a name for its row, which is the row's first photo."""
    found, uses = [], Counter[str]()
    for row, cells in enumerate(zip(*views, strict=True)):
        photos = [cell for cell in cells if not is_gap(cell)] or [""]  # a row with none is reported as a missing file
        uses[photos[0]] += 1
        name = photos[0] if uses[photos[0]] == 1 else f"{photos[0]} ({uses[photos[0]]})"
        found += [(row, photo, name) for photo in dict.fromkeys(photos)]
    return found


def subjects_in_ids(ids: Sequence[str], pattern: str, key: str) -> list[str]:
    """What the pattern's parentheses match, or else all that it matches."""
    try:
        matches = [re.search(pattern, image_id) for image_id in ids]
    except re.error as error:
        raise UserError(f"{key}={pattern} is no regular expression: {error}.") from error
    if ids and not any(matches):
        raise UserError(
            f"{key}={pattern} matches none of the ids, such as {some(ids, 3)}. An id has no part of the path that "
            "leads to the folder you gave. In a shell, the pattern needs single quotes."
        )
    return subject_names(ids, ["/".join(match.groups("") or [match[0]]) if match else "" for match in matches])


def subject_names(ids: Sequence[str], cells: Sequence[str]) -> list[str]:
    """An image with no subject is one by itself."""
    taken = set(cells)
    alone = [f"image {image_id}" if image_id in taken else image_id for image_id in ids]
    return [own if is_gap(cell) else cell for own, cell in zip(alone, cells, strict=True)]
