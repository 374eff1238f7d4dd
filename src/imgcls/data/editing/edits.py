"""Applies the edits to a listing, in their order."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from ...errors import UserError
from ...system.console import log
from ...system.files import existing_path
from ..detection.evident_groups import group_augmented_versions
from ..options import DataOptions, Order
from ..samples import Finding, Listing, raise_or_warn
from .class_changes import drop_classes, merge_classes, order_classes
from .corrections import apply_corrections
from .doubts import doubtful_classes
from .exclusion import apply_exclusions
from .extra import add_extra

MAX_CLASSES = 10_000


def complete_listing(
    listing: Listing, options: DataOptions, images_folder: Path | None, inherited: Collection[str] = ()
) -> Listing:
    """Apply the keys that add, relabel and leave out samples to what a source listed.

    `inherited` names the keys that come from a checkpoint. The data may lack the classes that those name.
    """
    listing.task = listing.task if options.task == "auto" else options.task
    if listing.task == "targets":
        _require_fit_for_targets(listing, options)
    if options.extra:
        add_extra(listing, options, images_folder)
    if options.merge_classes:
        merge_classes(listing, options.merge_classes, must_exist="merge_classes" not in inherited)
    if options.corrections:
        path = existing_path(options.corrections, "data.corrections")
        apply_corrections(listing, path, options.encoding, options.merge_classes or {})
    if options.drop_classes:
        drop_classes(listing, options.drop_classes, must_exist="drop_classes" not in inherited)
    if options.exclude:
        apply_exclusions(listing, existing_path(options.exclude, "data.exclude"), options.encoding)
        log.info(f"data.exclude leaves out {len(listing.excluded):,} images")
    _order_grades(listing, options.class_order, must_be_whole="class_order" not in inherited)
    if options.group_column == "auto":
        group_augmented_versions(listing)
    for column in [listing.of_target(name, listing.samples) for name in listing.targets] or [listing]:
        if column.has_classes and not options.classes_as_typed:
            listing.findings += doubtful_classes(column, can_edit=not listing.targets)
    listing.check_numbers()
    raise_or_warn(check_class_limit(listing), skip_bad_images=False)
    return listing


def _require_fit_for_targets(listing: Listing, options: DataOptions) -> None:
    if not listing.targets:
        raise UserError("data.task=targets goes with a table. Name its columns with data=csv data.targets=[A,B].")
    if used := [key for key in ("extra", "merge_classes", "drop_classes") if getattr(options, key)]:
        raise UserError(f"data.{used[0]} does not work with data.targets. Make that change in the table itself.")


def _order_grades(listing: Listing, order: Mapping[str, Order] | Order, must_be_whole: bool) -> None:
    if not listing.targets and not isinstance(order, Mapping):
        if order or listing.task == "ordinal":
            order_classes(listing, order, must_be_whole)
        return
    orders = order if isinstance(order, Mapping) else {}
    if (order and not orders) or not orders.keys() <= listing.targets.keys():
        raise UserError(
            "data.class_order is a list of grades. Under data.targets, it maps some of those columns to such lists, "
            "as in '{severity:[none,mild,severe]}'."
        )
    for name in listing.targets:
        column = listing.of_target(name, listing.samples)
        _order_grades(column, orders.get(name, ()), must_be_whole)
        listing.targets[name] = replace(column, samples=[])
        if "class_order" in column.decisions:  # so that other data is read alike
            listing.decisions.setdefault("class_order", {})[name] = column.decisions["class_order"]


def check_class_limit(listing: Listing) -> list[Finding]:
    count = len({name for sample in listing.samples for name in sample.classes})
    if not listing.has_classes or count <= MAX_CLASSES:
        return []
    fix = "Is the label column right? For a quantity, set data.task=regression."
    return [
        Finding("too_many_classes", f"{count:,} classes are over the limit of {MAX_CLASSES:,}. {fix}", severity="fatal")
    ]
