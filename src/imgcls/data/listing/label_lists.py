"""Cells that hold a list of labels, as Python, NumPy, R, SQL, JSON or Label Studio spell it."""

import ast
import json
import re
from typing import Any

from ...errors import UserError, some
from ...tables.writer import NUMBER
from ..samples import Listing

_QUOTED = r"""u?'(?:\\.|[^'\\])*'|u?"(?:\\.|[^"\\])*\""""
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_NUMPY_VALUE = re.compile(rf"np\.\w+\(({_QUOTED}|[\d.]+)\)")
_CALL = re.compile(r"(?:array|tensor|list|set|frozenset)\(([\[{].*[\]}])(?:,\s*dtype=.*)?\)|c(\(.*\))", re.DOTALL)
_SURELY_A_LIST = re.compile(
    r"""\[\s*\]|[\[({]\s*(np\.\w+\(|u)?['"{].*[\])}]|\[.*,.*\]|\{.*,.*\}|\(\d+,[\d, ]*\)""", re.DOTALL
)
_FLAGS = dict.fromkeys(["1", "1.", "1.0", "true"], True) | dict.fromkeys(["0", "0.", "0.0", "false"], False)
_CLOSING = {"[": "]", "(": ")", "{": "}"}


def holds_lists(cells: set[str]) -> bool:
    """A class may be called `[other]` or `(none)`, so one pair of brackets alone is no proof."""
    cells = set(map(_without_call, cells))
    all_in_brackets = bool(cells) and all(cell.startswith("[") and cell.endswith("]") for cell in cells)
    return all_in_brackets or any(map(_SURELY_A_LIST.fullmatch, cells))


def read_lists(listing: Listing, cells: list[str], column: str, task: str) -> list[str]:
    """Set the samples' labels, and the task if it is multi-label. Returns the first label of each sample."""
    distinct = [_without_call(cell) for cell in dict.fromkeys(cells) if cell]
    flags = {cell: _flags_in(_without_call(cell)) for cell in set(cells) - {""}}
    lists: dict[str, list[str] | None]
    if len(widths := {len(row) for row in flags.values()}) == 1 and min(widths) > 1:
        listing.classes = tuple(map(str, range(min(widths))))  # named by their places
        lists = {cell: [str(at) for at, flag in enumerate(flags.get(cell, ())) if flag] for cell in set(cells)}
    elif vector := next(filter(is_vector, distinct), None):
        raise UserError(
            f"{column} holds {vector}, a number for each class, and no names. Give each class a column of its own, "
            "or list the names of each image's classes."
        )
    else:
        lists = {cell: read_list(_without_call(cell)) for cell in set(cells)}
    has_one_each = all(len(labels) == 1 for cell, labels in lists.items() if cell and labels is not None)
    if task == "multilabel" or (task == "auto" and not has_one_each):
        listing.task = "multilabel"
    for sample, cell in zip(listing.samples, cells, strict=True):
        sample.labels = tuple(sorted(lists[cell] or ()))
        if lists[cell] is None:
            sample.mark("bad_label", f"{cell[:80]!r} is no list of labels, such as ['rust', 'scab']")
        elif len(sample.labels) > 1 and not listing.several_labels:
            sample.mark("bad_label", f"it lists {some(sample.labels)}; keep one, or use data.task=multilabel")
    return [sample.labels[0] if sample.labels else "" for sample in listing.samples]


def read_list(cell: str) -> list[str] | None:
    """The labels in a cell of such a column; None where it cannot be read. A plain cell is one label."""
    if cell in ("", "set()"):
        return []
    if cell[0] not in _CLOSING:
        return [cell]
    cell = _NUMPY_VALUE.sub(r"\1", cell)
    try:
        labels = _labels_in(json.loads(cell))
    except (ValueError, RecursionError):
        labels = _python_items(cell) if cell.endswith(_CLOSING[cell[0]]) else None
    return None if labels is None else list(dict.fromkeys(label.strip() for label in labels if label.strip()))


def _flags_in(cell: str) -> list[bool]:
    """Of a cell such as `[0, 1, 0]`. Empty if it holds anything else."""
    items = cell[1:-1].replace(",", " ").lower().split()
    return [_FLAGS[item] for item in items] if _FLAGS.keys() >= set(items) else []


def is_vector(cell: str) -> bool:
    """Such as `[0, 1, 0]` or `[0.2, 0.8]`, whose numbers are no names of classes."""
    items = cell[1:-1].replace(",", " ").split()
    if len(items) < 2 or not all(map(NUMBER.fullmatch, items)):
        return False
    return len(set(items)) < len(items) or any(0 < float(item) < 1 for item in items)


def _without_call(cell: str) -> str:
    """The list inside NumPy's `array([…])` or R's `c(…)`."""
    call = _CALL.fullmatch(cell)
    return call[1] or call[2] if call else cell


def _labels_in(value: Any) -> list[str] | None:
    if isinstance(value, dict):
        key = next((key for key in ("choices", "labels", "tags") if key in value), None)
        return _labels_in(value[key]) if key else None if value else []
    if not isinstance(value, list):
        return None if value is None else [str(value)]
    labels = []
    for item in value:
        if (inner := _labels_in(item)) is None:
            return None
        labels += inner
    return labels


def _python_items(cell: str) -> list[str] | None:
    # The items are cut out one by one, as Python itself would read NumPy's ['a' 'b'] as ['ab'].
    inner = re.sub(r"^u?'(?:choices|labels|tags)':\s*\[(.*)\]$", r"\1", cell[1:-1].strip(), flags=re.DOTALL)
    if _BETWEEN_ITEMS.fullmatch(re.sub(_QUOTED, "", inner)):
        try:
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, inner)]
        except (SyntaxError, ValueError):
            return None
    if re.search(r"""["\[\]{}]|(^|[\s,])'""", inner):
        return None
    return inner.split() if all(map(NUMBER.fullmatch, inner.split())) else inner.split(",")
