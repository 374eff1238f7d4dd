"""`data.split_column=auto`: a column that plainly gives the user's own split."""

import re
from collections import Counter

from ...errors import UserError
from ...system.console import log
from ...tables.reader import Table
from ...tables.writer import NUMBER
from ..samples import SPLIT_SPELLINGS, split_in_name
from .columns import FLAGS

_FLAG_TITLE = re.compile(r"is[ _]?(val|valid|validation|train|training|test)([ _]?(set|img|image))?", re.IGNORECASE)


def evident_split_column(table: Table, ids: int, labels: str | list[str] | None) -> str | None:
    """Its cells are the names of splits, or it is true and false under a title such as is_valid."""
    named = [labels] if isinstance(labels, str | int) else labels or []
    taken = {ids, *(table.position(name, "data.label_column") for name in named)}
    free = [at for at in range(len(table.header)) if at not in taken]
    found = {at: splits_in_flags(table, at) or table.column(at) for at in free if _is_split_column(table, at)}
    if not found:
        return None
    titles = [table.header[at] for at in found]
    if not named and len(free) == len(found):
        raise UserError(
            f"{table.path} has ids and a split, and no labels. Add a column of labels. If {titles[0]} holds them, "
            f"set data.label_column={titles[0]}."
        )
    splits = [SPLIT_SPELLINGS.get(cell.lower()) for cell in found[min(found)]]
    if len(found) > 1 or (_FLAG_TITLE.fullmatch(titles[0]) and 2 * splits.count("val") > len(splits)):
        raise UserError(
            f"In {table.path}, {' or '.join(titles)} may give the split. If so, set data.split_column={titles[0]}, and "
            "if not, data.split_column=null."
        )
    log.info(f"data.split_column=auto: the column {titles[0]} gives the split")
    return titles[0]


def splits_in_flags(table: Table, position: int, has_folds: bool = False) -> list[str]:
    """The split of each row, if the column is true and false under a title that names a split."""
    cells, split = [cell.lower() for cell in table.column(position)], split_in_name(table.header[position])
    are_folds = has_folds and all(map(NUMBER.fullmatch, cells))
    if not split or are_folds or not FLAGS.keys() >= set(cells):
        return []
    rest = "test" if split == "train" else "train"
    return [split if FLAGS[cell] else rest for cell in cells]


def splits_in_numbers(table: Table, position: int) -> list[str]:
    """CelebA and others number train, val and test as 0, 1 and 2. Three folds would be about equal in size."""
    cells = table.column(position)
    counts = Counter(cells)
    is_titled = table.header[position].lower() in ("split", "partition", "subset", "set")
    if not (is_titled and counts.keys() == {"0", "1", "2"} and max(counts.values()) > 1.5 * min(counts.values())):
        return []
    return [("train", "val", "test")[int(cell)] for cell in cells]


def _is_split_column(table: Table, position: int) -> bool:
    is_flag = _FLAG_TITLE.fullmatch(table.header[position]) and len(set(splits_in_flags(table, position))) > 1
    # A few cells of another kind are refused later. Passed over, the column would let its test rows train.
    named = [split for cell in table.column(position) if (split := SPLIT_SPELLINGS.get(cell.lower()))]
    cells = set(table.column(position))
    is_subset = table.header[position] == "subset" and len(cells) > 1 and any(map(split_in_name, cells))  # as in CVAT
    return bool(is_flag or is_subset or splits_in_numbers(table, position)) or (
        len(set(named)) > 1 and 2 * len(named) > len(table.rows)
    )
