"""The labels of containers: their own columns, and those that their folders and their names add."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname

from ...containers.class_names import LABEL_TITLE
from ...containers.container import Listed
from ...containers.paths import children_of, is_folder
from ...errors import UserError, some
from ...system.file_names import why_not_read
from ..finder import find_images
from ..samples import SPLIT_SPELLINGS, split_in_name
from .name_lists import with_class_names
from .shards import listed_in, names_a_split, partitions_of, plain_folders

FOLDER = "folder"  # the column that holds the name of a picture's folder or archive
_PART = re.compile(
    r"(.*[\W_])?(shard|part|batch|chunk|fold)([\W_\d].*)?|(images?|imgs?|photos|masks?|data(set)?|archive|)[\W_\d]*"
    r"|.*(\d-of-\d|[0-9a-f]{12}).*",  # the last is a random code
    re.IGNORECASE,
)
_NUMBERED_CLASS = re.compile(r"(class|label|grade)[\W_]?\d+|n\d{8}", re.IGNORECASE)  # the last is ImageNet's


def holds_class_folders(shard: Path, known_classes: Collection[str]) -> bool:
    """Whether it is an archive to read as its folder would be, whatever lies beside the pictures."""
    if not _has_named_folders(shard):
        return False
    listed = None
    with suppress(UserError):  # in a folder, nobody would read those files
        listed = listed_in(shard)
    names, columns = listed or ([], {})
    if not (title := next(filter(LABEL_TITLE.fullmatch, columns), None)):
        return True
    folders, labels = [basename(dirname(name)) for name in names], columns[title]
    if len(set(zip(folders, labels, strict=True))) == len(set(folders)) == len(set(labels)):  # they agree
        return set(folders) <= set(known_classes) or not set(labels) <= set(known_classes)  # as a model names them
    if not _may_be_classes(set(folders)):
        return False
    raise UserError(
        f"In {shard}, the folders ({some(sorted(set(folders)), 4)}) and {title!r} beside the pictures give different "
        "classes. For that column, give the file to data=csv as data.table. For the folders, unpack it."
    )


def labelled_shards(folder: Path, shards: list[Path], known_classes: Collection[str]) -> dict[Path, Listed]:
    """The pictures and the columns of each shard that has any."""
    tables = {shard: listed for shard in shards if (listed := listed_in(shard))}
    for shard, (names, columns) in tables.items():
        splits = [next((part for part in name.split("/") if part.lower() in SPLIT_SPELLINGS), "") for name in names]
        if is_folder(shard) and len(set(splits)) > 1:  # a tar with train/ and test/
            columns.setdefault("split", splits)
    for shard in shards:
        for title, cell in partitions_of(folder, shard).items():
            if not names_a_split(title, cell):
                names, columns = tables.setdefault(shard, (find_images(shard)[0], {}))
                columns.setdefault(title, [cell] * len(names))

    titles = {title for _, columns in tables.values() for title in columns}
    if not any(LABEL_TITLE.fullmatch(title) or title in ("0", FOLDER) for title in titles):
        _add_folder_column(tables, folder, shards)
    return with_class_names(tables, folder, known_classes) if tables else {}


def _add_folder_column(tables: dict[Path, Listed], folder: Path, shards: list[Path]) -> None:
    """Where no column is called the label, the name of a shard, or of a folder in it, may be the class."""
    beside = [file for parent in {folder, *(shard.parent for shard in shards)} for file in children_of(parent)[1]]
    if len(shards) > 1 and any(file.suffix in (".csv", ".tsv", ".xlsx") for file in beside):
        return  # that table may have the labels
    classes = _class_of_each(folder, shards)
    if classes and (reason := next(filter(None, (why_not_read(str(file)) for file in beside)), "")):
        raise UserError(reason)  # it may be one more class
    are_splits = len(shards) > 1 and all(split_in_name(shard.stem) for shard in shards)
    for shard in shards:
        is_one_level = are_splits and len(set(map(dirname, _folders_in(shard)))) == 1  # as in train.zip/cat/1.jpg
        if classes or ((shard in tables or is_one_level) and _has_named_folders(shard)):
            names, columns = tables.setdefault(shard, (find_images(shard)[0], {}))
            columns[FOLDER] = [classes.get(shard) or basename(dirname(name)) for name in names]
    are_flat = (len(_folders_in(shard)) == 1 and not split_in_name(shard.stem) for shard in shards)
    if not tables and len(shards) > 1 and all(are_flat):
        raise UserError(
            f"{some(shards, 3)} have no label beside their pictures, and are not named like classes. Add the labels, "
            "name each archive by its class, as in cat.zip or class_0.zip, or unpack them."
        )


def _class_of_each(folder: Path, shards: list[Path]) -> dict[Path, str]:
    """As in cat.zip or cat/part-0.parquet. Empty where the names may be those of splits or of parts."""
    if any(split_in_name(shard.stem) or (is_folder(shard) and len(_folders_in(shard)) != 1) for shard in shards):
        return {}
    places = {
        shard: tuple(name for name in plain_folders(folder, shard) if not split_in_name(name)) for shard in shards
    }
    if len(set(places.values())) == 1:
        classes = {shard: shard.stem for shard in shards}
    else:
        classes = {shard: place[0] for shard, place in places.items() if len(place) == 1}
    return classes if len(classes) == len(shards) and _may_be_classes(set(classes.values())) else {}


def _folders_in(shard: Path) -> set[str]:
    return set(map(dirname, find_images(shard)[0])) if is_folder(shard) else set()


def _has_named_folders(shard: Path) -> bool:
    """Whether its pictures lie in folders that differ in more than a split or the part of a download."""
    paths = {
        tuple(name for name in folder.split("/") if name.lower() not in SPLIT_SPELLINGS and not _PART.fullmatch(name))
        for folder in _folders_in(shard)
    }
    return len(paths - {()}) > 1


def _may_be_classes(names: set[str]) -> bool:
    """And not the parts of a download, such as shard-a and shard-b, or day1 and day2."""
    only_numbers_differ = len({re.sub(r"\s*\(\d+\)|[\W_]*\d+", "", name) for name in names}) == 1
    are_parts = any(map(_PART.fullmatch, names)) and sum(not _PART.fullmatch(name) for name in names) < 2
    return len(names) > 1 and not are_parts and (not only_numbers_differ or all(map(_NUMBERED_CLASS.fullmatch, names)))
