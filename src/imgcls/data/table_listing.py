"""Lists the samples of a table of ids and labels."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import UserError, some
from ..system.console import log
from .columns import id_position, label_positions
from .finder import ImageFinder, is_image_name
from .labels import read_labels
from .samples import SPLIT_SPELLINGS, Finding, Listing, Sample
from .table_reader import Table
from .table_writer import NUMBER


def list_table(
    table: Table,
    images: Path,
    task: str,
    id_column: str | None = None,
    label_column: str | list[str] | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    keep_columns: Sequence[str] = (),
) -> Listing:
    finder = ImageFinder(images)
    ids = id_position(table, finder, id_column, "data.id_column")
    groups = table.position(group_column, "data.group_column") if group_column else None
    splits = table.position(split_column, "data.split_column") if split_column else None
    kept = [table.position(name, "data.keep_columns") for name in keep_columns]
    taken = {at for at in (ids, groups, splits, *kept) if at is not None}
    labels = label_positions(table, label_column, taken)
    if ids in labels:
        raise UserError(f"{table.path}: {table.header[ids]!r} cannot be both the id and data.label_column.")
    unused = [title for at, title in enumerate(table.header) if at not in {*taken, *labels} and title]
    log.info(
        f"{table.path.name}: ids in {table.header[ids]}, labels in {some(table.header[at] for at in labels)}"
        + (f"; not used: {some(unused)}" if unused else "")
    )

    samples = [Sample(row[ids], "", (), row=table.where(at)) for at, row in enumerate(table.rows)]
    listing = Listing(samples, layout_help=f"Check data.label_column; {table.path} has {some(table.header)}.")
    listing.kept_columns = tuple(keep_columns)
    read_labels(listing, table, labels, task)
    for sample, row in zip(samples, table.rows, strict=True):
        finder.locate(sample)
        sample.kept = tuple(row[at] for at in kept)
        sample.group = (row[groups] or None) if groups is not None else None
    if splits is not None:
        _read_split_column(samples, table.column(splits))
    _handle_empty_labels(listing, table, labels)
    _merge_repeats(listing)

    listed = {sample.path for sample in samples}
    listing.findings += [
        Finding("no_row", f"{name} has no row in {table.path.name}, and is not used", name)
        for name in finder.files
        if is_image_name(name) and os.path.join(images, name) not in listed
    ]
    return listing


def _read_split_column(samples: list[Sample], cells: list[str]) -> None:
    numbers = sorted({float(cell) for cell in cells if NUMBER.fullmatch(cell)})
    # Folds count from 0 however the table numbers them; -1 is the usual mark for "always train".
    folds = {number: fold for fold, number in enumerate(number for number in numbers if number >= 0)}
    for sample, cell in zip(samples, cells, strict=True):
        if cell.lower() in SPLIT_SPELLINGS:
            sample.split = SPLIT_SPELLINGS[cell.lower()]
        elif NUMBER.fullmatch(cell) and float(cell).is_integer():
            sample.fold = folds.get(float(cell))
            sample.split = "extra" if sample.fold is None else None
        else:
            sample.mark(
                "bad_split", f"data.split_column has {cell!r}; write train, val, test or a fold number", "fatal"
            )


def _handle_empty_labels(listing: Listing, table: Table, labels: list[int]) -> None:
    blank = [not any(row[at] for at in labels) for row in table.rows]
    tests = [empty for sample, empty in zip(listing.samples, blank, strict=True) if sample.split == "test"]
    if tests and all(tests):
        listing.samples = [sample for sample in listing.samples if sample.split != "test"]
        detail = f"The {len(tests):,} test rows have no labels, and are not scored. Label them with imgcls predict."
        listing.findings.append(Finding("unlabelled", detail))
    for sample in listing.samples:
        if not sample.labels and not sample.fault and listing.task != "multilabel":
            sample.mark("empty_label", f"{sample.id!r} has no label")


def _merge_repeats(listing: Listing) -> None:
    first_rows: dict[str, Sample] = {}
    kept = []
    for sample in listing.samples:
        first = sample if sample.fault else first_rows.setdefault(sample.path, sample)
        if first is sample:
            kept.append(sample)
        elif first.labels != sample.labels:
            clash = f"{sample.id!r} is {some(sample.labels)}, but {some(first.labels)} in {first.row}"
            sample.mark("conflicting_labels", f"{clash}. Keep one of the rows", "fatal")
            kept.append(sample)
        elif (first.split, first.fold, first.group) != (sample.split, sample.fold, sample.group):
            sample.mark("repeated_id", f"{sample.id!r} has another split or group in {first.row}. Keep one", "fatal")
            kept.append(sample)
        else:
            detail = f"{sample.row}: {sample.id!r} is also in {first.row}, and is used once"
            listing.findings.append(Finding("repeated_id", detail, sample.id, first.id))
    listing.samples = kept
