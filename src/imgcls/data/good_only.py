"""The labels of `model=good_only`: one class is normal, and every other is `unusual`, which is only ever scored."""

import os
from pathlib import Path

from ..errors import UserError, did_you_mean, some
from ..system.console import log
from .finder import find_images
from .options import DataOptions
from .samples import Listing, Sample

UNUSUAL = "unusual"


def list_loose_images(root: Path) -> Listing:
    """A folder with no class folders holds good images, whose class is its name."""
    names, findings = find_images(root)
    samples = [Sample(name, os.path.join(root, name), (root.stem,)) for name in names]
    return Listing(samples, findings=findings, class_parents=[root])


def keep_one_class(listing: Listing, normal: str, options: DataOptions, is_inherited: bool) -> None:
    """`normal` may be `auto`. Data that a trained model is scored on may lack that class."""
    if listing.several_labels or not listing.has_classes:
        raise UserError(
            "model=good_only needs one class for each image. Name a column of classes in data.label_column."
        )
    if not (is_inherited or options.val_fraction or options.fold is not None):
        raise UserError("model=good_only sets its threshold on validation images. Raise data.val_fraction above 0.")
    usable = [sample for sample in listing.samples if not sample.fault]
    classes = sorted({sample.labels[0] for sample in usable})
    trained = sorted({sample.labels[0] for sample in usable if sample.split not in ("val", "test")})
    if normal == "auto" and len(set(trained) - {UNUSUAL}) != 1:
        raise UserError(
            f"model=good_only learns from one class, and the training images have {some(trained)}. Name the good one "
            f"with model.normal=NAME; the others are then only scored. {listing.layout_help * (not trained)}"
        )
    normal = min(set(trained) - {UNUSUAL}) if normal == "auto" else normal
    if not is_inherited and (normal not in trained or normal == UNUSUAL):
        raise UserError(
            f"model.normal={normal} must name the good one of {some(trained)}.{did_you_mean(normal, trained)}"
        )
    if normal not in classes:
        log.warning(
            f"No image has the model's class {normal!r}, so all count as {UNUSUAL}. If one of {some(classes)} is the "
            f"good one, rename it: data.merge_classes='{{NAME:{normal}}}'."
        )
    elif others := [name for name in classes if name != normal]:
        log.info(
            f"Only {normal!r} is learned from. The images of {some(others)} count as {UNUSUAL}, and are only scored"
        )
    for sample in usable:
        sample.labels, sample.probabilities = (normal if sample.labels == (normal,) else UNUSUAL,), None
    listing.task, listing.classes, listing.only_scored = "binary", (normal, UNUSUAL), (UNUSUAL,)
    listing.findings = [finding for finding in listing.findings if finding.kind != "task"]
    listing.decisions["good_only"] = {"normal": normal}
