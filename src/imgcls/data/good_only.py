"""The labels of `model=good_only`: one class is normal, and every other is `unusual`, which is only ever scored."""

import os
from pathlib import Path

from ..errors import UserError, did_you_mean, some
from ..system.console import log
from .finder import find_images
from .options import DataOptions
from .samples import SPLIT_SPELLINGS, Finding, Listing, Sample

UNUSUAL = "unusual"


def add_loose_images(listing: Listing, root: Path, normal: str) -> None:
    """With no class folders to train on, the images in the root or in its train/ are good. Those in test/ may not be."""
    listed = {sample.id for sample in listing.samples}
    names = [name for name in find_images(root)[0] if name not in listed]
    in_train = [name for name in names if SPLIT_SPELLINGS.get(name.rpartition("/")[0].lower()) == "train"]
    if not (good := in_train or [name for name in names if "/" not in name]):
        return
    if normal == "auto" and listed:
        raise UserError(
            f"{root} has class folders, and {len(good):,} images in none of them, such as {good[0]}. Move those into a "
            "class folder, and name the good class with model.normal=NAME."
        )
    if any(sample.split in (None, "train") for sample in listing.samples):
        return
    log.info(f"The {len(good):,} images in {(root / good[0]).parent} are all taken for good")
    label = root.stem if normal == "auto" else normal
    listing.samples += [
        Sample(name, os.path.join(root, name), (label,), "train" if in_train else None) for name in good
    ]
    listing.findings = [finding for finding in listing.findings if finding.kind not in ("unlabelled", "empty_class")]
    if unused := sorted(set(names) - set(good)):
        detail = f"{len(unused):,} other images are in no class folder, and are not used ({some(unused, 3)})."
        listing.findings.append(Finding("unlabelled", f"{detail} After training, give them to imgcls predict."))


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
            f"with model.normal=NAME; the others are then only scored. If several are good, first join them, as in "
            f"data.merge_classes='{{day1:good,day2:good}}'. {listing.layout_help * (not trained)}"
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
