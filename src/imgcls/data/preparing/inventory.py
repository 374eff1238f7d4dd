"""From a listing to usable, grouped and split samples, with everything that is wrong with them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...errors import did_you_mean, some
from ...images.fingerprints import ImageSet
from ...images.picture import loses_bands
from ...spec import DataSpec, InputColumn
from ...tasks.input_columns import describe_gaps
from ...tasks.targets import Tasks
from ..copies.groups import find_groups, seen_samples
from ..copies.leaks import copy_findings, tied_to, withhold_extra_copies
from ..options import DataOptions
from ..samples import Finding, Listing, Sample, class_names
from ..store.images import ImageStore
from .input_columns import cells_of, give_away_findings, measure_columns
from .splits import assign_splits, count_own_folds
from .targets import encode_targets


class Inventory:
    """`samples`, `rows` (of the store), `splits` and `groups` run in step. A sample that is not used has no split."""

    def __init__(
        self,
        listing: Listing,
        store: ImageStore,
        options: DataOptions,
        seen: ImageSet,
        stored_split: Mapping[str, str] | None = None,
        input_columns: tuple[InputColumn, ...] = (),
    ) -> None:
        """`store` has a row for each sample that has no fault yet. `seen` is what the starting weights learned from.

        `stored_split` is that of a run that is resumed, which takes the place of drawing one.
        """
        readable = [sample for sample in listing.samples if not sample.fault]
        for sample, facts in zip(readable, store.facts, strict=True):
            if facts.error:
                sample.mark("unreadable", f"{sample.id!r}: {facts.error}" if sample.row else facts.error)
        self.listing, self.store, self.seen = listing, store, seen
        self.faults = [sample.fault for sample in listing.samples if sample.fault]
        self.samples = [sample for sample in readable if not sample.fault]
        self.rows = np.array([row for row, sample in enumerate(readable) if not sample.fault], int)

        self.grouping = find_groups(self.samples, store, self.rows, listing, options)
        self.groups = self.grouping.numbers
        self.draws_val = not count_own_folds(self.samples) and (
            options.fold is not None or all(sample.split != "val" for sample in self.samples)
        )
        self.is_seen = seen_samples(self.samples, store, self.rows, seen)
        self.splits, self.withheld = self.split(options)
        self.findings = [*listing.findings, *self.faults, *withhold_extra_copies(self.grouping, self.splits)]
        self.assigned = list(self.splits)  # before any scored image is left out
        self._leave_out_seen()
        if stored_split and self._fits(stored_split, options):
            self._follow(stored_split)
        self.left_out = Counter(was for was, split in zip(self.assigned, self.splits, strict=True) if not split)
        self.findings += copy_findings(self.grouping, self.splits, self.withheld)
        self.spec = self._make_spec(listing, input_columns)
        self.findings += [
            *self._size_findings(listing, options),
            *self._loss_findings(),
            *self._target_findings(listing),
        ]
        if listing.has_classes:
            self.findings += self._class_findings()
        elif options.balance:
            detail = "data.balance=true needs classes, and the task is regression. Remove it."
            self.findings.append(Finding("task", detail, severity="fatal"))
        self.input_cells = cells_of(self.samples, listing.input_columns)
        if self.spec.inputs:
            tasks, training = Tasks(self.spec), [self.samples[at] for at in self.indices("train")]
            cells = cells_of(training, listing.input_columns)
            groups = self.groups[self.indices("train")]
            self.findings += give_away_findings(tasks, encode_targets(tasks, training), cells, groups)
            self.findings += [
                Finding("column_gaps", line) for line in describe_gaps(self.spec.inputs, self.input_cells)
            ]

    def split(self, options: DataOptions) -> tuple[list[str], dict[int, int]]:
        """Each sample's split. And those that are withheld, each with the scored sample that it would give away."""
        withheld = tied_to(self.grouping, np.array([sample.split == "test" for sample in self.samples], bool))
        kept = [at for at in range(len(self.samples)) if at not in withheld]
        seen_groups = set(self.groups[self.is_seen].tolist())
        splits = np.full(len(self.samples), "", object)
        splits[kept] = assign_splits(
            [self.samples[at] for at in kept], self.groups[kept].tolist(), self.listing, options, seen_groups
        )
        withheld |= {
            at: other for at, other in tied_to(self.grouping, splits == "val").items() if splits[at] == "train"
        }
        splits[list(withheld)] = ""
        return splits.tolist(), withheld

    def second_shots(self, splits: Sequence[str]) -> dict[int, int]:
        """Under these splits, the scored samples that have a second shot in training, each with that shot."""
        if not (series := self.grouping.series):
            return {}
        # A split of ours parts likely shots only where they are too many to be one object.
        is_users = np.isin(splits, ["test"] if self.draws_val else ["test", "val"])
        shots = series.shots_among(np.array(splits) == "train", counts_likely=is_users)
        return {at: other for at, other in shots.items() if splits[at]}

    def _leave_out_seen(self) -> None:
        """No score counts what the starting weights have learned from, or a copy of what training will."""
        learned = self.seen | self.images_of(self.indices("train"))
        for at in np.flatnonzero(seen_samples(self.samples, self.store, self.rows, learned)):
            if self.splits[at] != "train":
                self.splits[at] = ""

    def _fits(self, stored_split: Mapping[str, str], options: DataOptions) -> bool:
        """Not if images are gone, or if the user has changed a split of their own. The digest then shows that."""
        assigned = {sample.id: split for sample, split in zip(self.samples, self.assigned, strict=True)}
        if not stored_split.keys() <= assigned.keys():
            return False
        own = {sample.split for sample in self.samples if sample.split == "test" or options.fold is None}
        if count_own_folds(self.samples):
            own.add("val")
        if "test" in own and "test" not in stored_split.values():  # a column of 0, 1 and 2 may have been read as folds
            return True
        moves = {(split, assigned[image_id]) for image_id, split in stored_split.items() if assigned[image_id]}
        return not any(was != now and ("test" in (was, now) or "val" in own) for was, now in moves)

    def _follow(self, stored_split: Mapping[str, str]) -> None:
        """It lists only the images that the run used. Any other test image was left out, and is not withheld."""
        for at, sample in enumerate(self.samples):
            was_left_out = sample.split == "test" or not self.splits[at]
            self.splits[at] = stored_split.get(sample.id, "")
            self.assigned[at] = self.splits[at] or (self.assigned[at] if was_left_out else "")
        self.withheld = {at: other for at, other in self.withheld.items() if not self.splits[at]}

    @cached_property
    def digest(self) -> str:
        """Of the ids, labels, split and image content, but not of where the files are."""
        checksums = self.checksums(np.arange(len(self.samples)))
        described = (
            [(sample.id, sample.all_labels + sample.kept + sample.inputs) for sample in self.samples],
            self.assigned,
            checksums,
        )
        doubts = [(sample.probabilities, sample.uncertain) for sample in self.samples]
        return hashlib.sha256(ascii((described, doubts) if any(map(any, doubts)) else described).encode()).hexdigest()

    def checksums(self, indices: np.ndarray) -> list[int]:
        return [self.store.facts[row].checksum for row in self.rows[indices]]

    def images_of(self, indices: np.ndarray) -> ImageSet:
        """Points are no pictures, and have no copies."""
        is_points = self.store.preprocess.takes_points
        return ImageSet() if is_points else ImageSet(self.store.fingerprints(self.rows[indices]))

    def describe(self) -> str:
        counts = [f"{self.splits.count(split):,} {split}" for split in ("train", "val", "test") if split in self.splits]
        text = f"Data: {', '.join(counts)}; {self.spec.task}"
        if self.spec.targets:
            text += f" {', '.join(f'{name} ({own.task})' for name, own in self.spec.targets.items())}"
        elif classes := self.spec.classes:
            text += f", {len(classes):,} classes ({some(classes, 12)})"
        if self.spec.inputs:
            kinds = (f"{each.name} ({each.kind})" for each in self.spec.inputs)
            text += f"; inputs {', '.join(kinds)}"
        if shared := int((np.bincount(self.groups)[self.groups] > 1).sum()):
            text += f". {shared:,} images share a group, a picture or a scene with others, and no split of ours parts a group"
        if self.withheld:
            text += f". {len(self.withheld):,} images are withheld, as they would give scored ones away"
        if (copies := self.left_out["val"] + self.left_out["test"]) and not self.is_seen.any():
            text += f". {copies:,} more are left out of the scores, as they are copies of training images"
        if learned := int(self.is_seen.sum()):
            text += f". The starting weights or the teacher have learned from {learned:,} images, which no score counts"
        return text

    def indices(self, split: str) -> np.ndarray:
        return np.flatnonzero(np.array(self.splits) == split)

    def _make_spec(self, listing: Listing, inputs: tuple[InputColumn, ...]) -> DataSpec:
        training = [self.samples[at] for at in self.indices("train")]
        targets = {
            name: _spec_of(listing.of_target(name, self.samples), listing.of_target(name, training).samples)
            for name in listing.targets
        }
        if tuple(column.name for column in inputs) != listing.input_columns:
            inputs = measure_columns(cells_of(training, listing.input_columns), listing) if training else ()
        spec = _spec_of(listing, training)
        return replace(spec, targets=targets, inputs=inputs)

    def _target_findings(self, listing: Listing) -> Iterator[Finding]:
        for name, own in self.spec.targets.items():
            for split in {"train", "val"} & set(self.splits):
                if not any(self.samples[at].by_target[name] for at in self.indices(split)):
                    detail = f"No {split} image has a label for {name}. Add some, or remove it from data.targets."
                    yield Finding("too_few", detail, severity="fatal")
            if (own.task != "regression" and len(own.classes) < 2) or (own.task == "binary" and len(own.classes) > 2):
                detail = f"{name} is {own.task}, and has the classes {some(own.classes)}. Change it in data.targets."
                yield Finding("task", detail, severity="fatal")

    def _size_findings(self, listing: Listing, options: DataOptions) -> Iterator[Finding]:
        classes = self.spec.classes
        found = f"Found {len(self.samples):,} usable images" + (
            f", in the classes: {some(classes)}." if classes else "."
        )
        wants_val = options.val_fraction or options.fold is not None
        if 2 * len(self.withheld) > len(self.withheld) + self.splits.count("train") and listing.guessed_groups:
            detail = (
                f"Most training images share {listing.group_kind} with scored ones. If they are of the same subjects, "
                "split the data by subject. If they are not, or are meant to be, set data.group_column=null."
            )
            yield Finding("parted_groups", detail, severity="fatal")
        elif "train" not in self.splits and self.withheld:
            detail = (
                "Every training image is a copy of a validation or test image, or is in its group, so no score could "
                "be believed. Split the data so that copies and groups stay together, or let the project split it."
            )
            yield Finding("parted_groups", detail, severity="fatal")
        elif "train" not in self.splits:
            yield Finding("too_few", f"{found} None is left to train on. {listing.layout_help}", severity="fatal")
        elif listing.has_classes and not listing.targets and len(classes) < 2:
            fix = listing.layout_help
            if "model=good_only" not in fix:
                fix = f"If these are all good, and you want to find unusual ones, set model=good_only. {fix}"
            yield Finding("too_few", f"{found} Training needs two classes. {fix}", severity="fatal")
        elif listing.task == "binary" and len(classes) > 2:
            yield Finding("task", f"{found} data.task=binary takes two; use multiclass.", severity="fatal")
        elif "val" not in self.splits and wants_val and self.is_seen.any():
            detail = (
                "No image is left to validate on: the starting weights, or the teacher, have learned from "
                f"{self.is_seen.sum():,} of these {len(self.samples):,}. Add new images, or train without validation: "
                "data.val_fraction=0, and no folds."
            )
            yield Finding("all_seen", detail, severity="fatal")
        elif "val" not in self.splits and self.left_out["val"]:
            detail = (
                "Every validation image is a copy of a training image, so it can give no score. Keep copies together "
                "with data.group_duplicates=true, or train without validation: data.val_fraction=0."
            )
            yield Finding("all_seen", detail, severity="fatal")
        elif "val" not in self.splits and wants_val:
            fix = "Add images, use fewer data.folds, or train without validation: data.val_fraction=0."
            detail = f"{found} They form {len(set(self.groups)):,} groups, too few to validate on any. {fix}"
            yield Finding("too_few", detail, severity="fatal")

    def _class_findings(self) -> Iterator[Finding]:
        classes_of = self.listing.classes_of
        known = Counter(
            name for sample in self.samples if sample.split in (None, "train", "extra") for name in classes_of(sample)
        )
        known.update(dict.fromkeys(self.listing.only_scored, 2))  # training needs none of these
        strangers: dict[str, Sample] = {}
        for sample, split in zip(self.samples, self.splits, strict=True):
            if split in ("val", "test") and known:
                strangers |= {name: sample for name in classes_of(sample) if name not in known}
        for name, sample in strangers.items():
            detail = (
                f"{sample.row or sample.path}: {sample.split} has the class {name!r}, which training lacks "
                f"(it has {some(known)}).{did_you_mean(name, known)} Rename it, or add training images of it."
            )
            yield Finding("unknown_class", detail, sample.id, severity="fatal")
        for name in self.spec.all_classes:
            if known[name] < 2 and name not in strangers:
                yield Finding("tiny_class", f"The class {name!r} has {'one image' if known[name] else 'no images'}.")

    def _loss_findings(self) -> Iterator[Finding]:
        losers: dict[str, list[str]] = defaultdict(list)
        for sample, row in zip(self.samples, self.rows, strict=True):
            if lost := self.store.facts[row].lost:
                losers[lost].append(sample.id)
        for lost, ids in losers.items():
            detail = f"In {len(ids):,} images ({some(ids, 3)}): {lost}."
            if loses_bands(lost) and not self.store.preprocess.allows_loss:
                yield Finding(
                    "lost_content",
                    f"{detail} To accept the loss, set data.on_lost_content=warn.",
                    ids[0],
                    severity="fatal",
                )
            else:
                yield Finding("lost_content", detail, ids[0])


def _spec_of(listing: Listing, training: list[Sample]) -> DataSpec:
    classes, training = class_names(listing), [sample for sample in training if sample.labels]
    if listing.task == "ordinal":
        place = {name: at for at, name in enumerate(classes)}
        mean = float(np.mean([place[sample.labels[0]] for sample in training] or [0]))
        return DataSpec(listing.task, classes, round(mean, 2), decisions=listing.decisions)
    if listing.has_classes:
        return DataSpec(listing.task, classes, decisions=listing.decisions)
    values = [float(sample.labels[0]) for sample in training] or [0.0]
    return DataSpec(listing.task, (), float(np.mean(values)), float(np.std(values)) or 1.0, listing.decisions)
