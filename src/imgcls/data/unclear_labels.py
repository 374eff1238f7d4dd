"""What to say where it is not clear which columns of a table hold the labels."""

from typing import Any

from ..errors import UserError, some
from .columns import FLAGS, MINUS_ONE, MissingKeysError, as_probability, holds_class_column, holds_splits
from .table_reader import Table
from .table_writer import NUMBER


def ask_for_labels(table: Table, free: list[int], usual: list[int]) -> UserError:
    """`free` are the columns that may hold the labels, and `usual` those of them with a title such as "label"."""
    if table.has_header:
        found = f"It has {some(table.header, 30)}. Set data.label_column=NAME, or data.label_column=[A,B,C]"
    else:
        start = f"It has no header, and starts with {some(table.rows[0], 30)}."
        found = f"{start} Set data.label_column=NUMBER, counting from 1, or a list"
    question = f"Which column of {table.path} holds the labels? {found} for a 0/1 column a class."
    if not usual and (strays := _stray_cells(table, free)):
        return UserError(f"{some(strays, 4)}, where 0, 1 or a probability is expected. Mend that, or else: {question}")
    return MissingKeysError(question, _likely_label_keys(table, usual or free))


def _stray_cells(table: Table, free: list[int]) -> list[str]:
    """The cells that keep the columns from all being classes. None is listed if they fill half of a column."""
    strays = []
    for at in free:
        filled = {row: cell for row, cell in enumerate(table.column(at)) if cell}
        wrong = [row for row, cell in filled.items() if not _may_be_in_a_class_column(cell)]
        if wrong and 2 * len(wrong) >= len(filled):
            return []
        strays += [f"{table.where(row)} has {filled[row]!r} under {table.header[at]}" for row in wrong]
    return strays


def _may_be_in_a_class_column(cell: str) -> bool:
    return cell.lower() in FLAGS or cell in MINUS_ONE or as_probability(cell) is not None


def _likely_label_keys(table: Table, free: list[int]) -> dict[str, Any]:
    flags = [at for at in free if holds_class_column(table, at)]
    if len(flags) > 1:
        keys: dict[str, Any] = {"label_column": [table.header[at] for at in flags]}
        has_minus_one = any(not MINUS_ONE.isdisjoint(table.column(at)) for at in flags)
        return keys | {"uncertain": "ignore"} if has_minus_one else keys
    repeating = [at for at in free if 1 < len(set(table.column(at))) <= len(table.rows) / 2]
    words = [at for at in repeating if not all(map(NUMBER.fullmatch, table.column(at))) and not holds_splits(table, at)]
    return {"label_column": table.header[(words or repeating)[0]]} if repeating else {}
