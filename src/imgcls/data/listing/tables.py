"""Lists the samples of a table of ids and labels, or of a table for each split."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ...errors import UserError, some
from ...system.console import log
from ...system.file_names import is_image_name
from ...tables.reader import Table
from ...tables.writer import NUMBER
from ..detection.columns import (
    MINUS_ONE,
    MissingKeysError,
    column_of_classes,
    find_ids,
    holds_flags,
    holds_splits,
    is_prediction_file,
    label_positions,
    with_folders_as_labels,
)
from ..detection.corners import advice_on_boxes
from ..detection.evident_groups import group_by_subject, may_name_subjects, series_by_column
from ..detection.id_finder import ImageFinder
from ..detection.sources import TableSource
from ..detection.split_columns import evident_split_column, splits_in_flags, splits_in_numbers
from ..samples import SPLIT_SPELLINGS, Finding, Listing, RowReader, Sample
from .class_columns import attach_probabilities
from .labels import read_labels
from .repeats import merge_repeats
from .target_columns import read_targets

_NO_LABEL = {"", "[]", "[-1]", *MINUS_ONE}


@dataclass
class TableKeys:
    """How to read the tables. configs/data/csv.yaml explains the keys."""

    id_column: str | None = None
    label_column: str | list[str] | None = None
    group_column: str | None = None
    split_column: str | None = None
    keep_columns: Sequence[str] = ()
    uncertain: str | None = None
    finds_groups: bool = False  # data.group_column=auto
    finds_splits: bool = False  # data.split_column=auto
    has_folds: bool = False  # data.fold is set, so a named column of 0 and 1 holds two folds
    votes: bool = False
    targets: Mapping[str, str] | None = None  # the task of each, or auto
    input_columns: Sequence[str] = ()
    known_classes: Collection[str] = ()  # a model's or the main table's, whose names must not be split at a space
    row_readers: Sequence[RowReader] = ()


def list_tables(sources: Sequence[TableSource], task: str, keys: TableKeys) -> Listing:
    """The first table says which columns hold the labels. Those of all the tables are then read together."""
    finders = {source.images: ImageFinder(source.images) for source in sources}
    main, ids = _with_ids(sources[0], finders[sources[0].images], keys)
    whole = _with_other_shards(main, sources)
    if keys.finds_splits and not any(source.split == "val" for source in sources):
        keys = replace(keys, split_column=evident_split_column(whole, ids, keys.label_column), has_folds=False)
    read = [at for reader in keys.row_readers for at in reader.columns(main)]
    advice = "" if read else advice_on_boxes(main.header)
    labels, probabilities = _label_columns(whole, ids, read, keys, advice)
    joined = Table(main.path, [main.header[at] for at in labels + probabilities], [], [], [])
    taken = (ids, *labels, *read)
    others = [title for at, title in enumerate(main.header) if at not in taken and title != keys.split_column]
    rows_by_path: dict[str, tuple[dict[str, int], Sequence[str]]] = {}  # each with the places of its table's columns
    listing = Listing([], layout_help=f"Check data.label_column; {main.path} has {some(main.header)}.")
    listing.kept_columns, listing.input_columns = tuple(keys.keep_columns), tuple(keys.input_columns)

    listed: set[str] = set()
    used_ids: set[str] = set()
    for source in sources:
        finder = finders[source.images]
        if source is sources[0]:
            table, positions = main, labels + probabilities
        else:
            table, ids = _with_ids(source, finder, keys)
            positions = _same_columns(table, source.split, main, labels + probabilities, keys)
        samples = _list_rows(table, ids, source.split, keys if positions else TableKeys())
        finder.locate_all(samples, table.path)
        for reader in keys.row_readers:
            reader.read(table, samples)
        _give_own_ids(samples, source.id_prefix, used_ids)
        places = {title: at for at, title in enumerate(table.header)}
        rows_by_path |= {sample.path: (places, row) for sample, row in zip(samples, table.rows, strict=True)}
        listed.update(sample.path for sample in samples)
        unlabelled = _unlabelled_test_rows(listing, table, samples, positions)
        for at in (at for at in range(len(samples)) if at not in unlabelled):
            listing.samples.append(samples[at])
            joined.rows.append([table.rows[at][column] for column in positions])

    file_faults = [sample.fault for sample in listing.samples]
    if keys.targets:
        read_targets(listing, joined, keys.targets)
    else:
        read_labels(listing, joined, list(range(len(labels))), task, keys.uncertain, keys.known_classes, keys.votes)
    if probabilities:
        attach_probabilities(listing, joined, list(range(len(labels), len(joined.header))))
    for sample, fault in zip(listing.samples, file_faults, strict=True):
        sample.fault = fault or sample.fault
        if not sample.all_labels and not sample.fault and (listing.targets or not listing.several_labels):
            sample.mark("empty_label", f"{sample.id!r} has no label")
    if not listing.several_labels:  # an image whose only label is uncertain has nothing to teach
        listing.samples = [sample for sample in listing.samples if not sample.uncertain]
    merge_repeats(listing, advice)
    if advice:
        listing.findings.append(Finding("boxes", f"The labels are taken for those of whole pictures. {advice}"))
    if keys.group_column:
        listing.group_kind = f"a value of {keys.group_column}"
    elif keys.finds_groups:
        _find_groups(listing, others, [rows_by_path[sample.path] for sample in listing.samples])

    names = " or ".join(list(dict.fromkeys(source.table.path.name for source in sources))[:3])
    listing.findings += [
        Finding("no_row", f"{name} has no row in {names}, and is not used", name)
        for folder, finder in finders.items()
        for name in finder.files
        if is_image_name(name) and os.path.join(folder, name) not in listed
    ]
    listing.findings += _mask_findings(listed, finders[sources[0].images])
    if keys.uncertain is not None:
        listing.decisions["uncertain"] = keys.uncertain
    if keys.votes:
        listing.decisions["votes"] = True
    for reader in keys.row_readers:
        reader.finish(listing)
    return listing


def _find_groups(listing: Listing, titles: list[str], rows: list[tuple[dict[str, int], Sequence[str]]]) -> None:
    def cells(title: str) -> list[str]:
        return [row[places[title]] if title in places else "" for places, row in rows]

    group_by_subject(listing, {title: cells(title) for title in titles if may_name_subjects(title)})
    if not listing.guessed_groups:
        series_by_column(listing, ((title, cells(title)) for title in titles if title not in listing.input_columns))


def _with_ids(source: TableSource, finder: ImageFinder, keys: TableKeys) -> tuple[Table, int]:
    """A list of paths alone gets their folders as its labels."""
    table = source.table
    for reader in keys.row_readers:
        table = reader.reshape(table)
    if source.id_prefix is not None:
        return table, 0
    table, ids = find_ids(table, finder, keys.id_column, "data.id_column")
    return table if keys.label_column else with_folders_as_labels(table, finder), ids


def _with_other_shards(main: Table, sources: Sequence[TableSource]) -> Table:
    """One shard may hold a single class or split, so only all of them show what a column is."""
    shards = [each.table for each in sources if each.id_prefix and not each.split and each.table.header == main.header]
    if len(shards) < 2:
        return main
    numbers = [number for table in shards for number in table.numbers]
    return replace(main, rows=[row for table in shards for row in table.rows], numbers=numbers)


def _give_own_ids(samples: list[Sample], prefix: str | None, used: set[str]) -> None:
    """Two shards or splits may each have their own 1.jpg, and a run's files need an id for each."""
    if not prefix and any(sample.id in used for sample in samples):
        prefix = f"{samples[0].split}/"
    for sample in samples:
        sample.id = f"{prefix or ''}{sample.id}"
    used.update(sample.id for sample in samples)


def _label_columns(
    table: Table, ids: int, read: list[int], keys: TableKeys, advice: str
) -> tuple[list[int], list[int]]:
    """The positions of the labels; and in a file from `imgcls predict`, those of the probabilities."""
    taken = {ids, *read, *(table.position(name, "data.keep_columns") for name in keys.keep_columns)}
    inputs = {table.position(name, "data.input_columns") for name in keys.input_columns}
    taken |= inputs
    for name, key in ((keys.group_column, "data.group_column"), (keys.split_column, "data.split_column")):
        taken |= {table.position(name, key)} if name else set()
    try:
        targets = [table.position(name, "data.targets") for name in keys.targets or ()]
        labels = targets or label_positions(table, keys.label_column, taken)
    except MissingKeysError as error:
        if (known := column_of_classes(table, set(keys.known_classes))) is None:
            if advice:
                raise UserError(f"{table.path}: {advice} For whole pictures, set data.label_column.") from error
            raise
        labels = [known]  # the one column with the model's classes
    if ids in labels:
        raise UserError(f"{table.path}: {table.header[ids]!r} cannot be both the id and data.label_column.")
    if both := [table.header[at] for at in inputs if at in (ids, *labels)]:
        raise UserError(
            f"data.input_columns: {some(both)} is also the id or a target, so the model would be given its answer. "
            "Remove it from one of the two."
        )
    is_soft = is_prediction_file(table) and "confidence" in table.header and not keys.label_column
    probabilities = [at for at, title in enumerate(table.header) if is_soft and title.startswith("p_")]

    unused = [title for at, title in enumerate(table.header) if at not in {*taken, *labels, *probabilities} and title]
    column = "" if table.has_header else "column "
    log.info(
        f"{table.path.name}: ids in {column}{table.header[ids]}, "
        f"labels in {column}{some(table.header[at] for at in probabilities or labels)}"
        + (f"; not used: {some(unused)}" if unused else "")
    )
    return labels, probabilities


def _same_columns(table: Table, split: str | None, main: Table, positions: list[int], keys: TableKeys) -> list[int]:
    """Where another split's table has the main one's label columns. A test table may have none."""
    titles, own = [main.header[at] for at in positions], {title.casefold() for title in table.header}
    if table.has_header != main.has_header and len(table.header) == len(main.header):
        return positions
    if split == "test" and own.isdisjoint(title.casefold() for title in titles):
        return []
    known = {title.casefold() for title in main.header}
    extra = [title for at, title in enumerate(table.header) if title.casefold() not in known and holds_flags(table, at)]
    if extra and len(positions) > 1 and not keys.label_column:
        raise UserError(f"{table.path} has the class {some(extra)}, which {main.path} lacks. Set data.label_column.")
    return [table.position(title, f"data.{split}_table") for title in titles]


def _list_rows(table: Table, ids: int, split: str | None, keys: TableKeys) -> list[Sample]:
    kept = [table.position(name, "data.keep_columns") for name in keys.keep_columns]
    inputs = [table.position(name, "data.input_columns") for name in keys.input_columns]
    groups = table.position(keys.group_column, "data.group_column") if keys.group_column else None
    samples = []
    for at, row in enumerate(table.rows):
        group = (row[groups] or None) if groups is not None else None
        cells = tuple(row[column] for column in kept)
        given = tuple(row[column] for column in inputs)
        samples.append(Sample(row[ids], "", (), split, group=group, row=table.where(at), kept=cells, inputs=given))
    if keys.split_column and not split:
        position = table.position(keys.split_column, "data.split_column")
        named = splits_in_flags(table, position, keys.has_folds)
        if numbered := splits_in_numbers(table, position):
            log.info(f"In the column {table.header[position]}, 0, 1 and 2 are read as train, val and test")
            named = numbered
        _read_split_column(samples, named or table.column(position))
    return samples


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
                "bad_split",
                f"data.split_column has {cell!r}; write train, val, test or a fold number, or set that key to null",
                "fatal",
            )


def _unlabelled_test_rows(listing: Listing, table: Table, samples: list[Sample], labels: list[int]) -> set[int]:
    """The rows of a test split whose labels are all empty or -1, even if no key names its column."""
    splits = [sample.split for sample in samples]
    unnamed = [at for at in range(len(table.header)) if at not in labels and holds_splits(table, at)]
    if unnamed and not any(sample.split or sample.fold is not None for sample in samples):
        splits = [SPLIT_SPELLINGS[cell.lower()] for cell in table.column(unnamed[0])]
    tests = {at for at, split in enumerate(splits) if split == "test"}
    if not tests or not {table.rows[at][column] for at in tests for column in labels} <= _NO_LABEL:
        return set()
    detail = f"The {len(tests):,} test rows have no labels, and are not scored. Label them with imgcls predict."
    listing.findings.append(Finding("unlabelled", detail))
    return tests


def _mask_findings(paths: set[str], finder: ImageFinder) -> list[Finding]:
    """Masks have the names of their photos, so they are found where the photos lie outside the folder."""
    folders = {os.path.dirname(path) for path in paths if path}
    if len(folders) != 1 or not finder.is_mask(os.path.relpath(max(paths), finder.folder)):
        return []
    detail = (
        f"The ids lead to {folders.pop()}, which seems to hold masks. Name the folder to train on with data.images."
    )
    return [Finding("masks", detail, severity="fatal")]


def add_listed_split(listing: Listing, table: Table, split: str) -> None:
    """Add a split whose labels are in a list, to class folders. Its column of labels is the one with their names."""
    classes = {name for sample in listing.samples for name in sample.labels}
    if (position := column_of_classes(table, classes)) is None:
        raise UserError(f"data.{split}_table: {table.path} needs one column with the classes {some(sorted(classes))}.")
    keys = TableKeys(label_column=str(position + 1), known_classes=classes)
    listed = list_tables([TableSource(table, table.path.parent, split)], listing.task, keys)
    _give_own_ids(listed.samples, None, {sample.id for sample in listing.samples})
    listing.samples += listed.samples
    listing.findings += [finding for finding in listed.findings if finding.kind != "no_row"]
