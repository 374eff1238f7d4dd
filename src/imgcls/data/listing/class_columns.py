"""Labels with a column for each class: 0 or 1, -1 for "uncertain", a probability, or a count of votes."""

import re

from ...errors import UserError, some
from ...tables.reader import Table
from ..detection.columns import (
    FLAGS,
    MINUS_ONE,
    MissingKeysError,
    as_probability,
    holds_equal_votes,
    may_be_in_a_class_column,
    reading_of_minus_one,
)
from ..samples import Listing, Sample

_SUM_TOLERANCE = 0.05  # probabilities are often rounded to two decimals


def read_class_columns(
    listing: Listing, table: Table, positions: list[int], task: str, uncertain: str | None, votes: bool
) -> None:
    """Fill in the task, and the labels of the listing's samples, which are the table's rows."""
    listing.classes = tuple(table.header[at] for at in positions)
    if task == "regression" or len(set(listing.classes) - {""}) < len(positions):
        raise UserError(
            f"{table.path}: cannot use the label columns {some(listing.classes)}. Regression takes one column, "
            "and 0/1 columns each need a name of their own. Set data.label_column."
        )
    rows = [{table.header[at]: row[at] for at in positions} for row in table.rows]
    values = {cell for at in positions for cell in table.column(at)}
    if votes or holds_equal_votes(table, positions):
        _read_votes(listing, rows, task)
        return
    _require_class_columns(table, positions)
    if any(0 < (as_probability(cell) or 0) < 1 for cell in values):
        _read_probabilities(listing, rows, task)
        return
    if values & MINUS_ONE and all(as_probability(cell) == 1 for cell in values - MINUS_ONE):
        if uncertain not in (None, "0"):
            problem = (
                f"Every label is 1 or -1, so -1 means no. With data.uncertain={uncertain} no image would lack a label."
            )
            raise MissingKeysError(f"{table.path}: {problem} Remove that key.", {"uncertain": "0"})
    elif uncertain is None and values & MINUS_ONE:
        _refuse_minus_one(listing.samples, rows, reading_of_minus_one(table, positions))
    _read_flags(listing, rows, task, uncertain)


def _require_class_columns(table: Table, positions: list[int]) -> None:
    """A few odd cells are bad rows, which may be skipped. Many mean that the column is something else."""
    for at in positions:
        others = [cell for cell in table.column(at) if not may_be_in_a_class_column(cell)]
        if len(others) > max(1, len(table.rows) / 10):
            raise UserError(
                f"{table.path}: {table.header[at]} holds {some(dict.fromkeys(others), 4)}, but several label columns must "
                "each be 0 or 1 for one class. To learn one of them, name it alone in data.label_column. If they "
                "count the votes for each class, add data.votes=true."
            )


def _read_votes(listing: Listing, rows: list[dict[str, str]], task: str) -> None:
    """Each class's share of an image's votes is its probability."""
    if task == "multilabel":
        raise UserError("Votes are shared out among the classes, so data.task=multilabel does not fit. Remove it.")
    listing.task = "multiclass" if task == "auto" else task
    for sample, cells in zip(listing.samples, rows, strict=True):
        if wrong := [f"{name} is {cell!r}" for name, cell in cells.items() if not re.fullmatch(r"\d*(\.0+)?", cell)]:
            sample.mark("bad_label", f"{some(wrong)}, but must be a number of votes")
        elif total := sum(float(cell or 0) for cell in cells.values()):
            sample.set_probabilities({name: float(cell or 0) / total for name, cell in cells.items()}, listing.task)


def attach_probabilities(listing: Listing, table: Table, positions: list[int]) -> None:
    """The `p_` columns that `predict` writes. A row whose label was changed since keeps just that label."""
    for sample, row in zip(listing.samples, table.rows, strict=True):
        shares = _shares({table.header[at].removeprefix("p_"): row[at] for at in positions})
        if shares and not sample.fault:
            labels = sample.labels
            sample.set_probabilities(shares, listing.task)
            if set(sample.labels) != set(labels):
                sample.labels, sample.probabilities = labels, None


def _read_flags(listing: Listing, rows: list[dict[str, str]], task: str, uncertain: str | None) -> None:
    meanings = FLAGS | dict.fromkeys(MINUS_ONE, uncertain == "1")
    counts = set()
    for sample, cells in zip(listing.samples, rows, strict=True):
        flags = {name: meanings.get(cell.lower(), _whole_flag(cell)) for name, cell in cells.items()}
        sample.labels = tuple(name for name, flag in flags.items() if flag)
        if uncertain == "ignore":
            sample.uncertain = tuple(name for name, cell in cells.items() if cell in MINUS_ONE)
        if wrong := [f"{name} is {cells[name]!r}" for name, flag in flags.items() if flag is None]:
            sample.mark("bad_label", f"{some(wrong)}, but must be 0 or 1, as data.label_column names several columns")
        elif any(cells.values()):
            counts.add(len(sample.labels))
    is_one_hot = counts == {1} and not any(sample.uncertain for sample in listing.samples)
    listing.task = task if task != "auto" else "multiclass" if is_one_hot else "multilabel"
    for sample in listing.samples if not listing.several_labels else []:
        sample.uncertain = ()  # the one class that is set rules out the others
        if len(sample.labels) > 1:
            sample.mark("bad_label", f"{some(sample.labels)} are all set; keep one, or use data.task=multilabel")


def _whole_flag(cell: str) -> bool | None:
    """Such as 1.00, or 1,0 from a spreadsheet with decimal commas."""
    return {0.0: False, 1.0: True, None: None}[as_probability(cell)]


def _refuse_minus_one(samples: list[Sample], rows: list[dict[str, str]], advice: dict[str, str]) -> None:
    places = [
        f"{sample.row} has {cell} under {name}"
        for sample, cells in zip(samples, rows, strict=True)
        for name, cell in cells.items()
        if cell in MINUS_ONE
    ]
    raise MissingKeysError(
        f"{places[0]}, where 0 or 1 is expected; {len(places):,} cells in all are -1. Say what that means: "
        "data.uncertain=ignore leaves the cell out of the loss and the scores, data.uncertain=0 reads it as no, "
        "and data.uncertain=1 as yes.",
        advice,
    )


def _read_probabilities(listing: Listing, rows: list[dict[str, str]], task: str) -> None:
    shares = [_shares(cells) for cells in rows]
    sums_to_one = [abs(sum(row.values()) - 1) <= _SUM_TOLERANCE for row in shares]
    if task == "auto" and 2 * sum(sums_to_one) <= sum(map(bool, shares)):
        raise UserError(
            f"The columns {some(listing.classes)} hold fractions that do not add up to 1 in a row. If each is the "
            "probability of a label of its own, set data.task=multilabel. To predict one of them as a number, "
            "set data.label_column=NAME."
        )
    listing.task = "multiclass" if task == "auto" else task
    for sample, cells, row, is_whole in zip(listing.samples, rows, shares, sums_to_one, strict=True):
        if row and (is_whole or listing.several_labels):
            sample.set_probabilities(row, listing.task)
        elif row:
            sample.mark("bad_label", f"the probabilities add up to {sum(row.values()):.3g}, and not to 1")
        elif any(cells.values()):
            wrong = [f"{name} is {cell!r}" for name, cell in cells.items() if cell and as_probability(cell) is None]
            sample.mark("bad_label", f"{some(wrong)}, but must be a probability from 0 to 1")


def _shares(cells: dict[str, str]) -> dict[str, float]:
    """Empty where the row is blank, or has a cell that is no probability."""
    shares = {name: share for name, cell in cells.items() if (share := as_probability(cell or "0")) is not None}
    return shares if any(cells.values()) and len(shares) == len(cells) else {}
