"""A list of names for classes that a container only numbers."""

import json
import re
from collections import Counter
from typing import Any

from ..errors import UserError, some
from ..system.console import log
from .container import TextColumns

LABEL_TITLE = re.compile(r"(label|target|tag)s?|cls|(class|label|category)([ _]?(id|idx|index|name))?|classes", re.I)
_NUMBER = r"((0|[1-9][0-9]*)(\.0)?|true|false)"
_NUMBERS = re.compile(rf"(-?\d+)?|\[({_NUMBER}(, {_NUMBER})*)?\]")  # a class's number, no label, or a list


def distinct_names(names: dict[Any, str]) -> dict[Any, str]:
    """Two classes may share a name, as ImageNet's bird and machine called crane do. Each then gets its number too."""
    counts = Counter(names.values())
    return {number: name if counts[name] == 1 else f"{name} ({number})" for number, name in names.items()}


def name_classes(columns: TextColumns, names: dict[int, str], source: str) -> TextColumns:
    """The columns, with names in place of the labels' numbers. Labels that are names already stay as they are.

    `source` is the file or the array that holds the names.
    """
    names, subject = distinct_names(names), re.split(r"[\W_]", source.lower())[0]
    in_order = [names[number] for number in sorted(names)]
    if len(places := [title for title in columns if title.isdecimal()]) > 1:  # a column for each class
        if len(places) != len(names):
            raise UserError(f"{source} names {len(names)} classes, and the labels have {len(places)}. Mend the list.")
        titles = dict(zip(places, in_order, strict=True))
        return {titles.get(title, title): cells for title, cells in columns.items()}

    def name_of(number: int) -> str:
        if number not in names:
            raise UserError(
                f"{source} names the classes {min(names)} to {max(names)} ({some(in_order, 3)}), and a label is "
                f"{number}. Mend the list or the labels, or remove the list."
            )
        return names[number]

    def named(cell: str) -> str:
        if not cell.startswith("["):
            return "" if cell in ("", "-1") else name_of(int(cell))
        numbers = [int(number) for number in json.loads(cell)]
        if len(numbers) == len(names) and set(numbers) <= {0, 1}:  # a flag for each class
            return json.dumps([name for name, flag in zip(in_order, numbers, strict=True) if flag])
        return json.dumps([name_of(number) for number in numbers])

    free = [title for title in columns if title not in ("split", "folder")]
    # fine_label_names goes with fine_labels.
    labels = [title for title in columns if subject and title.startswith(f"{subject}_label")]
    labels = labels or [title for title in columns if LABEL_TITLE.fullmatch(title)] or (free if len(free) == 1 else [])
    if free and not labels:
        log.warning(f"The names in {source} are not used, as none of {some(free)} is called label.")
    numbered = [title for title in labels if all(map(_NUMBERS.fullmatch, set(columns[title])))]
    if len(numbered) > 1:
        raise UserError(f"{source} could name the numbers of {some(numbered)}. Call one of them label, or remove it.")
    return columns | {title: [named(cell) for cell in columns[title]] for title in numbered}
