"""The groups that a split must not part: the user's own, look-alikes, and the shots of one object or scene."""

from typing import NamedTuple

import numpy as np

from ...images.fingerprints import ImageSet
from ...runs.groups import connected_groups
from ...tables.cells import is_gap, same_name
from ..options import DataOptions
from ..samples import Listing, Sample
from ..store.images import ImageStore
from .look_alikes import LARGEST_NEAR_GROUP, find_duplicates
from .series import Links, Series, find_series


class Grouping(NamedTuple):
    """Some samples, and which of them belong together. Pairs are positions in the list of samples."""

    samples: list[Sample]
    store: ImageStore
    rows: np.ndarray  # each sample's row in the store
    numbers: np.ndarray  # each sample's group
    kinds: list[str]  # what each sample's group has in common, as in `the column patient`; empty if it is alone
    close: np.ndarray  # each sample's group without second shots, which a split of the user's own may part
    alike: np.ndarray  # the pairs that look alike
    identical: np.ndarray  # those of them whose files are the same
    unheld: int  # how many look-alikes are not held together, as there are too many of them
    series: Series | None  # None where no second shots are looked for


def find_groups(
    samples: list[Sample], store: ImageStore, rows: np.ndarray, listing: Listing, options: DataOptions
) -> Grouping:
    count, own = len(samples), own_pairs(samples)
    alike = identical = held = own[:0]
    if options.group_duplicates and count:
        alike, identical, held = _find_look_alikes(store, rows, own)
    kind = (
        "a subject" if "subjects" in listing.decisions else "a picture" if "boxes" in listing.decisions else "a group"
    )
    links = [(listing.group_kind or kind, own), ("a picture", held)]
    close = connected_groups(count, np.concatenate([own, held]))

    series = None
    if options.group_shots and options.group_duplicates and count:
        series = find_series(samples, store.sketches(rows), listing, close, alike)
        links += series.held
    numbers = connected_groups(count, np.concatenate([pairs for _, pairs in links]))
    is_parted = numbers[alike[:, 0]] != numbers[alike[:, 1]]
    kinds, unheld = _name_kinds(numbers, links), len(np.unique(alike[is_parted]))
    return Grouping(samples, store, rows, numbers, kinds, close, alike, identical, unheld, series)


def seen_samples(samples: list[Sample], store: ImageStore, rows: np.ndarray, seen: ImageSet) -> np.ndarray:
    """For each sample, whether `seen` has it, a copy of it, or an image of its group, such as its patient."""
    if not seen or not samples:
        return np.zeros(len(samples), bool)
    groups = connected_groups(len(samples), own_pairs(samples))
    return np.isin(groups, groups[seen.holds(store.fingerprints(rows), [sample.id for sample in samples])])


def own_pairs(samples: list[Sample]) -> np.ndarray:
    """Pairs that join each group of `data.group_column`, however it is spelt, each subject, and a picture's boxes."""
    first: dict[object, int] = {}
    named = ((at, sample.group) for at, sample in enumerate(samples) if sample.group and not is_gap(sample.group))
    pairs = [(first.setdefault(same_name(group), at), at) for at, group in named]
    for at, sample in enumerate(samples):
        if sample.subject:
            pairs.append((first.setdefault(("subject", sample.subject), at), at))
        if sample.box:
            pairs.append((first.setdefault(("picture", sample.path), at), at))
    return np.array(pairs, int).reshape(-1, 2)


def _find_look_alikes(store: ImageStore, rows: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, ...]:
    """The pairs that look alike, those of them whose files are the same, and those that a split holds together."""
    count, facts, thumbnails = len(rows), [store.facts[row] for row in rows], store.arrays["thumbnails"]
    sides = np.array([min(fact.height, fact.width) for fact in facts])
    checksums = np.array([fact.checksum for fact in facts])

    alike = find_duplicates(thumbnails, rows, sides)
    # Under a fixed camera most images may form one group, which would leave nothing to validate on.
    largest = min(max(LARGEST_NEAR_GROUP, count / 4), count / 2)
    numbers = connected_groups(count, np.concatenate([alike, own]))
    held = np.bincount(numbers)[numbers[alike[:, 0]]] <= largest

    same_file = checksums[alike[:, 0]] == checksums[alike[:, 1]]
    held |= same_file
    held[~held] = [np.array_equal(*thumbnails[rows[pair]]) for pair in alike[~held]]  # the same pixels
    return alike, alike[same_file], alike[held]


def _name_kinds(numbers: np.ndarray, links: Links) -> list[str]:
    """A group is named after the kind of link that reaches the most of its images; of equals, the first."""
    names, reached = ["", *(kind for kind, _ in links)], [np.zeros(len(numbers), int)]
    for _, pairs in links:
        reached.append(np.bincount(numbers[np.unique(pairs[pairs[:, 0] != pairs[:, 1]])], minlength=len(numbers)))
    return [names[kind] for kind in np.argmax(reached, axis=0)[numbers]]
