"""From a listing to usable, grouped and split samples, with everything that is wrong with them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from natsort import natsorted

from ..errors import did_you_mean, some
from ..spec import DataSpec
from ..system.console import log
from ..system.files import existing_path
from .cache import ImageStore
from .groups import find_groups
from .options import DataOptions
from .samples import Finding, Listing, Sample, raise_or_warn
from .splits import assign_splits
from .table_writer import NUMBER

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
        self.corrections = listing.corrections
        self.faults = [sample.fault for sample in listing.samples if sample.fault]
        self.samples = [sample for sample in readable if not sample.fault]
        self.rows = np.array([row for row, sample in enumerate(readable) if not sample.fault], int)

        self.grouping = find_groups(self.samples, store, self.rows, options)
        self.groups = self.grouping.numbers
        self.splits = assign_splits(self.samples, self.groups.tolist(), self.numeric, options)
        self.findings = [*listing.findings, *self.faults]
        if len(self.grouping.alike) or any(sample.group for sample in self.samples):
            from .leaks import copy_findings, withhold_extra_copies

            self.findings += withhold_extra_copies(self)
            self.findings += copy_findings(self)
        self.spec = self._make_spec(listing)
        self.findings += [*self._size_findings(listing, options), *self._loss_findings()]
        if not self.numeric:
            self.findings += self._class_findings()
        elif options.balance:
            detail = "data.balance=true needs classes, and the task is regression. Remove it."
            self.findings.append(Finding("task", detail, severity="fatal"))
        self.columns = {}
        if listing.kept_columns:
            from .kept_columns import read_columns

            self.columns = read_columns(self.samples, listing.kept_columns)

    @cached_property
    def digest(self) -> str:
        """Of the ids, labels, split and image content, but not of where the files are."""
        checksums = [self.store.facts[row].checksum for row in self.rows]
        described = [(sample.id, sample.labels + sample.kept) for sample in self.samples], self.splits, checksums
        doubts = [(sample.probabilities, sample.uncertain) for sample in self.samples]
        return hashlib.sha256(ascii((described, doubts) if any(map(any, doubts)) else described).encode()).hexdigest()

    def describe(self) -> str:
        counts = [f"{self.splits.count(split):,} {split}" for split in ("train", "val", "test") if split in self.splits]
        text = f"Data: {', '.join(counts)}; {self.spec.task}"
        if classes := self.spec.classes:
            text += f", {len(classes):,} classes ({some(classes, 12)})"
        if shared := int((np.bincount(self.groups)[self.groups] > 1).sum()):
            text += f". {shared:,} images look like others or share a group, and no split of ours parts a group"
        return text

    def indices(self, split: str) -> np.ndarray:
        return np.flatnonzero(np.array(self.splits) == split)

    def _make_spec(self, listing: Listing) -> DataSpec:
        if self.numeric:
            values = [float(self.samples[at].labels[0]) for at in self.indices("train")] or [0.0]
            return DataSpec(listing.task, (), float(np.mean(values)), float(np.std(values)) or 1.0, listing.decisions)
        return DataSpec(listing.task, class_names(listing), decisions=listing.decisions)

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

    def _loss_findings(self) -> Iterator[Finding]:
        losers: dict[str, list[str]] = defaultdict(list)
        for sample, row in zip(self.samples, self.rows, strict=True):
            if lost := self.store.facts[row].lost:
                losers[lost].append(sample.id)
        for lost, ids in losers.items():
            yield Finding("lost_content", f"In {len(ids):,} images ({some(ids, 3)}): {lost}.", ids[0])


def complete_listing(
    listing: Listing, options: DataOptions, images_folder: Path | None, inherited: Collection[str] = ()
) -> Listing:
    """Apply the keys that add, relabel and leave out samples to what a source listed.

    `inherited` names the keys that come from a checkpoint. The data may lack the classes that those name.
    """
    listing.task = listing.task if options.task == "auto" else options.task
    if options.extra:
        from .extra import add_extra

        add_extra(listing, options, images_folder)
    if options.merge_classes:
        from .class_changes import merge_classes

        merge_classes(listing, options.merge_classes, must_exist="merge_classes" not in inherited)
    if options.corrections:
        from .corrections import apply_corrections

        path = existing_path(options.corrections, "data.corrections")
        apply_corrections(listing, path, options.encoding, options.merge_classes or {})
    if options.drop_classes:
        from .class_changes import drop_classes

        drop_classes(listing, options.drop_classes, must_exist="drop_classes" not in inherited)
    if options.exclude:
        from .exclusion import apply_exclusions

        apply_exclusions(listing, existing_path(options.exclude, "data.exclude"), options.encoding)
        log.info(f"data.exclude leaves out {len(listing.excluded):,} images")
    listing.check_numbers()
    raise_or_warn(check_class_limit(listing), skip_bad_images=False)
    return listing


def class_names(listing: Listing) -> tuple[str, ...]:
    """Those that the source fixes, and then the other labels of its usable samples, in natural order."""
    if listing.task == "regression":
        return ()
    labels = {name for sample in listing.samples if not sample.fault for name in sample.labels}
    names = sorted(labels - set(listing.classes))
    ordered = sorted(names, key=float) if all(map(NUMBER.fullmatch, names)) else natsorted(names)
    return (*listing.classes, *ordered)


def check_class_limit(listing: Listing) -> list[Finding]:
    count = len({name for sample in listing.samples for name in sample.labels})
    if listing.task == "regression" or count <= MAX_CLASSES:
        return []
    fix = "Is the label column right? For a quantity, set data.task=regression."
    return [
        Finding("too_many_classes", f"{count:,} classes are over the limit of {MAX_CLASSES:,}. {fix}", severity="fatal")
    ]
