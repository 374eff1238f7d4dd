"""`imgcls check`'s files: findings.csv, exclude.txt, the lists of groups and report.html."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.copies.confirm import confirm_copies
from ..data.copies.groups import own_pairs
from ..data.copies.leaks import across_splits, conflicts, placed
from ..data.datamodule import ImageDataModule
from ..data.editing.exclusion import write_exclusions
from ..data.preparing.inventory import Inventory
from ..data.preparing.prepared import PreparedData
from ..data.preparing.split_files import save_grouping
from ..data.samples import Finding, Listing, Sample, stops_training
from ..evaluation.basis import basis_of, describe_basis
from ..runs.folder import RunFolder
from ..runs.groups import connected_groups
from ..tables.writer import write_table
from ..tasks.targets import Tasks
from .copy_groups import groups_for_the_page, groups_of
from .page import write_page
from .pictures import augmented_samples, thumbnail
from .review import review_settings, room_for_pictures

_IMBALANCE = 5  # the largest class over the smallest
_SHOWN = 60  # findings of each kind on the page
_HELP = {
    "unreadable": "These files cannot be read. Replace them, or leave them out with data.on_bad_image=skip.",
    "missing": "These rows name files that cannot be found. Fix them, or leave them out with data.on_bad_image=skip.",
    "no_row": "These files are not in the table.",
    "duplicate": "These images are copies of another image. exclude.txt lists all but one copy of each picture.",
    "alike": "These look alike but differ in detail, so they are never excluded.",
    "alike_across_splits": "These look like scored images. Training withholds them, unless they are many, as under a fixed camera.",
    "conflicting_labels": "One picture has two labels, so at least one of them is wrong.",
    "leak": "These are copies of scored images, or in their groups. Training withholds them, and exclude.txt lists them.",
}


def write_check(run: RunFolder, data: ImageDataModule, inventory: Inventory, command: str) -> list[str]:
    """Write the files, and return a summary for the log."""
    preprocess = inventory.store.preprocess
    counts = _class_counts(inventory)
    copies = confirm_copies(inventory.store, inventory.rows, inventory.grouping.alike)
    # Training's findings about look-alikes give way to those that tell copies from the rest.
    certain = [finding for finding in inventory.findings if not _is_of_copies(finding)]
    findings = [*certain, *_copy_findings(inventory, copies), *_imbalance(counts)]
    rows = ((finding.kind, finding.image_id, finding.other_id, finding.detail) for finding in findings)
    write_table(run.path / "findings.csv", ["kind", "image_id", "other_id", "detail"], rows)
    spare = _worth_excluding(inventory, copies, findings)
    excluded = [*inventory.listing.excluded, *spare]
    write_exclusions(run.path / "exclude.txt", excluded)

    save_grouping(run, inventory, [inventory.splits])

    by_kind: dict[str, list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: finding.severity == "warning"):
        by_kind[finding.kind].append(finding)
    facts = [inventory.store.facts[row] for row in inventory.rows]
    splits = {split: count for split in ("train", "val", "test") if (count := inventory.splits.count(split))}
    has_pictures = "train" in splits and not preprocess.takes_points
    unmeasured = PreparedData(inventory, preprocess, inventory.spec.inputs, can_flip=False)
    review = review_settings(inventory.digest, Tasks(inventory.spec), inventory.listing, command, spare)
    write_page(
        run.report,
        "check.html",
        title=f"Data check: {data.name}",
        command=command,
        task=inventory.spec.task,
        splits=splits,
        bands=preprocess.bands,
        classes=counts,
        sizes=Counter(f"{fact.width}×{fact.height}" for fact in facts).most_common(),
        modes=Counter(fact.mode for fact in facts).most_common(),
        kinds=[_section(data, kind, group) for kind, group in by_kind.items()],
        excluded=len(excluded),
        review=review,
        gallery=groups_for_the_page(inventory, copies, set(spare), room_for_pictures(review)),
        augmented=[
            (thumbnail(p), label) for p, label in zip(*augmented_samples(unmeasured, data.augmentation), strict=True)
        ]
        if has_pictures
        else [],
    )
    sizes = ", ".join(f"{count:,} {split}" for split, count in splits.items())
    lines = [
        f"{len(facts):,} usable images ({sizes}); {inventory.spec.task}"
        + (f", {len(counts):,} classes" if counts else "")
    ]
    for split in [split for split in splits if split != "train"]:
        ids = [inventory.samples[at].id for at in inventory.indices(split)]
        lines.append(f"{split}: {describe_basis(basis_of(run, ids, 0)[0], len(ids), 0)}")
    lines += [f"{kind}: {len(group):,}. {_HELP.get(kind, group[0].detail)}" for kind, group in by_kind.items()]
    if excluded:
        lines.append(f"To leave out {len(excluded):,} bad images and copies: data.exclude={run.path / 'exclude.txt'}")
    return lines if findings else [*lines, "Nothing is wrong."]


def _class_counts(inventory: Inventory) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = {name: Counter() for name in inventory.spec.all_classes}
    for sample, split in zip(inventory.samples, inventory.splits, strict=True):
        for name in inventory.listing.classes_of(sample):
            counts[name][split] += 1
    return counts


def _imbalance(counts: dict[str, Counter[str]]) -> list[Finding]:
    sizes = sorted((by_split["train"], name) for name, by_split in counts.items() if by_split["train"])
    if not sizes or sizes[-1][0] < _IMBALANCE * sizes[0][0]:
        return []
    detail = (
        f"{sizes[-1][1]!r} has {sizes[-1][0]:,} training images, and {sizes[0][1]!r} {sizes[0][0]:,}. If the rare "
        "classes matter, set data.balance=true or loss.class_weights=balanced, and metric=macro_f1."
    )
    return [Finding("imbalance", detail)]


def _is_of_copies(finding: Finding) -> bool:
    """Without `other_id`, conflicting labels are those of one id that a table lists twice."""
    return finding.kind in ("conflicting_labels", "leak", "alike_across_splits") and bool(finding.other_id)


def _copy_findings(inventory: Inventory, copies: np.ndarray) -> Iterator[Finding]:
    ids = [sample.id for sample in inventory.samples]
    for first, second in copies:
        yield Finding("duplicate", f"{ids[second]} is a copy of {ids[first]}", ids[second], ids[first])
    yield from conflicts(inventory.samples, copies)

    splits = list(inventory.splits)  # as they would be, had nothing been withheld
    for at in inventory.withheld:
        splits[at] = "val" if inventory.samples[at].split == "val" else "train"
    leaks = dict(
        across_splits(splits, connected_groups(len(ids), np.concatenate([copies, own_pairs(inventory.samples)])))
    )
    for one, other in leaks.items():
        detail = f"{placed(inventory.samples, splits, one)} is a copy of {placed(inventory.samples, splits, other)}, or is in the same group"
        yield Finding("leak", detail, ids[one], ids[other])
    for one, other in across_splits(splits, inventory.grouping.close):
        if one not in leaks:
            detail = f"{placed(inventory.samples, splits, one)} looks like {placed(inventory.samples, splits, other)}"
            yield Finding("alike_across_splits", detail, ids[one], ids[other])

    copy_groups = connected_groups(len(ids), copies)
    named: set[int] = set()  # each image is named once, and not with each of its many look-alikes
    for first, second in inventory.grouping.alike:
        if copy_groups[first] != copy_groups[second] and not {first, second} <= named:
            named |= {first, second}
            yield Finding("alike", f"{ids[second]} looks like {ids[first]}", ids[second], ids[first])


def _worth_excluding(inventory: Inventory, copies: np.ndarray, findings: list[Finding]) -> list[str]:
    """What cannot be used; and all copies of a picture but one, or all of them where their labels differ."""
    samples = inventory.samples
    spare = [finding.image_id for finding in findings if finding.kind == "leak"]
    for members in groups_of(len(samples), copies):
        members.sort(key=lambda at: ["test", "val", "train", ""].index(inventory.splits[at]))
        agree = len({samples[at].all_labels for at in members}) == 1
        spare += [samples[at].id for at in members[agree:]]
    needed = _last_of_their_class(samples, inventory.listing, set(spare))
    ids = [*(fault.image_id for fault in inventory.faults), *spare]
    return [image_id for image_id in dict.fromkeys(ids) if image_id and image_id not in needed]


def _last_of_their_class(samples: list[Sample], listing: Listing, spare: set[str]) -> set[str]:
    """The ids among `spare` without which a class would have nothing to train on."""
    trainable = [sample for sample in samples if sample.split not in ("val", "test")]
    left = {name for sample in trainable if sample.id not in spare for name in listing.classes_of(sample)}
    return {sample.id for sample in trainable if sample.id in spare and not left.issuperset(listing.classes_of(sample))}


def _section(data: ImageDataModule, kind: str, findings: list[Finding]) -> dict[str, Any]:
    return {
        "kind": kind,
        "count": len(findings),
        "help": _HELP.get(kind, ""),
        "stops": any(stops_training(finding, data.options.on_bad_image == "skip") for finding in findings),
        "shown": [finding.detail for finding in findings[:_SHOWN]],
    }
