"""`data.group_column=auto`: the groups that a column, or the names of augmented files, tie together."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ...system.console import log
from ...tables.cells import is_missing
from ..samples import Listing

_SUBJECTS = (
    "patient|pat|subject|subj|participant|person|individual|user|writer|author|driver|speaker|animal|lesion|case|study|"
    "exam|visit|series|scan|specimen|slide|video|clip|sequence|seq|scene|session|track|group"
)
_SUBJECT_TITLE = re.compile(
    rf"({_SUBJECTS})( (u?id|no|nr|num|number|code|name|key))?|.* u?u?id|({_SUBJECTS}|p)u?id|mrn"
)
_LABEL_WORD = re.compile(r"class|label|categ|target|type|species|fold|split")
_FEWEST_GROUPS = 5
_FEWEST_GROUPS_OF_NUMBERS = 20  # fewer may be the numbers themselves, in other words
_MOST_MIXED, _LEAST_EVIDENCE = 0.1, 8  # a share of the rows that chance would mix, and a count of those
_AUGMENTED_NAME = re.compile(r"([^/\\]+)\.rf\.[0-9a-f]{32}\.\w+$")  # Roboflow's: the photo's name, and a version's code


def may_name_subjects(title: str) -> bool:
    """Such as patient, PatientID and lesion_id, but not class_id."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", title)).lower()
    return bool(_SUBJECT_TITLE.fullmatch(words)) and not _LABEL_WORD.search(words)


def group_by_subject(listing: Listing, columns: dict[str, list[str]]) -> None:
    """`columns` have a cell for each sample. Of those that hold subjects, the one with the largest groups is used."""
    found = []
    for title, cells in columns.items():
        if _are_subjects(subjects := _as_subjects(cells), listing):
            found.append((len(set(subjects)) + subjects.count(None), title, subjects))
    if found:
        _, title, subjects = min(found)
        _set_groups(listing, subjects, f"a value of {title}")


def series_by_column(listing: Listing, columns: Iterable[tuple[str, list[str]]]) -> None:
    """A column of any name holds objects, such as houses, if the rows of each value have one label."""
    labels = [sample.all_labels for sample in listing.samples]
    classes = [listing.classes_of(sample) for sample in listing.samples]
    chance_of_mixing = 1 - sum((count / len(labels)) ** 2 for count in Counter(labels).values())
    fewest = _FEWEST_GROUPS if any(classes) else _FEWEST_GROUPS_OF_NUMBERS
    found = []
    for place, (title, cells) in enumerate(columns):
        values = _as_subjects(cells)
        first: dict[str, int] = {}
        repeats = [(first[value], at) for at, value in enumerate(values) if value and first.setdefault(value, at) != at]
        mixed, by_chance = sum(labels[one] != labels[other] for one, other in repeats), chance_of_mixing * len(repeats)
        if len(first) < fewest or by_chance < _LEAST_EVIDENCE or mixed > _MOST_MIXED * by_chance:
            continue
        values_in_class = Counter(classes[at] for at in first.values())
        if 2 * sum(values_in_class[own] > 1 for own in classes) > len(classes):  # else it names the classes again
            found.append(((mixed / by_chance, -len(repeats), place), title, values))
    if found:
        _, title, values = min(found)
        for sample, value in zip(listing.samples, values, strict=True):
            sample.series = value
        listing.series_kind = f"a value of {title}"


def group_augmented_versions(listing: Listing) -> None:
    """Photos of two classes may both have been called 1.jpg, so the labels are part of a group's name."""
    if any(sample.group for sample in listing.samples):
        return
    matches = [".rf." in sample.path and _AUGMENTED_NAME.search(sample.path) for sample in listing.samples]
    photos = [
        f"{name[1]} {each.all_labels}" if name else None for name, each in zip(matches, listing.samples, strict=True)
    ]
    if max(Counter(filter(None, photos)).values(), default=0) > 1:
        _set_groups(listing, photos, "a photo that Roboflow augmented")


def _as_subjects(cells: list[str]) -> list[str | None]:
    subjects = {cell: None if is_missing(cell) or cell == "-1" else cell for cell in set(cells)}
    return [subjects[cell] for cell in cells]


def _are_subjects(subjects: Sequence[str | None], listing: Listing) -> bool:
    """They repeat, there are enough to split, and they are not the classes or a coarser kind of class."""
    images = {(subject, sample.path) for subject, sample in zip(subjects, listing.samples, strict=True) if subject}
    sizes = Counter(subject for subject, _ in images)
    if len(sizes) < _FEWEST_GROUPS or not 1 < max(sizes.values()) <= len(subjects) / 2:
        return False
    of_label: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for subject, sample in zip(subjects, listing.samples, strict=True):
        of_label[sample.labels].add(subject or sample.id)
    spread = sum(len(of_label[sample.labels]) > 1 for sample in listing.samples)
    return listing.several_labels or not listing.has_classes or 2 * spread > len(subjects)


def _set_groups(listing: Listing, groups: Sequence[str | None], kind: str) -> None:
    for sample, group in zip(listing.samples, groups, strict=True):
        sample.group = group
    listing.group_kind, listing.guessed_groups = kind, True
    count = len(set(groups) - {None})
    log.info(f"data.group_column=auto: the images form {count:,} groups that share {kind}. No split will part them")
