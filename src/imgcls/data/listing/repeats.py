"""Rows of a table that name the same image."""

from collections import defaultdict

from ...errors import some
from ..samples import Finding, Listing, Sample


def join_rows_of_one_image(samples: list[Sample]) -> None:
    """For a table with a row for each label: every row of an image gets all of its labels."""
    labels: dict[object, set[str]] = defaultdict(set)
    for sample in samples:
        labels[sample.source or sample.id].update(sample.labels)
    for sample in samples:
        sample.labels = tuple(sorted(labels[sample.source or sample.id]))


def merge_repeats(listing: Listing, advice: str = "") -> None:
    """Keep the first row of each image. A later one that disagrees with it is a fault, which `advice` may explain."""
    first_rows: dict[object, Sample] = {}
    kept = []
    for sample in listing.samples:
        first = sample if sample.fault else first_rows.setdefault(sample.source, sample)
        if first is sample:
            kept.append(sample)
        elif (first.by_target, first.probabilities, first.uncertain) != (
            sample.by_target,
            sample.probabilities,
            sample.uncertain,
        ):
            clash = f"{sample.id!r} is {some(sample.all_labels)}, but {some(first.all_labels)} in {first.row}"
            or_else = "" if listing.task != "multiclass" else "; or if both labels are right, set data.task=multilabel"
            sample.mark("conflicting_labels", f"{clash}. {advice or f'Keep one of the rows{or_else}'}", "fatal")
            kept.append(sample)
        elif any(getattr(first, name) != getattr(sample, name) for name in ("split", "fold", "group", "subject")):
            other = "subject" if first.subject != sample.subject else "split or group"
            sample.mark("repeated_id", f"{sample.id!r} has another {other} in {first.row}. Keep one", "fatal")
            kept.append(sample)
        elif not listing.has_a_row_a_label:
            detail = f"{sample.row}: {sample.id!r} is also in {first.row}, and is used once"
            listing.findings.append(Finding("repeated_id", detail, sample.id, first.id))
    listing.samples = kept
