"""Cells that hold a list of labels, as Python, NumPy, JSON or Label Studio spell it."""

import ast
import json
import re
from typing import Any

from .table_writer import NUMBER

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_NUMPY_VALUE = re.compile(rf"np\.\w+\(({_QUOTED}|[\d.]+)\)")
_SURELY_A_LIST = re.compile(r"""\[\s*\]|[\[({]\s*(np\.\w+\()?['"{].*[\])}]|\[.*,.*\]|\(\d+,[\d, ]*\)""", re.DOTALL)
_CLOSING = {"[": "]", "(": ")", "{": "}"}


def holds_lists(cells: set[str]) -> bool:
    """A class may be called `[other]` or `(none)`, so one pair of brackets alone is no proof."""
    all_in_brackets = bool(cells) and all(cell.startswith("[") and cell.endswith("]") for cell in cells)
    return all_in_brackets or any(map(_SURELY_A_LIST.fullmatch, cells))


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


def is_vector(cell: str) -> bool:
    """Such as `[0, 1, 0]` or `[0.2, 0.8]`, whose numbers are no names of classes."""
    items = cell[1:-1].replace(",", " ").split()
    if len(items) < 2 or not all(map(NUMBER.fullmatch, items)):
        return False
    return len(set(items)) < len(items) or any(0 < float(item) < 1 for item in items)


def _labels_in(value: Any) -> list[str] | None:
    if isinstance(value, dict):
        return _labels_in(value["choices"]) if "choices" in value else None if value else []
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
    inner = re.sub(r"^'choices':\s*\[(.*)\]$", r"\1", cell[1:-1].strip(), flags=re.DOTALL)
    if _BETWEEN_ITEMS.fullmatch(re.sub(_QUOTED, "", inner)):
        try:
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, inner)]
        except (SyntaxError, ValueError):
            return None
    if re.search(r"""["\[\]{}]|(^|[\s,])'""", inner):
        return None
    return inner.split() if all(map(NUMBER.fullmatch, inner.split())) else inner.split(",")
