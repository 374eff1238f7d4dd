"""The groups that a split must not part: the user's own, and images that look alike."""

from typing import NamedTuple

import numpy as np

from ...images.fingerprints import ImageSet
from ...runs.groups import connected_groups
from ...tables.cells import is_gap, same_name
from ..options import DataOptions
from ..samples import Sample
from ..store.images import ImageStore
from .look_alikes import LARGEST_NEAR_GROUP, find_duplicates


class Grouping(NamedTuple):
    """Some samples, and which of them belong together. Pairs are positions in the list of samples."""

    samples: list[Sample]
    store: ImageStore
    rows: np.ndarray  # each sample's row in the store
    numbers: np.ndarray  # each sample's group
    alike: np.ndarray  # the pairs that look alike
    identical: np.ndarray  # those of them whose files are the same
    unheld: int  # how many look-alikes are not held together, as there are too many of them


def find_groups(samples: list[Sample], store: ImageStore, rows: np.ndarray, options: DataOptions) -> Grouping:
    count, own = len(samples), own_pairs(samples)
    if not (options.group_duplicates and count):
        return Grouping(samples, store, rows, connected_groups(count, own), own[:0], own[:0], 0)
    facts, thumbnails = [store.facts[row] for row in rows], store.arrays["thumbnails"]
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
    numbers = connected_groups(count, np.concatenate([alike[held], own]))
    parted = alike[numbers[alike[:, 0]] != numbers[alike[:, 1]]]
    return Grouping(samples, store, rows, numbers, alike, alike[same_file], len(np.unique(parted)))


def seen_samples(samples: list[Sample], store: ImageStore, rows: np.ndarray, seen: ImageSet) -> np.ndarray:
    """For each sample, whether `seen` has it, a copy of it, or an image of its group, such as its patient."""
    if not seen or not samples:
        return np.zeros(len(samples), bool)
    groups = connected_groups(len(samples), own_pairs(samples))
    return np.isin(groups, groups[seen.holds(store.fingerprints(rows), [sample.id for sample in samples])])


def own_pairs(samples: list[Sample]) -> np.ndarray:
    """Pairs that join each group of `data.group_column`, however its name is spelt."""
    first: dict[object, int] = {}
    named = ((at, sample.group) for at, sample in enumerate(samples) if sample.group and not is_gap(sample.group))
    pairs = [(first.setdefault(same_name(group), at), at) for at, group in named]
    return np.array(pairs, int).reshape(-1, 2)
