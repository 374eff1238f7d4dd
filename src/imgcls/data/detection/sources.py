"""From the path that the user gave to its tables: one file, the sheets of a workbook, or shards that hold pictures."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ...errors import UserError, some
from ...tables.formats import workbook_sheets
from ...tables.reader import WORKBOOK_SUFFIXES, Table, read_table, table_of
from ..samples import raise_or_warn, split_in_name
from .id_finder import ImageFinder
from .masks import without_masks
from .shard_labels import FOLDER, holds_class_folders, labelled_shards
from .shards import shards_at, splits_of


class TableSource(NamedTuple):
    """A table, the folder that its ids lead from, and its split where each has a table."""

    table: Table
    images: Path
    split: str | None = None
    id_prefix: str | None = None  # of a container's table, whose first column names its members


def table_sources(
    path: Path,
    images: Path | None,
    split: str | None,
    encoding: str,
    sheet: str | None,
    known_classes: Collection[str] = (),
) -> list[TableSource]:
    if sources := packed_sources(path, split, known_classes, is_table=True):
        if images:
            raise UserError(f"{path} holds the pictures itself. Remove data.images.")
        return sources
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _sheets(path, images or path.parent, split, sheet)
    if sheet:
        raise UserError(f"data.sheet goes with a workbook, and {path} is none. Remove it.")
    return [TableSource(read_table(path, encoding), images or path.parent, split)]


def packed_sources(
    path: Path, split: str | None = None, known_classes: Collection[str] = (), is_table: bool = False
) -> list[TableSource]:
    """A table for each container at the path that lists its own images. The training shards come first.

    There is none for an archive of class folders, unless `is_table` says that its columns were asked for.
    """
    folder, shards = shards_at(path)
    if not shards or (len(shards) == 1 and not is_table and holds_class_folders(shards[0], known_classes)):
        return []
    if not (tables := labelled_shards(folder, shards, known_classes)):
        return []
    is_named = split or not path.is_dir()
    splits = dict.fromkeys(shards, split) if is_named else splits_of(folder, shards, FOLDER in tables[min(tables)][1])
    sources = []
    for shard in sorted(shards, key=lambda shard: splits[shard] is not None):
        if shard not in tables:
            if splits[shard] != "test":
                raise UserError(f"{shard} has no label beside its pictures. Add them, or unpack it into class folders.")
            continue
        names, columns = tables[shard]
        rows = [
            [name, *(cell.strip() for cell in cells)] for name, *cells in zip(names, *columns.values(), strict=True)
        ]
        photos, masks = without_masks(shard, names)  # a.png shares the label file of a.jpg
        raise_or_warn(masks, skip_bad_images=False)
        kept = set(photos)
        rows = [row for row in rows if row[0] in kept]
        table = Table(shard, ["(picture)", *columns], rows, list(range(1, len(rows) + 1)), [])
        prefix = "" if shards == [path] else f"{shard.relative_to(folder).as_posix()}/"
        sources.append(TableSource(table, shard, splits[shard], prefix))
    return sources


def _sheets(path: Path, images: Path, split: str | None, chosen: str | None) -> list[TableSource]:
    """The sheet that names image files; or several, if they are named by their splits."""
    sheets = workbook_sheets(path) or {"": []}
    if chosen and chosen not in sheets:
        raise UserError(f"data.sheet: {path} has no sheet {chosen!r}. It has {some(sheets)}.")
    titles = [chosen] if chosen else list(sheets)
    if len(titles) > 1:
        finder = ImageFinder(images)
        counts = {
            title: len({file for row in sheets[title] for cell in row for file in finder.matches(cell.strip())})
            for title in titles
        }
        titles = [title for title in titles if counts[title] > 1] or titles
    splits = {title: split_in_name(title) for title in titles}
    if len(titles) == 1:
        return [TableSource(table_of(path, sheets[titles[0]]), images, split)]
    if split or None in splits.values() or len(set(splits.values())) < len(titles) or "train" not in splits.values():
        raise UserError(
            f"{path} has several sheets that may list the images ({some(titles)}). Choose with data.sheet=NAME."
        )
    titles.sort(key=lambda title: splits[title] != "train")
    return [
        TableSource(table_of(path, sheets[title]), images, None if splits[title] == "train" else splits[title])
        for title in titles
    ]
