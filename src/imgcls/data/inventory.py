"""From a listing to usable, grouped and split samples, with everything that is wrong with them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
from natsort import natsorted

from ..errors import did_you_mean, some
from ..spec import DataSpec
from .cache import ImageStore
from .duplicates import connect, find_duplicates
from .options import DataOptions
from .samples import Finding, Listing, Sample
from .splits import assign_splits
from .tables import NUMBER

MAX_CLASSES = 10_000


class Inventory:
    """`samples`, `rows` (of the store), `splits` and `groups` run in step."""

    def __init__(self, listing: Listing, store: ImageStore, options: DataOptions) -> None:
        """`store` has a row for each of the listing's samples that has no fault yet."""
        readable = [sample for sample in listing.samples if not sample.fault]
        for sample, facts in zip(readable, store.facts, strict=True):
            if facts.error:
                sample.mark("unreadable", f"{sample.id!r}: {facts.error}" if sample.row else facts.error)
        self.store, self.numeric = store, listing.task == "regression"
        self.faults = [sample.fault for sample in listing.samples if sample.fault]
        self.samples = [sample for sample in readable if not sample.fault]
        self.rows = np.array([row for row, sample in enumerate(readable) if not sample.fault], int)

        self.copies = self._find_copies() if options.group_duplicates else np.empty((0, 2), int)
        self.copy_groups = connect(len(self.samples), self.copies)
        self.groups = connect(len(self.samples), np.concatenate([self.copies, self._pairs_in_own_groups()]))
        self.splits = assign_splits(self.samples, self.groups.tolist(), self.numeric, options)
        self.findings = [*listing.findings, *self.faults, *self._withhold_extra_copies()]
        self.spec = self._make_spec(listing)
        self.findings += [*self._size_findings(listing, options), *self._copy_findings(), *self._depth_findings()]
        if not self.numeric:
            self.findings += self._class_findings()

    def indices(self, split: str) -> np.ndarray:
        return np.flatnonzero(np.array(self.splits) == split)

    def _find_copies(self) -> np.ndarray:
        sides = np.array([min(self.store.facts[row].height, self.store.facts[row].width) for row in self.rows])
        return find_duplicates(self.store.arrays["thumbnails"], self.rows, sides)

    def _pairs_in_own_groups(self) -> np.ndarray:
        first: dict[str, int] = {}
        pairs = [(first.setdefault(sample.group, at), at) for at, sample in enumerate(self.samples) if sample.group]
        return np.array(pairs, int).reshape(-1, 2)

    def _withhold_extra_copies(self) -> Iterator[Finding]:
        held_out = {self.groups[at]: at for at, split in enumerate(self.splits) if split != "train"}
        for at, sample in enumerate(self.samples):
            if sample.split == "extra" and self.groups[at] in held_out:
                self.splits[at] = ""
                other = self.samples[held_out[self.groups[at]]].id
                detail = f"The extra image {sample.id!r} is left out: it repeats {other!r}, which is scored"
                yield Finding("extra_is_held_out", detail, sample.id, other)

    def _make_spec(self, listing: Listing) -> DataSpec:
        if self.numeric:
            values = [float(self.samples[at].labels[0]) for at in self.indices("train")] or [0.0]
            return DataSpec(listing.task, (), float(np.mean(values)), float(np.std(values)) or 1.0)
        names = sorted({name for sample in self.samples for name in sample.labels} - set(listing.classes))
        ordered = sorted(names, key=float) if all(map(NUMBER.fullmatch, names)) else natsorted(names)
        return DataSpec(listing.task, (*listing.classes, *ordered))

    def _size_findings(self, listing: Listing, options: DataOptions) -> Iterator[Finding]:
        classes = self.spec.classes
        found = f"Found {len(self.samples):,} usable images" + (
            f", in the classes: {some(classes)}." if classes else "."
        )
        if "train" not in self.splits:
            yield Finding("too_few", f"{found} None is left to train on. {listing.layout_help}", severity="fatal")
        elif not self.numeric and len(classes) < 2:
            yield Finding("too_few", f"{found} Training needs two classes. {listing.layout_help}", severity="fatal")
        elif listing.task == "binary" and len(classes) > 2:
            yield Finding("task", f"{found} data.task=binary takes two; use multiclass.", severity="fatal")
        elif "val" not in self.splits and (options.val_fraction or options.fold is not None):
            fix = "Add images, use fewer data.folds, or train without validation: data.val_fraction=0."
            detail = f"{found} They form {len(set(self.groups)):,} groups, too few to validate on any. {fix}"
            yield Finding("too_few", detail, severity="fatal")

    def _class_findings(self) -> Iterator[Finding]:
        known = Counter(
            name for sample in self.samples if sample.split in (None, "train", "extra") for name in sample.labels
        )
        strangers: dict[str, Sample] = {}
        for sample, split in zip(self.samples, self.splits, strict=True):
            if split in ("val", "test") and known:
                strangers |= {name: sample for name in sample.labels if name not in known}
        for name, sample in strangers.items():
            detail = (
                f"{sample.row or sample.path}: {sample.split} has the class {name!r}, which training lacks "
                f"(it has {some(known)}).{did_you_mean(name, known)} Rename it, or add training images of it."
            )
            yield Finding("unknown_class", detail, sample.id, severity="fatal")
        for name in self.spec.classes:
            if known[name] < 2 and name not in strangers:
                yield Finding("tiny_class", f"The class {name!r} has {'one image' if known[name] else 'no images'}.")

    def _copy_findings(self) -> Iterator[Finding]:
        for first, second in self.copies:
            one, other = self.samples[second], self.samples[first]
            yield Finding("duplicate", f"{one.id} is a copy of {other.id}", one.id, other.id)
            if one.labels != other.labels:
                detail = f"{one.id} is {some(one.labels)}, but its copy {other.id} is {some(other.labels)}"
                yield Finding("conflicting_labels", detail, one.id, other.id)
        members: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        sizes = np.bincount(self.groups)
        for sample, group, split in zip(self.samples, self.groups, self.splits, strict=True):
            if sizes[group] > 1 and split:
                members[group][split].append(sample.id)
        for by_split in members.values():
            *earlier, last = (split for split in ("train", "val", "test") if split in by_split)
            for split in earlier:
                for image_id in by_split[split]:
                    other_id = by_split[last][0]
                    detail = f"{image_id} ({split}) is a copy, or in the group, of {other_id} ({last})"
                    yield Finding("leak", detail, image_id, other_id)

    def _depth_findings(self) -> Iterator[Finding]:
        deep = [facts for facts in self.store.facts if facts.mode.startswith("I")]
        if deep and max(facts.brightest for facts in deep) <= 16:
            detail = f"The {len(deep):,} 16-bit images are nearly black. If they hold 12-bit data, multiply it by 16."
            yield Finding("dark_images", detail)


def check_class_limit(listing: Listing) -> list[Finding]:
    count = len({name for sample in listing.samples for name in sample.labels})
    if listing.task == "regression" or count <= MAX_CLASSES:
        return []
    fix = "Is the label column right? For a quantity, set data.task=regression."
    return [
        Finding("too_many_classes", f"{count:,} classes are over the limit of {MAX_CLASSES:,}. {fix}", severity="fatal")
    ]
