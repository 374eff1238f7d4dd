"""Tables that give a file's folder in one column, and its name in another."""

import re
from dataclasses import replace

from ...errors import UserError, some
from ...system.console import log
from ...system.file_names import is_image_name, normalise_id
from ...tables.reader import Table
from ..samples import SPLIT_SPELLINGS, split_in_name
from .id_finder import ImageFinder

_FOLDER_TITLE = re.compile(r"(rel(ative)?|sub|image|img|file)?[ _-]?(folder|dir(ectory)?|path)([ _-]?(name|path))?")


def with_folders_in_ids(table: Table, ids: int, finder: ImageFinder) -> Table:
    """The table, with each row's folder put before its id if the names alone would find other files."""
    names = table.column(ids)
    titled = [at for at, title in enumerate(table.header) if at != ids and _FOLDER_TITLE.fullmatch(title.lower())]
    split = split_in_name(table.path.stem)
    in_doubt = any(_is_ambiguous(finder.matches(name), split) for name in names)
    if not in_doubt and (not titled or any("/" in normalise_id(name) for name in names)):
        return table

    # Only need makes a column the folder with no such title. One of labels may differ from the folders on purpose.
    columns = [at for at in titled if _may_hold_folders(table.column(at))]
    if in_doubt:
        others = [at for at in range(len(table.header)) if at != ids]
        real = [at for at in others if _names_folders(table.column(at), finder)]
        columns = [at for at in real if at in columns] or real or columns
    joined = {at: list(map(_join, table.column(at), names)) for at in columns}
    files = {at: [finder.matches(path) for path in paths] for at, paths in joined.items()}
    found = {at: sum(len(own) == 1 for own in files[at]) for at in columns}
    best = [at for at in columns if found[at] == max(found.values())]
    if not best or files[best[0]] == [finder.matches(name) for name in names]:
        return table
    if any(files[at] != files[best[0]] for at in best):
        raise UserError(
            f"In {table.path}, any of {some(table.header[at] for at in best)} could hold the folders of the files in "
            f"{table.header[ids]}. Give the right one the title folder, or put each file's whole path in one column."
        )
    log.info(f"{table.path.name}: each id is the folder in {table.header[best[0]]} and the name in {table.header[ids]}")
    rows = [[*row[:ids], path, *row[ids + 1 :]] for row, path in zip(table.rows, joined[best[0]], strict=True)]
    return replace(table, rows=rows)


def _is_ambiguous(files: list[str], split: str | None) -> bool:
    """The table's own split settles it between train/1.jpg and val/1.jpg."""
    if len(files) < 2:
        return False
    return not split or sum(split_in_name(name.partition("/")[0]) == split for name in files) != 1


def _may_hold_folders(cells: list[str]) -> bool:
    are_splits = {cell.lower() for cell in cells} <= SPLIT_SPELLINGS.keys()  # the finder reads those by itself
    return not are_splits and not any(map(is_image_name, cells))


def _names_folders(cells: list[str], finder: ImageFinder) -> bool:
    """Whether most of the cells end in the name of a folder that is here."""
    lasts = [normalise_id(cell).rstrip("/").rpartition("/")[2].casefold() for cell in cells if cell]
    return _may_hold_folders(cells) and 2 * sum(last in finder.ends.folder_names for last in lasts) > len(lasts)


def _join(folder: str, name: str) -> str:
    folder = normalise_id(folder).rstrip("/")
    return name if folder in ("", ".") else f"{folder}/{name}"
