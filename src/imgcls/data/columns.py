"""Which column of a table holds the ids, and which the labels."""

import re

from ..errors import UserError, some
from .finder import ImageFinder, is_image_name
from .table_reader import Table
from .table_writer import NUMBER

_ID_NAMES = re.compile(r"(image|img|file)?[ _]?(id|name|path|code)?|fname|id_code", re.IGNORECASE)
_LABEL_NAMES = re.compile(r"(label|target|tag)s?|class(es)?|category", re.IGNORECASE)
_INDEX_NAMES = re.compile(r"|index|level_0|Unnamed: [\d.]+", re.IGNORECASE)
FLAGS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}


def id_position(table: Table, finder: ImageFinder, name: str | None, key: str) -> int:
    """The named column; else the one whose values name the most files."""
    position = table.position(name, key) if name else _infer_id_position(table, finder, key)
    title = table.header[position]
    reads_as_id = not name and (is_image_name(title) or NUMBER.fullmatch(title) or finder.matches(title))
    if reads_as_id or any(finder.matches(cell) for cell in table.titles):
        example = "image_id,label" if len(table.header) > 1 else "image_id"
        raise UserError(f"{table.path} has no header: it starts with an image. Add a first line: {example}")
    return position


def _infer_id_position(table: Table, finder: ImageFinder, key: str) -> int:
    files = {
        at: {name for cell in set(table.column(at)) for name in finder.matches(cell)[:1]}
        for at in range(len(table.header))
    }
    if not any(files.values()):
        raise UserError(
            f"No column of {table.path} ({some(table.header)}) names a file in {finder.folder}. Its first row is "
            f"{some(table.rows[0])}; the folder holds {some(finder.files, 3)}. Name the images' folder with "
            f"{key.replace('id_column', 'images')}."
        )
    # Row numbers and numeric labels also "name" files such as 1.jpg, so a usual title decides first.
    named = [at for at in files if files[at] and not _is_index(table, at)] or [at for at in files if files[at]]
    most = max(len(files[at]) for at in named)
    likely = [at for at in named if 2 * len(files[at]) > most]
    likely = [at for at in likely if _ID_NAMES.fullmatch(table.header[at])] or likely
    if any(finder.matches(row[at]) != finder.matches(row[likely[0]]) for at in likely[1:] for row in table.rows):
        choices = some(table.header[at] for at in likely)
        raise UserError(f"In {table.path}, any of {choices} could hold the ids. Choose with {key}=NAME.")
    return likely[0]


def label_positions(table: Table, names: str | list[str] | None, taken: set[int]) -> list[int]:
    """The named columns; else the only reading that is sensible."""
    if names:
        positions = [
            table.position(name, "data.label_column") for name in ([names] if isinstance(names, str) else names)
        ]
        return list(dict.fromkeys(positions))
    free = [at for at in range(len(table.header)) if at not in taken and not _is_index(table, at)]
    usual = [at for at in free if _LABEL_NAMES.fullmatch(table.header[at])]
    if len(free) == 1 or (free and not usual and all(holds_flags(table, at) for at in free)):
        return free
    if len(usual) == 1 and not all(holds_flags(table, at) for at in free):
        return usual
    raise UserError(
        f"Which column of {table.path} holds the labels? It has {some(table.header, 30)}. "
        "Set data.label_column=NAME, or data.label_column=[A,B,C] for a 0/1 column a class."
    )


def holds_flags(table: Table, position: int) -> bool:
    return all(cell.lower() in FLAGS for cell in set(table.column(position)))


def _is_index(table: Table, position: int) -> bool:
    """Row numbers left by pandas, or an empty column with no name."""
    title, cells = table.header[position], table.column(position)
    if not _INDEX_NAMES.fullmatch(title):
        return False
    return not any(cells) or (all(map(str.isdigit, cells)) and (not title or len(set(cells)) == len(cells)))
