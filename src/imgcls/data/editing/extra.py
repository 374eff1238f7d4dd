"""`data.extra`: more tables or folders, such as pseudo-labels, that only ever train."""

from pathlib import Path
from typing import Any

from ...containers.paths import is_folder
from ...errors import UserError, did_you_mean, some
from ...system.console import log
from ...system.files import existing_path
from ...tables.reader import Table, read_table
from ..detection.columns import NoFilesError, is_prediction_file
from ..detection.sources import TableSource, packed_sources
from ..listing.folders import class_folder_names, list_folder
from ..listing.tables import TableKeys, list_tables
from ..options import DataOptions
from ..samples import Listing, listed_classes

_KEYS = {"table", "images", "id_column", "label_column", "class_depth"}


def add_extra(listing: Listing, options: DataOptions, images: Path | None) -> None:
    """`images` is the main table's folder: where an extra table's ids lead unless it names its own."""
    entries = options.extra if isinstance(options.extra, list) else [options.extra]
    paths = {sample.source for sample in listing.samples}
    ids = {sample.id for sample in listing.samples}
    classes = {*listed_classes(listing), *(name for sample in listing.samples for name in listing.classes_of(sample))}
    classes.update((options.merge_classes or {}).values(), options.drop_classes)
    for number, entry in enumerate(entries, 1):
        extra = _list_entry(entry if isinstance(entry, dict) else {"table": entry}, listing, classes, options, images)
        if not extra.samples:
            raise UserError(f"data.extra: {entry} holds no labelled images. {extra.layout_help}")
        labels = {name for sample in extra.samples for name in sample.probabilities or listing.classes_of(sample)}
        if strangers := sorted(labels - classes):
            raise UserError(
                f"data.extra: {entry} has the class {some(map(repr, strangers))}, which the data lacks and could not "
                f"score.{did_you_mean(strangers[0], classes)} Rename or remove it."
            )
        listing.findings += [finding for finding in extra.findings if finding.kind != "no_row"]
        listing.class_parents += extra.class_parents
        for sample in extra.samples:
            if sample.path and sample.source in paths:
                sample.mark("repeated_id", f"{sample.id!r} of data.extra is in the data already")
            sample.split, sample.fold = "extra", None
            sample.id = f"extra{number}/{sample.id}" if sample.id in ids else sample.id
        paths.update(sample.source for sample in extra.samples)
        ids.update(sample.id for sample in extra.samples)
        listing.samples += extra.samples


def _list_entry(
    entry: dict[str, Any], main: Listing, classes: set[str], options: DataOptions, images: Path | None
) -> Listing:
    if unknown := entry.keys() - _KEYS:
        raise UserError(f"data.extra has no key {some(unknown)}. An entry takes {some(sorted(_KEYS))}.")
    path = existing_path(entry.get("table"), "data.extra")
    tasks = {name: target.task for name, target in main.targets.items()}
    keys = TableKeys(
        entry.get("id_column"), list(tasks) or entry.get("label_column"), targets=tasks, known_classes=classes
    )
    if sources := packed_sources(path):
        return list_tables(sources, main.task, keys)
    if is_folder(path) and tasks:
        raise UserError(f"data.extra: {path} is a folder. Give a table with the columns {some(tasks)}.")
    if is_folder(path):
        depth = entry.get("class_depth", "auto")
        if (folders := class_folder_names(path)) and folders <= classes:
            return list_folder(path, depth)
        return list_folder(path, main.decisions.get("class_depth", depth), main.decisions.get("label_pattern"))

    folder = existing_path(entry.get("images") or images or path.parent, "data.extra")
    keys.uncertain, keys.row_readers = main.decisions.get("uncertain"), main.extra_readers
    try:
        table = read_table(path, options.encoding)
        try:
            extra = list_tables([TableSource(table, folder)], main.task, keys)
        except NoFilesError:
            if entry.get("images") or folder == path.parent:
                raise
            extra = list_tables([TableSource(table, path.parent)], main.task, keys)
    except UserError as error:
        example = "data.extra='[{table: pseudo.csv, images: test_images, label_column: label}]'"
        raise UserError(f"{error}\nFor an extra table, set such keys like this: {example}") from error
    _pass_over_unlabelled(extra, table)
    return extra


def _pass_over_unlabelled(extra: Listing, table: Table) -> None:
    """`predict min_confidence=` leaves a label empty. In a multi-label table of the user's own, that means none."""
    if extra.task == "multilabel" and not is_prediction_file(table):
        return
    count = len(extra.samples)
    is_malformed = {sample.id for sample in extra.samples if sample.fault and sample.fault.kind == "bad_label"}
    extra.samples = [each for each in extra.samples if each.all_labels or each.probabilities or each.id in is_malformed]
    if passed := count - len(extra.samples):
        log.info(f"data.extra: {passed:,} rows of {table.path.name} have no label, and are passed over")
