"""Which column of a table holds the ids, and which the labels."""

import re
import shlex
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from ...errors import UserError, some
from ...system.file_names import is_image_name
from ...tables.reader import Table
from ...tables.writer import NUMBER
from ..samples import PART_NAME, SPLIT_SPELLINGS, split_in_name
from .folder_column import with_folders_in_ids
from .id_finder import ImageFinder
from .plain_lists import split_on_spaces

_ID_NAMES = re.compile(r"(image|img|file)?[ _]?(id|name|path|code)?|fname|id_code", re.IGNORECASE)
_LABEL_NAMES = re.compile(r"(label|target|tag)s?|class(es)?|category|cls", re.IGNORECASE)
_EXPORTED_LABEL_NAMES = re.compile(r"choices?|(class|label|category)[ _]?(id|name)", re.IGNORECASE)  # if none has those
_INDEX_NAMES = re.compile(r"|index|level_0|Unnamed: [\d.]+", re.IGNORECASE)
FLAGS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}
MINUS_ONE = frozenset({"-1", "-1.0", "-1.00", "-1,0", "-1,00"})


class MissingKeysError(UserError):
    """A table cannot be read without further keys. `keys` are their likely values, if there are any."""

    def __init__(self, message: str, keys: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.keys = keys or {}


class NoFilesError(UserError):
    """A table's ids name no file in the folder."""


def find_ids(table: Table, finder: ImageFinder, name: str | None, key: str) -> tuple[Table, int]:
    """The table and the position of its ids. Only the files can tell a list with no header, or with spaces."""
    if len(table.header) == 1 and 2 * sum(not finder.matches(cell) for cell in table.column(0)) > len(table.rows):
        table = split_on_spaces(table, finder)
    position = table.position(name, key) if name else _infer_id_position(table, finder, key)
    if table.has_header and _starts_with_an_image(table, position, finder):
        table = table.without_header()
    return with_folders_in_ids(table, position, finder), position


def _starts_with_an_image(table: Table, position: int, finder: ImageFinder) -> bool:
    title = table.header[position]
    if any(is_image_name(cell) or finder.matches(cell) for cell in table.titles):
        return True
    if table.header == [str(at) for at in range(len(table.header))]:  # pandas' names for columns that have none
        return bool(finder.matches(title)) and title not in table.column(position)
    if _ID_NAMES.fullmatch(title):
        return False
    if NUMBER.fullmatch(title) or finder.matches(title):
        return True
    # The first row's file may be missing, but its label is then still one of the others.
    others = [at for at in range(len(table.header)) if at != position]
    return bool(others) and all(table.header[at] and table.header[at] in table.column(at) for at in others)


def _infer_id_position(table: Table, finder: ImageFinder, key: str) -> int:
    files = {
        at: {name for cell in set(table.column(at)) for name in finder.matches(cell)[:1]}
        for at in range(len(table.header))
    }
    with_suffix = [at for at in files if 2 * sum(map(is_image_name, table.column(at))) > len(table.rows)]
    if not any(files.values()):
        raise _no_files(table, finder, key)
    # Row numbers and numeric labels also "name" files such as 1.jpg, so a usual title decides first.
    named = [at for at in files if files[at] and not _is_index(table, at)] or [at for at in files if files[at]]
    most = max(len(files[at]) for at in named)
    likely = [at for at in named if 2 * len(files[at]) > most]
    titled = [at for at in likely if _ID_NAMES.fullmatch(table.header[at])] or likely
    whole_names = [at for at in titled if at in with_suffix]
    # A serial number under such a title may find files by chance, while another column has their true names.
    rivals = [at for at in likely if at in with_suffix and not whole_names and "mask" not in table.header[at].lower()]
    likely = titled + rivals
    if any(finder.matches(row[at]) != finder.matches(row[likely[0]]) for at in likely[1:] for row in table.rows):
        if len(whole_names) == 1:
            return whole_names[0]
        choices = some(table.header[at] for at in likely)
        raise UserError(f"In {table.path}, any of {choices} could hold the ids. Choose with {key}=NAME.")
    return likely[0]


def _no_files(table: Table, finder: ImageFinder, key: str) -> UserError:
    if sum(map(bool, map(NUMBER.fullmatch, table.rows[0]))) > 200:
        return UserError(f"{table.path} seems to hold pixels. Give it a header line, such as label,pixel0,pixel1,…")
    names = [cell for cell in table.rows[0] if is_image_name(cell)]
    example = f"There is {finder.no_file_for(names[0])}" if names else f"Its first row is {some(table.rows[0])}"
    return NoFilesError(
        f"No column of {table.path} ({some(table.header)}) names a file in {finder.folder}, which holds "
        f"{some(finder.files, 3)}. {example}. If the images are elsewhere, name their folder with "
        f"{key.replace('id_column', 'images')}."
    )


def with_folders_as_labels(table: Table, finder: ImageFinder) -> Table:
    """For a table of one column, whose files lie in folders that stand side by side and can be classes."""
    if len(table.header) > 1:
        return table
    files = [finder.matches(cell)[:1] for cell in table.column(0)]
    folders = [PurePosixPath(file[0]).parent if file else PurePosixPath() for file in files]
    distinct = {folder for folder in folders if folder.name}
    places = {tuple(part for part in folder.parent.parts if not split_in_name(part)) for folder in distinct}
    names = {folder.name for folder in distinct}
    if len(names) < 2 or len(places) > 1 or all(map(split_in_name, names)) or all(map(PART_NAME.search, names)):
        return table
    rows = [[cell, folder.name] for cell, folder in zip(table.column(0), folders, strict=True)]
    return replace(table, header=[table.header[0], "folder"], rows=rows)


def label_positions(table: Table, names: str | list[str] | None, taken: set[int]) -> list[int]:
    """The named columns; else the only reading that is sensible."""
    if names:
        listed = names if isinstance(names, list | tuple) else [names]
        return list(dict.fromkeys(table.position(name, "data.label_column") for name in listed))
    free = [at for at in range(len(table.header)) if at not in taken and not _is_index(table, at)]
    if not free:
        raise UserError(
            f"{table.path} has ids and no labels. Add a column of labels. If the folders or the names of the files "
            "give the classes, use data=folder."
        )
    usual = [at for at in free if _LABEL_NAMES.fullmatch(table.header[at])]
    usual = usual or [at for at in free if _EXPORTED_LABEL_NAMES.fullmatch(table.header[at])]
    if len(usual) > 1 and all(table.column(at) == table.column(usual[0]) for at in usual):
        return usual[:1]
    are_classes = all(holds_class_column(table, at) for at in free) or holds_equal_votes(table, free)
    if len(free) == 1 or (table.has_header and not usual and are_classes):
        return free
    if len(usual) == 1 and (is_prediction_file(table) or not all(holds_flags(table, at) for at in free)):
        return usual

    raise ask_for_labels(table, free, usual)


def column_of_classes(table: Table, classes: set[str]) -> int | None:
    """The one column whose cells are mostly these classes."""
    found = [
        at
        for at in range(len(table.header))
        if sum(cell in classes for cell in table.column(at)) > 0.9 * len(table.rows)
    ]
    return found[0] if len(found) == 1 else None


def is_prediction_file(table: Table) -> bool:
    """Whether it has the columns that `imgcls predict` writes."""
    others = [title for title in table.header[2:] if title not in ("confidence", "unknown")]
    return table.header[:2] == ["image_id", "label"] and all(title.startswith("p_") for title in others)


def holds_flags(table: Table, position: int) -> bool:
    return all(cell.lower() in FLAGS for cell in set(table.column(position)))


def holds_class_column(table: Table, position: int) -> bool:
    cells = set(table.column(position)) - MINUS_ONE
    return all(cell.lower() in FLAGS or as_probability(cell) is not None for cell in cells)


def holds_equal_votes(table: Table, positions: list[int]) -> bool:
    """Whether each row shares out the same number of votes, which no other kind of column does."""
    if len(positions) < 2 or not all(cell.isdecimal() for at in positions for cell in set(table.column(at)) - {""}):
        return False
    totals = {sum(int(row[at] or 0) for at in positions) for row in table.rows} - {0}
    return len(totals) == 1 and any(int(cell or 0) > 1 for at in positions for cell in table.column(at))


def reading_of_minus_one(table: Table, positions: list[int]) -> dict[str, str]:
    """The key to advise. `ignore` is sensible only if every class then keeps a "no" to learn from."""
    columns = [set(table.column(at)) for at in positions]
    doubtful = [cells for cells in columns if cells & MINUS_ONE]
    keeps_a_no = all(len(cells - MINUS_ONE - {"1", "1.0"}) > 0 or cells <= MINUS_ONE for cells in doubtful)
    return {"uncertain": "ignore"} if doubtful and keeps_a_no else {}


def holds_splits(table: Table, position: int) -> bool:
    cells = {cell.lower() for cell in table.column(position)}
    return len(cells) > 1 and cells <= SPLIT_SPELLINGS.keys()


def as_probability(cell: str) -> float | None:
    number = cell.replace(",", ".")  # between 0 and 1, a comma can only be a decimal one
    return float(number) if NUMBER.fullmatch(number) and 0 <= float(number) <= 1 else None


def _is_index(table: Table, position: int) -> bool:
    """Row numbers left by pandas, or an empty column with no name."""
    title, cells = table.header[position], table.column(position)
    if not table.has_header:
        return not any(cells)
    if not _INDEX_NAMES.fullmatch(title):
        return False
    return not any(cells) or (all(map(str.isdigit, cells)) and (not title or len(set(cells)) == len(cells)))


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
    candidates = _candidates(table, usual or free)
    if len(candidates) == 1:
        names = [table.header[at] for at in candidates[0]]
        keys = (
            {"label_column": names} | reading_of_minus_one(table, candidates[0])
            if len(names) > 1
            else {"label_column": names[0]}
        )
        return MissingKeysError(question, keys)
    lines = [_describe_candidate(table, positions) for positions in candidates[:20]]
    return MissingKeysError("\n  ".join([f"{question}{' Any of these could be meant:' * bool(lines)}", *lines]))


def _stray_cells(table: Table, free: list[int]) -> list[str]:
    """The cells that keep the columns from all being classes. None is listed if they fill half of a column."""
    strays = []
    for at in free:
        filled = {row: cell for row, cell in enumerate(table.column(at)) if cell}
        wrong = [row for row, cell in filled.items() if not may_be_in_a_class_column(cell)]
        if wrong and 2 * len(wrong) >= len(filled):
            return []
        strays += [f"{table.where(row)} has {filled[row]!r} under {table.header[at]}" for row in wrong]
    return strays


def may_be_in_a_class_column(cell: str) -> bool:
    return cell.lower() in FLAGS or cell in MINUS_ONE or as_probability(cell) is not None


def _candidates(table: Table, free: list[int]) -> list[list[int]]:
    """Each column, or set of 0/1 columns, whose content could be the labels. A title is no proof of anything."""
    flags = [at for at in free if holds_class_column(table, at)]
    candidates = [flags] if len(flags) > 1 else []
    for at in free:
        cells = set(table.column(at))
        may_be_labels = len(cells) < len(table.rows) or all(map(NUMBER.fullmatch, cells))
        if may_be_labels and len(cells) > 1 and not holds_splits(table, at) and not (at in flags and len(flags) > 1):
            candidates.append([at])
    return candidates


def _describe_candidate(table: Table, positions: list[int]) -> str:
    names = ",".join(table.header[at] for at in positions)
    values = list(dict.fromkeys(cell[:30] for at in positions for cell in table.column(at) if cell))
    key = shlex.quote(f"[{names}]" if len(positions) > 1 else names)
    return f"data.label_column={key}  has {len(values):,} values: {some(values, 4)}"
