"""What a data source lists: samples, and findings about them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from natsort import natsorted

from ..errors import UserError
from ..images.cutting import Box
from ..spec import LONE, about
from ..system.console import log
from ..tables.reader import Table
from ..tables.writer import NUMBER
from ..tasks.kinds import TASKS, Labels

SPLIT_SPELLINGS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "publictest"], "val"),
    **dict.fromkeys(["test", "testing", "privatetest"], "test"),
}
_LARGEST_NUMBER = 1e100  # sums of squared errors must stay finite
_SPLIT_WORDS = {
    "train": re.compile(r"\btrain|\btrn\b|^labell?ed$|^images tr$"),
    "val": re.compile(r"\bvalid|\b(val|dev)(set)?\b"),
    "test": re.compile(
        r"\b(test|unlabel|holdout)|\b(tst|pred(ict)?|eval(uation)?)\b|^(images ts|public|private|query|submission)$"
    ),
}
PART_NAME = re.compile(r"(images?|imgs?|part|batch|fold|shard)[ _-]?\d+$", re.IGNORECASE)


def split_in_name(name: str) -> str | None:
    """The split that a name such as `test1`, `train_images` or `ImagesVal` suggests."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    return next((split for split, word in _SPLIT_WORDS.items() if word.search(words)), None)


@dataclass(frozen=True, slots=True)
class Finding:
    """Something wrong with the data. A `skippable` one stops training unless `data.on_bad_image=skip`."""

    kind: str
    detail: str
    image_id: str = ""
    other_id: str = ""
    severity: Literal["warning", "skippable", "fatal"] = "warning"


@dataclass(slots=True)
class Sample:
    """One image, and what the source says of it."""

    id: str
    path: str
    labels: Labels  # class names, or one number as text
    split: str | None = None  # the user's own: train, val or test; or extra, which only ever trains
    fold: int | None = None  # the user's own
    group: str | None = None
    row: str = ""  # "train.csv, row 7", for messages
    fault: Finding | None = None  # why it cannot be used
    kept: tuple[str, ...] = ()  # its cells in the listing's kept_columns
    inputs: tuple[str, ...] = ()  # its cells in the listing's input_columns
    probabilities: dict[str, float] | None = None  # soft labels, which train in place of `labels`
    uncertain: tuple[str, ...] = ()  # in multi-label, the classes that count in no loss and no score
    targets: dict[str, Labels] | None = None  # under data.targets, in place of `labels`: those of each target
    series: str | None = None  # a group that is only guessed, so that a split of the user's own may part it
    subject: str | None = None  # the images of one subject have one label, and get one answer
    box: Box | None = None  # where the sample is only a part of the picture in `path`

    @property
    def source(self) -> str | Box:
        return self.box or self.path

    @property
    def by_target(self) -> dict[str, Labels]:
        return {LONE: self.labels} if self.targets is None else self.targets

    @property
    def all_labels(self) -> Labels:
        """To show, and to compare with another sample's."""
        return tuple(about(target, label) for target, labels in self.by_target.items() for label in labels)

    def set_probabilities(self, probabilities: dict[str, float], task: str) -> None:
        """The labels, which are scored and which the split keeps in proportion, become the likeliest ones."""
        self.probabilities = probabilities
        if TASKS[task].several_labels:
            self.labels = tuple(name for name, share in probabilities.items() if share > 0.5)
        else:
            self.labels = (max(probabilities, key=probabilities.__getitem__),)

    def mark(self, kind: str, detail: str, severity: Literal["skippable", "fatal"] = "skippable") -> None:
        self.fault = Finding(kind, f"{self.row or self.path}: {detail}", self.id, severity=severity)


class Correction(NamedTuple):
    """A row of a run's corrections.csv."""

    image_id: str
    label: str
    was: str
    target: str = ""  # its column, under data.targets


class RowReader(Protocol):
    """For a table whose rows are not simply whole images, each with an answer of its own."""

    def reshape(self, table: Table) -> Table:
        """So that it has a row for each sample."""

    def columns(self, table: Table) -> list[int]:
        """The positions of those that it reads, which are then no labels."""

    def read(self, table: Table, samples: list[Sample]) -> None:
        """Add to the samples, which have their files by now."""

    def finish(self, listing: "Listing") -> None:
        """Once all the tables are read."""


@dataclass
class Listing:
    """What `list_samples` returns."""

    samples: list[Sample]
    task: str = "multiclass"
    classes: tuple[str, ...] = ()  # where the source fixes them; else they come from the labels
    findings: list[Finding] = field(default_factory=list)
    class_parents: list[Path] = field(default_factory=list)  # a folder made in these would become a class
    excluded: list[str] = field(default_factory=list)  # the ids that data.exclude took out
    layout_help: str = ""  # ends the message when there are too few images or classes
    kept_columns: tuple[str, ...] = ()
    input_columns: tuple[str, ...] = ()
    input_kinds: dict[str, str] = field(default_factory=dict)  # of those whose kind is declared
    missing_values: tuple[str, ...] | None = ()  # cells that are gaps beside the usual ones; None finds them
    keeps_spellings: bool = False  # whether `male` and `Male` are two categories
    targets: dict[str, "Listing"] = field(default_factory=dict)  # under data.targets: each column's task and classes
    has_a_row_a_label: bool = False  # so an image is expected in several rows
    corrections: list[Correction] = field(default_factory=list)  # what data.corrections changed
    decisions: dict[str, Any] = field(default_factory=dict)  # for the DataSpec
    group_kind: str = ""  # what the samples of a group have in common, as in `the column patient`
    guessed_groups: bool = False  # whether no key named that
    series_kind: str = ""  # the same, for their series
    only_scored: tuple[str, ...] = ()  # classes whose images never train
    extra_readers: list[RowReader] = field(default_factory=list)  # for the tables of data.extra

    @property
    def has_classes(self) -> bool:
        return self.task != "regression"

    @property
    def several_labels(self) -> bool:
        return self.task in ("multilabel", "targets")

    @property
    def target_names(self) -> list[str]:
        return list(self.targets) or [LONE]

    def classes_of(self, sample: Sample) -> Labels:
        """Its labels without the numbers, named as in `all_labels`."""
        if not self.targets:  # the usual case, which a large set asks for millions of times
            return sample.labels if self.has_classes else ()
        with_classes = (name for name in self.target_names if self.targets.get(name, self).has_classes)
        return tuple(about(name, label) for name in with_classes for label in sample.by_target[name])

    def of_target(self, name: str, samples: list[Sample]) -> "Listing":
        """One target as a listing of its own, with these samples. For a named one they are copies."""
        if name != LONE:
            samples = [replace(sample, labels=sample.by_target[name], targets=None) for sample in samples]
        return replace(self.targets.get(name, self), samples=samples)

    @contextmanager
    def editing(self, name: str) -> Iterator["Listing"]:
        """The same with all samples, and what is changed in it is kept. A sample that it drops loses that label."""
        if name == LONE:
            yield self
            return
        target = self.of_target(name, self.samples)
        copies = list(target.samples)
        yield target
        kept = set(map(id, target.samples))
        for sample, copy in zip(self.samples, copies, strict=True):
            if (labels := copy.labels if id(copy) in kept else ()) != sample.by_target[name]:
                others = {other: own for other, own in sample.by_target.items() if other != name}
                sample.targets, sample.fault = others | {name: labels}, copy.fault
        self.samples = [sample for sample in self.samples if sample.fault or sample.all_labels]
        self.corrections += [correction._replace(target=name) for correction in target.corrections]
        self.targets[name] = replace(target, samples=[], corrections=[])

    def check_numbers(self) -> None:
        """Regression may be asked of any source, such as folders named by age."""
        for sample in [] if self.has_classes else (each for each in self.samples if each.labels):
            if not sample.fault and not NUMBER.fullmatch(sample.labels[0]):
                sample.mark("bad_label", f"{sample.labels[0]!r} is not a number, which regression needs")
            elif not sample.fault and abs(float(sample.labels[0])) > _LARGEST_NUMBER:
                sample.mark("bad_label", f"{sample.labels[0]} is over {_LARGEST_NUMBER:g}; use a larger unit")


def listed_classes(listing: Listing) -> set[str]:
    """Also those of the samples that cannot be used."""
    return {*listing.classes, *(name for sample in listing.samples for name in sample.labels)}


def class_names(listing: Listing) -> tuple[str, ...]:
    """Those that the source fixes, and then the other labels of its usable samples, in natural order."""
    if not listing.has_classes:
        return ()
    labels = {name for sample in listing.samples if not sample.fault for name in sample.labels}
    names = sorted(labels - set(listing.classes))
    ordered = sorted(names, key=float) if all(map(NUMBER.fullmatch, names)) else natsorted(names)
    return (*listing.classes, *ordered)


def raise_or_warn(findings: Iterable[Finding], skip_bad_images: bool, shown: int = 5) -> None:
    """Log the findings that allow training; refuse with all those that do not."""
    stopping: dict[str, list[Finding]] = defaultdict(list)
    allowed: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        (stopping if stops_training(finding, skip_bad_images) else allowed)[finding.kind].append(finding)
    for kind, group in allowed.items():
        log.warning(_describe(kind, group, shown))
    if stopping:
        lines = [_describe(kind, group, 10 * shown) for kind, group in stopping.items()]
        if any(finding.severity == "skippable" for group in stopping.values() for finding in group):
            lines.append("Mend these, or leave the bad images and rows out with data.on_bad_image=skip.")
        raise UserError("\n".join(["The data cannot be used as it is.", *lines]))


def stops_training(finding: Finding, skip_bad_images: bool) -> bool:
    return finding.severity == "fatal" or (finding.severity == "skippable" and not skip_bad_images)


def _describe(kind: str, findings: list[Finding], shown: int) -> str:
    if len(findings) == 1:
        return findings[0].detail
    lines = [f"{kind.replace('_', ' ')} ({len(findings):,}):", *(item.detail for item in findings[:shown])]
    if len(findings) > shown:
        lines.append(f"and {len(findings) - shown:,} more; `imgcls check` lists them all")
    return "\n  ".join(lines)
