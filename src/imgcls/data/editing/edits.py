"""Applies the edits to a listing, in their order."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

from ...errors import UserError, some
from ...spec import LONE, DataSpec
from ...system.console import log
from ...system.file_names import as_utf8
from ...system.files import existing_path
from ...tasks.targets import find_class
from ..detection.evident_groups import group_augmented_versions
from ..detection.pixel_order import settle_pixel_order
from ..options import DataOptions, Order
from ..samples import Finding, Listing, listed_classes, raise_or_warn
from .class_changes import drop_classes, merge_classes, order_classes, spell_alike
from .corrections import apply_corrections
from .doubts import doubtful_classes
from .exclusion import apply_exclusions
from .extra import add_extra
from .group_pattern import group_by_pattern

MAX_CLASSES = 10_000


def complete_listing(
    listing: Listing,
    options: DataOptions,
    images_folder: Path | None,
    inherited: Collection[str] = (),
    model: DataSpec | None = None,
) -> Listing:
    """Apply the keys that add, relabel and leave out samples to what a source listed.

    `inherited` names the keys that come from the checkpoint of `model`. The data may lack the classes that those name.
    """
    listing.task = listing.task if options.task == "auto" else options.task
    if listing.task == "targets" and not listing.targets:
        raise UserError("data.task=targets goes with a table. Name its columns with data=csv data.targets=[A,B].")
    if options.extra:
        add_extra(listing, options, images_folder)
    _require_utf8(listing)
    if order := settle_pixel_order(listing.samples, options.pixel_order, is_typed="pixel_order" not in inherited):
        listing.decisions["pixel_order"] = order
    merged = options.merge_classes or {}
    new_names = {
        target: {name: merged[typed] for typed, name in named.items()}
        for target, named in _find_classes(listing, merged, "merge_classes", inherited).items()
    }
    for name in new_names:
        with listing.editing(name) as target:
            merge_classes(target, new_names[name])
    stored = model.decisions if model else {}
    if normal := stored.get("good_only", {}).get("normal", options.normal):
        from ..good_only import UNUSUAL, keep_one_class

        listing.classes += (UNUSUAL,)  # which a correction may name
    if options.corrections:
        path = existing_path(options.corrections, "data.corrections")
        apply_corrections(listing, path, options.encoding, new_names)
    for name, named in _find_classes(listing, options.drop_classes, "drop_classes", inherited).items():
        with listing.editing(name) as target:
            drop_classes(target, list(named.values()))
    edits = {"merge_classes": dict(merged), "drop_classes": list(options.drop_classes)}
    listing.decisions |= {key: value for key, value in edits.items() if value}  # so that other data is read alike
    for name in listing.target_names:
        if listing.targets.get(name, listing).has_classes:
            with listing.editing(name) as target:
                spell_alike(target, model.by_target[name].classes if model and name in model.by_target else ())
    if options.exclude:
        apply_exclusions(listing, existing_path(options.exclude, "data.exclude"), options.encoding)
        log.info(f"data.exclude leaves out {len(listing.excluded):,} images")
    if normal:
        keep_one_class(listing, normal, options, is_inherited=bool(model))
    _order_grades(listing, options.class_order, must_be_whole="class_order" not in inherited)
    pattern = options.subject_pattern
    if not pattern and "subjects" not in listing.decisions:
        pattern = stored.get("subjects", {}).get("pattern")
    if pattern or "subjects" in listing.decisions:
        from ..subjects import complete_subjects

        complete_subjects(listing, pattern, options.pooling, is_inherited=not options.subject_pattern)
    elif options.pooling != "auto":
        raise UserError(
            "data.pooling joins a subject's images. Name the subjects with data.subject_column, or remove it."
        )
    if "subjects" in stored and "subjects" not in listing.decisions:
        log.warning(
            "The model joins the images of a subject, but nothing names the subjects here, so each image is scored "
            "alone. Set data.subject_column or data.subject_pattern."
        )
    if options.group_pattern:
        group_by_pattern(listing, options.group_pattern)
    elif options.group_column == "auto":
        group_augmented_versions(listing)
    for name in [] if options.classes_as_typed else listing.target_names:
        if (target := listing.of_target(name, listing.samples)).has_classes:
            listing.findings += doubtful_classes(target, name)
    listing.check_numbers()
    raise_or_warn(check_class_limit(listing), skip_bad_images=False)
    return listing


def _require_utf8(listing: Listing) -> None:
    """An id can do with %E9 for a byte in another encoding. A class needs its true name."""
    for sample in listing.samples:
        sample.id = as_utf8(sample.id)
    if unreadable := sorted(as_utf8(name) for name in listed_classes(listing) if as_utf8(name) != name):
        raise UserError(
            f"The classes {some(unreadable)} have names that are not UTF-8, as after unpacking a zip from Windows. "
            "Rename those folders or files, or convert their names, as with: convmv -r -f gbk -t utf8 --notest FOLDER"
        )


def _find_classes(
    listing: Listing, typed: Collection[str], key: str, inherited: Collection[str]
) -> dict[str, dict[str, str]]:
    """For each target that the key names classes of: each name as it was typed, with the class."""
    if not typed:
        return {}
    if not listing.has_classes:
        raise UserError(f"data.{key} needs classes, and the task is regression. Remove it.")
    targets = {name: listing.of_target(name, listing.samples) for name in listing.target_names}
    classes = {name: listed_classes(target) for name, target in targets.items() if target.has_classes}
    found: dict[str, dict[str, str]] = {}
    for each in typed:
        with suppress(UserError) if key in inherited else nullcontext():
            target, name = find_class(each, classes, f"data.{key}")
            found.setdefault(target, {})[each] = name
    return found


def _order_grades(listing: Listing, order: Mapping[str, Order] | Order, must_be_whole: bool) -> None:
    orders = order if isinstance(order, Mapping) else {LONE: order} if order else {}
    if orders.keys() - set(listing.target_names):
        raise UserError(
            "data.class_order is a list of grades. Under data.targets, it maps some of those columns to such lists, "
            "as in '{severity:[none,mild,severe]}'."
        )
    for name in listing.target_names:
        if name in orders or listing.targets.get(name, listing).task == "ordinal":
            with listing.editing(name) as target:
                order_classes(target, orders.get(name, ()), must_be_whole)
            if name != LONE:  # so that other data is read alike
                listing.decisions.setdefault("class_order", {})[name] = target.decisions["class_order"]


def check_class_limit(listing: Listing) -> list[Finding]:
    count = len({name for sample in listing.samples for name in listing.classes_of(sample)})
    if count <= MAX_CLASSES:
        return []
    fix = "Is the label column right? For a quantity, set data.task=regression."
    return [
        Finding("too_many_classes", f"{count:,} classes are over the limit of {MAX_CLASSES:,}. {fix}", severity="fatal")
    ]
