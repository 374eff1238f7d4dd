"""`data.corrections`: a table of `image_id,label` that overrides the data's labels.

Under `data.targets` it has a third column, `target`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from ...errors import UserError, did_you_mean, some
from ...spec import LONE
from ...system.console import log
from ...tables.cells import same_value
from ...tables.reader import Table, read_table
from ..detection.own_guesses import refuse_guesses
from ..listing.labels import read_numbers
from ..samples import Correction, Listing, Sample, listed_classes
from .exclusion import IdIndex

_LABEL_FAULTS = ("empty_label", "bad_label")
_SHOWN = 50


def apply_corrections(listing: Listing, path: Path, encoding: str, merged: Mapping[str, Mapping[str, str]]) -> None:
    """Change the samples' labels, or refuse with every row that is wrong. `merged` has each target's new names."""
    refuse_guesses(path)
    table = read_table(path, encoding, may_be_empty=True)
    names = table.column(table.position("target", "data.corrections")) if listing.targets else [LONE] * len(table.rows)
    if unknown := sorted(set(names) - set(listing.target_names)):
        raise UserError(f"{path}: under `target`, {some(map(repr, unknown))} is not among {some(listing.targets)}.")
    for name in dict.fromkeys(names):
        with listing.editing(name) as target:
            _correct(target, table, merged.get(name, {}), [at for at, own in enumerate(names) if own == name])


def _correct(listing: Listing, table: Table, merged: Mapping[str, str], own_rows: list[int]) -> None:
    path = table.path
    ids, cells = (table.column(table.position(name, "data.corrections")) for name in ("image_id", "label"))
    rows, cells = [Sample(ids[at], "", (), row=table.where(at)) for at in own_rows], [cells[at] for at in own_rows]
    classes = listed_classes(listing)
    if not listing.has_classes:
        read_numbers(rows, cells)
    else:
        _read_classes(rows, cells, classes, merged, several=listing.several_labels)

    chosen = _match_ids(rows, listing)
    for row in rows:
        if not row.labels and not row.fault and not listing.several_labels:
            row.mark("empty_label", f"{row.id!r} has no label. To leave an image out, use data.exclude")
    if faults := [row.fault.detail for row in rows if row.fault]:
        count = f"data.corrections: {len(faults):,} of the rows of {path} cannot be used. Mend or remove them."
        raise UserError("\n  ".join([count, *faults[:_SHOWN]]))

    separator = "|" if any(" " in name for name in classes) else " "  # as in predictions/
    for sample in listing.samples:
        if sample.id in chosen:
            labels = chosen[sample.id].labels
            listing.corrections.append(Correction(sample.id, separator.join(labels), separator.join(sample.labels)))
            sample.labels, sample.probabilities, sample.uncertain = labels, None, ()
            if sample.fault and sample.fault.kind in _LABEL_FAULTS:
                sample.fault = None
    same = sum(set(each.label.split(separator)) == set(each.was.split(separator)) for each in listing.corrections)
    already = f" ({same:,} had that label already)" if same else ""
    log.info(f"data.corrections sets the labels of {len(listing.corrections):,} images{already}")


def _read_classes(
    rows: list[Sample], cells: list[str], classes: set[str], merged: Mapping[str, str], several: bool
) -> None:
    resaved, trimmed = _by_value(classes), defaultdict(set)
    for name in classes:  # a folder's name may end in a space, which a table's cell loses
        trimmed[name.strip()].add(name)
    for row, cell in zip(rows, cells, strict=True):
        names = [cell] if cell else []
        if several and cell not in classes:
            names = [name.strip() for name in cell.split("|" if "|" in cell else None) if name.strip()]
        labels = set()
        for name in names:
            found = trimmed.get(name) or resaved.get(_as_resaved(name), {merged.get(name, name)})
            if len(found) > 1:
                row.mark(
                    "bad_label", f"{name!r} could be {some(map(repr, sorted(found)))}. Rename one of those classes"
                )
            elif not found <= classes:
                known = f"It has {some(sorted(classes), 12)}.{did_you_mean(name, classes)}"
                row.mark("bad_label", f"the data has no class {name!r}. {known}")
            labels |= found
        row.labels = tuple(sorted(labels))


def _match_ids(rows: list[Sample], listing: Listing) -> dict[str, Sample]:
    """The row for each id of the data that has one."""
    index = IdIndex(listing.samples, [row.id for row in rows])
    resaved = _by_value(sample.id for sample in listing.samples)
    chosen: dict[str, Sample] = {}
    for row in rows:
        found = index.matches(row.id)
        if not found and not re.match(r"0\d", row.id):  # a spreadsheet makes 7 of 007, and never the reverse
            found = resaved.get(_as_resaved(row.id), set())
        if not found:
            row.mark("missing", f"the data has no image {row.id!r}. Ids are written as in a run's split.csv")
        elif len(found) > 1:
            row.mark("ambiguous", f"{row.id!r} could be {some(sorted(found))}. Write the whole id")
        elif (first := chosen.setdefault(min(found), row)).labels != row.labels and not row.fault:
            row.mark("conflicting_labels", f"{row.id!r} has another label in {first.row}")
    return chosen


def _as_resaved(text: str) -> object:
    """A spreadsheet saves 007 as 7 and true as TRUE, but never a truth value as a number."""
    return same_value(text), text.isalpha()


def _by_value(texts: Iterable[str]) -> dict[object, set[str]]:
    found: dict[object, set[str]] = defaultdict(set)
    for text in texts:
        found[_as_resaved(text)].add(text)
    return found
