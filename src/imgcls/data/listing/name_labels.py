"""`data.label_pattern`: the class is in the file's name, as in `cat.0.jpg`."""

import os
import re
from pathlib import Path

from ...errors import UserError, some
from ...system.console import log
from ..detection.layout_advice import advise_on_folder, class_in_name
from ..samples import Listing, Sample, split_in_name


def label_by_name(listing: Listing, root: Path, names: list[str], label_pattern: str) -> None:
    """Add a sample for each of the images. Top folders that are named like splits are the splits."""
    try:
        pattern = re.compile(str(label_pattern))
    except re.error as error:
        raise UserError(f"data.label_pattern={label_pattern} is no regular expression: {error}.") from error
    splits = {folder: split_in_name(folder) for folder in {name.partition("/")[0] for name in names if "/" in name}}
    has_splits = "train" in splits.values()
    for name in names:
        split = splits.get(name.partition("/")[0]) if has_splits else None
        if split or not has_splits:
            label = class_in_name(pattern, name)
            listing.samples.append(Sample(name, os.path.join(root, name), (label,) if label else (), split))

    classes = {label for sample in listing.samples if sample.split != "test" for label in sample.labels}
    if names and not classes:
        tried = [sample.id for sample in listing.samples if sample.split != "test"]
        raise UserError(
            f"data.label_pattern={label_pattern} finds no class in the names of the images, such as {some(tried, 3)}. "
            f"Put the pattern in single quotes, so that the shell leaves it alone.{advise_on_folder(root, names)}"
        )
    # Test images are often only numbered, as 1.jpg or test_1.jpg.
    if not any(classes.intersection(sample.labels) for sample in listing.samples if sample.split == "test"):
        listing.samples = [sample for sample in listing.samples if sample.split != "test"]
    for sample in listing.samples:
        if not sample.labels:
            sample.mark("empty_label", "data.label_pattern finds no class in its name")
    listing.class_parents = [root / folder for folder, split in splits.items() if split] if has_splits else [root]
    listing.decisions["label_pattern"] = pattern.pattern
    log.info(f"data.label_pattern={pattern.pattern} finds {len(classes):,} classes in the names of the files")
