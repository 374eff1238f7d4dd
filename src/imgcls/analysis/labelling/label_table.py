"""`labels=`: the table of image_id,label that the page downloads, or that the user has made."""

from dataclasses import replace
from pathlib import Path

from ...data.detection.id_finder import ImageFinder
from ...data.detection.own_guesses import refuse_guesses
from ...data.editing.doubts import doubtful_classes
from ...data.listing.labels import read_labels
from ...data.listing.repeats import merge_repeats
from ...data.samples import Listing, Sample, raise_or_warn
from ...errors import UserError
from ...inference.inputs import locate_rows
from ...system.file_names import is_absolute_id, is_image_name, normalise_id
from ...tables.reader import read_table


def read_label_table(path: Path, folder: Path, task: str, encoding: str, classes: list[str]) -> list[Sample]:
    """It is read as `data.table` would be."""
    refuse_guesses(path, "Give the file that the page downloads.")
    table = read_table(path, encoding)
    ids, labels = (table.position(title, "labels") for title in ("image_id", "label"))
    listing = Listing(locate_rows(table, ImageFinder(folder), table.header[ids])[0])
    for sample in listing.samples:
        _require_whole_id(sample, folder)
    read_labels(listing, table, [labels], task, known_classes=classes)
    if task == "multiclass":
        if any("|" in name and name not in classes for sample in listing.samples for name in sample.labels):
            raise UserError(
                f"{path} has several labels in a cell. Add task=multilabel, or name such a class in classes=."
            )
        listing.samples = [sample for sample in listing.samples if sample.labels]
    merge_repeats(listing)
    # This command's own key is task=.
    if faults := [sample.fault.detail.replace("data.task=", "task=") for sample in listing.samples if sample.fault]:
        raise UserError(
            "\n  ".join([f"labels={path} cannot be used as it is. Mend or remove these rows.", *faults[:20]])
        )
    raise_or_warn((replace(each, severity="warning") for each in doubtful_classes(listing, can_edit=False)), False)
    return listing.samples


def _require_whole_id(sample: Sample, folder: Path) -> None:
    """The page writes each file's path below the folder. Its next download would make a looser match permanent."""
    if sample.path and is_image_name(sample.id) and not is_absolute_id(sample.id):
        found = Path(sample.path).relative_to(folder).as_posix()
        if normalise_id(sample.id) not in (normalise_id(found), normalise_id(f"{folder.name}/{found}")):
            sample.mark("missing", f"no file for {sample.id!r} in {folder}. If it means {found}, write that")
