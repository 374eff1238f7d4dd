"""From the path that the user gave to its tables: one file, the sheets of a workbook, or shards that hold pictures."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ...containers.paths import children_of, container_at
from ...errors import UserError, some
from ...system.console import log
from ...system.file_names import is_image_name
from ...tables.formats import workbook_sheets
from ...tables.reader import WORKBOOK_SUFFIXES, Table, read_table, table_of
from ..finder import each_file
from ..samples import raise_or_warn, split_in_name
from .id_finder import ImageFinder
from .masks import without_masks

_SHARD_SUFFIXES = (".parquet", ".pq", ".tar", ".npz")
_SHARD_NUMBER = re.compile(r"(.*)-\d+-of-(\d+)")


class TableSource(NamedTuple):
    """A table, the folder that its ids lead from, and its split where each has a table."""

    table: Table
    images: Path
    split: str | None = None
    id_prefix: str | None = None  # of a container's table, whose first column names its members


def table_sources(
    path: Path, images: Path | None, split: str | None, encoding: str, sheet: str | None
) -> list[TableSource]:
    if sources := packed_sources(path, split):
        if images:
            raise UserError(f"{path} holds the pictures itself. Remove data.images.")
        return sources
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _sheets(path, images or path.parent, split, sheet)
    if sheet:
        raise UserError(f"data.sheet goes with a workbook, and {path} is none. Remove it.")
    return [TableSource(read_table(path, encoding), images or path.parent, split)]


def packed_sources(path: Path, split: str | None = None) -> list[TableSource]:
    """A table for each container at the path that lists its own images. The training shards come first."""
    folder, shards = shards_at(path)
    splits = dict.fromkeys(shards, split) if split or not path.is_dir() else _splits_of(folder, shards)
    sources = []
    for shard in sorted(shards, key=lambda shard: splits[shard] is not None):
        container = container_at(shard)
        if (listed := container.table() if container else None) is None:
            if len(shards) > 1 and splits[shard] != "test":
                raise UserError(f"{shard} has no label beside its pictures. Add them, or unpack it into class folders.")
            continue
        names, columns = listed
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


def shards_at(path: Path) -> tuple[Path, list[Path]]:
    """The folder that their ids start from, and the containers that the path stands for. One shard brings its set."""
    if path.is_dir():
        shards = []
        for name in each_file(path):
            if is_image_name(name):  # so it is a folder of images, whatever else lies in it
                return path, []
            shards += [path / name] if name.lower().endswith(_SHARD_SUFFIXES) else []
    elif numbered := _set_of(path):
        shards = [
            file for file in children_of(path.parent)[1] if _set_of(file) == numbered and file.suffix == path.suffix
        ]
    else:
        shards = [path]
    shards = [shard for shard in sorted(shards) if container_at(shard)]
    for (name, whole), count in Counter(filter(None, map(_set_of, shards))).items():
        if count < int(whole):
            log.warning(f"Only {count} of the {int(whole)} shards of {name} are here, and only those are used.")
    return (path if path.is_dir() else path.parent), shards


def _set_of(shard: Path) -> tuple[str, ...] | None:
    numbered = _SHARD_NUMBER.match(shard.stem)
    return numbered.groups() if numbered else None


def _splits_of(folder: Path, shards: list[Path]) -> dict[Path, str | None]:
    """By each shard's name, or by its folder's. Training is None, as it is for `data.table`."""
    parts = {shard: (shard.stem, *reversed(shard.relative_to(folder).parts[:-1])) for shard in shards}
    splits = {shard: next(filter(None, map(split_in_name, parts[shard])), None) for shard in shards}
    if any(splits.values()) and (unnamed := [shard.name for shard in shards if not splits[shard]]):
        raise UserError(
            f"{folder} has {some(unnamed, 3)} beside shards that are named by their split. Say which to use, with "
            "data=csv and data.table, data.val_table and data.test_table."
        )
    for split in set(splits.values()):
        if len(places := {shard.parent for shard in shards if splits[shard] == split}) > 1:
            raise UserError(f"{some(sorted(places), 4)} may be versions of one data set. Name one of those folders.")
    is_whole_set = "train" in splits.values()  # and not only the shards to evaluate on
    return {shard: split if is_whole_set and split != "train" else None for shard, split in splits.items()}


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
