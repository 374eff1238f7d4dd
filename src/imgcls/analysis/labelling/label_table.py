"""`labels=`: the table of image_id,label that the page downloads, or that the user has made."""

from dataclasses import replace
from pathlib import Path

from ...data.editing.doubts import doubtful_classes
from ...data.listing.labels import read_labels
from ...data.listing.repeats import merge_repeats
from ...data.samples import Listing, Sample, raise_or_warn
from ...errors import UserError
from ...inference.inputs import locate_rows
from ...runs.folder import RunFolder
from ...tables.reader import read_table


def read_label_table(path: Path, folder: Path, task: str, encoding: str, classes: list[str]) -> list[Sample]:
    """It is read as `data.table` would be."""
    if path.name in ("queue.csv", "predictions.csv") and RunFolder(path.parent).config.exists():
        raise UserError(
            f"{path} holds the model's guesses, which are no labels. Give the file that the page downloads."
        )
    table = read_table(path, encoding)
    listing = Listing(locate_rows(table, folder, "image_id")[0])
    read_labels(listing, table, [table.position("label", "labels")], task, known_classes=classes)
    if task == "multiclass":
        if any("|" in name and name not in classes for sample in listing.samples for name in sample.labels):
            raise UserError(
                f"{path} has several labels in a cell. Add task=multilabel, or name such a class in classes=."
            )
        listing.samples = [sample for sample in listing.samples if sample.labels]
    merge_repeats(listing)
    if faults := [sample.fault.detail for sample in listing.samples if sample.fault]:
        raise UserError(
            "\n  ".join([f"labels={path} cannot be used as it is. Mend or remove these rows.", *faults[:20]])
        )
    raise_or_warn((replace(each, severity="warning") for each in doubtful_classes(listing, can_edit=False)), False)
    return listing.samples
