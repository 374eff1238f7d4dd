"""Seeded splits and folds that keep the class proportions and never part a group.

A sample's place comes from the seed and its id, never from the order of the listing. scikit-learn has no
split that is both stratified and grouped for any fraction, or for several labels.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence, Set

import numpy as np

from ...errors import UserError
from ..options import DataOptions
from ..samples import Listing, Sample


def assign_splits(
    samples: list[Sample], groups: Sequence[int], listing: Listing, options: DataOptions, seen: Set[int] = frozenset()
) -> list[str]:
    """`train`, `val` or `test` for each sample. The user's own split wins, except that folds recut val.

    `seen` are the groups that the starting weights have learned from. None of them is drawn to validate.
    """
    splits = _draw_splits(samples, groups, listing, options, seen)
    if not listing.only_scored:
        return splits
    # Each fold scores its own share of those.
    place = "val" if options.fold is None and not count_own_folds(samples) else ""
    return [
        place if split == "train" and sample.labels == listing.only_scored else split
        for sample, split in zip(samples, splits, strict=True)
    ]


def _draw_splits(
    samples: list[Sample], groups: Sequence[int], listing: Listing, options: DataOptions, seen: Set[int]
) -> list[str]:
    splits = ["test" if sample.split == "test" else "train" for sample in samples]
    pool = [at for at, sample in enumerate(samples) if sample.split not in ("test", "extra")]
    own_folds = count_own_folds(samples)
    if options.fold is not None and not own_folds:
        pool = [at for at in pool if groups[at] not in seen]
    pooled, pooled_groups = [samples[at] for at in pool], [groups[at] for at in pool]

    if options.fold is not None or (own_folds and options.val_fraction):
        fold, count = options.fold or 0, own_folds or options.folds
        if fold >= count:
            raise UserError(f"data.fold={fold} does not exist: the {count} folds count from 0 to {count - 1}.")
        folds: Sequence[int | None] = (
            [sample.fold for sample in pooled]
            if own_folds
            else _deal(pooled, pooled_groups, listing, [1 / count] * count, options.split_seed)
        )
        validates = [number == fold for number in folds]
    elif not options.val_fraction:
        return splits
    elif any(sample.split == "val" for sample in pooled):
        validates = [sample.split == "val" for sample in pooled]
    else:
        shares = [1 - options.val_fraction, options.val_fraction]
        validates = [part == 1 for part in _deal(pooled, pooled_groups, listing, shares, options.split_seed, seen)]
        validates = _keep_every_class_in_training(pooled, pooled_groups, listing, validates)

    for at, in_val in zip(pool, validates, strict=True):
        splits[at] = "val" if in_val else "train"
    return splits


def count_own_folds(samples: list[Sample]) -> int:
    return max((sample.fold + 1 for sample in samples if sample.fold is not None), default=0)


def strata(samples: list[Sample], listing: Listing) -> list[str]:
    """What a split keeps in proportion: a sample's rarest class, or the decile of its number."""
    if not listing.has_classes:
        values = np.array([float(sample.labels[0]) for sample in samples])
        return [str(decile) for decile in np.sort(values).searchsorted(values) * 10 // len(values)]
    classes = [listing.classes_of(sample) for sample in samples]
    counts = Counter(name for own in classes for name in own)
    return [min(own, key=lambda name: (counts[name], name), default="") for own in classes]


def in_turns(samples: list[Sample], listing: Listing) -> np.ndarray:
    """A shuffled order that takes from the classes in turn, so that its start has the rare ones too."""
    order = np.random.default_rng(0).permutation(len(samples))
    stratum_of, taken, turns = strata(samples, listing), Counter[str](), []
    for at in order:
        turns.append(taken[stratum_of[at]])
        taken[stratum_of[at]] += 1
    return order[np.argsort(turns, kind="stable")]


def balanced_odds(samples: list[Sample], listing: Listing) -> np.ndarray:
    """The odds of drawing each sample that make every class as likely as the others."""
    classes = strata(samples, listing)
    sizes = Counter(classes)
    return np.array([1 / (sizes[name] * len(sizes)) for name in classes])


def _deal(
    samples: list[Sample],
    groups: Sequence[int],
    listing: Listing,
    shares: list[float],
    seed: int,
    in_first_part: Set[int] = frozenset(),
) -> list[int]:
    """Deal whole groups to parts of the given shares, one stratum after another."""
    stratum_of = strata(samples, listing)
    sizes = Counter(stratum_of)
    members: dict[int, list[int]] = defaultdict(list)
    for at, group in enumerate(groups):
        members[group].append(at)
    by_stratum: dict[str, list[list[int]]] = defaultdict(list)
    for member in members.values():
        by_stratum[min((stratum_of[at] for at in member), key=lambda name: (sizes[name], name))].append(member)

    def largest_first_then_shuffled(member: list[int]) -> tuple[int, bytes]:
        return -len(member), hashlib.sha1(ascii((seed, min(samples[at].id for at in member))).encode()).digest()

    parts = [0] * len(samples)
    owed = [0.0] * len(shares)  # what rounding has kept from each part so far
    for _, stratum in sorted(by_stratum.items()):
        stratum.sort(key=largest_first_then_shuffled)
        total = sum(map(len, stratum))
        wanted = [max(share * total + debt, 1e-9) for share, debt in zip(shares, owed, strict=True)]
        stratum = [member for member in stratum if groups[member[0]] not in in_first_part]
        sizes_to_deal = [len(member) for member in stratum]
        picks, filled = _apportion(sizes_to_deal, wanted, total - sum(sizes_to_deal))
        owed = [debt + share * total - got for debt, share, got in zip(owed, shares, filled, strict=True)]
        # Single images go in unbroken runs, so that adding or excluding one moves few others.
        grouped = sum(len(member) > 1 for member in stratum)
        for member, part in zip(stratum, picks[:grouped] + sorted(picks[grouped:]), strict=True):
            for at in member:
                parts[at] = part
    return parts


def _apportion(sizes: list[int], wanted: list[float], in_first_part: int) -> tuple[list[int], list[int]]:
    """Give each group to the part that it would fill least (the Sainte-Laguë rule)."""
    picks, filled = [], [in_first_part] + [0] * (len(wanted) - 1)
    for size in sizes:
        fullness = [(got + size / 2) / want for got, want in zip(filled, wanted, strict=True)]
        picks.append(fullness.index(min(fullness)))
        filled[picks[-1]] += size
    return picks, filled


def _keep_every_class_in_training(
    samples: list[Sample], groups: Sequence[int], listing: Listing, validates: list[bool]
) -> list[bool]:
    trained = {
        name for sample, held in zip(samples, validates, strict=True) if not held for name in listing.classes_of(sample)
    }
    moved = set()
    for sample, group in sorted(zip(samples, groups, strict=True), key=lambda pair: pair[0].id):
        if not trained.issuperset(classes := listing.classes_of(sample)):
            trained.update(classes)
            moved.add(group)
    return [held and group not in moved for held, group in zip(validates, groups, strict=True)]
