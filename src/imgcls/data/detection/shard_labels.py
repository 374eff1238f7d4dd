"""The labels of containers: their own columns, and what their folders, their names and a list of names add."""

import json
import posixpath
import re
from contextlib import suppress
from pathlib import Path

from ...containers.class_names import LABEL_TITLE, name_classes
from ...containers.container import TextColumns
from ...containers.paths import children_of, is_folder
from ...errors import UserError, some
from ...system.console import log
from ...system.file_names import is_image_name, why_not_read
from ...tables.text import read_text
from ..finder import find_images
from ..samples import split_in_name
from .shards import listed_in, partitions_of, plain_folders

Listed = tuple[list[str], TextColumns]
_NAME_LIST = re.compile(r"((class|label|category)[ _-]?names|classes|labels|categories)\.(txt|json)|.+\.names", re.I)
_NUMBERED_NAME = re.compile(r"(\d+)(?:\s*[,;:=]\s*|\s+)(.+)")
_NO_CLASS = re.compile(
    r"(.*[\W_])?(images?|imgs?|photos|pictures|masks?|data(set)?|archive|shard|part|batch|chunk|fold)([\W_\d].*)?", re.I
)
_NUMBERED_CLASS = re.compile(r"(class|label|grade)[\W_]?\d+|n\d{8}", re.IGNORECASE)  # the last is ImageNet's


def holds_class_folders(shard: Path) -> bool:
    """Whether it is an archive to read as its folder would be, whatever lies beside the pictures."""
    if not is_folder(shard) or len(_folders_in(shard)) < 2:
        return False
    listed = None
    with suppress(UserError):  # in a folder, nobody would read those files
        listed = listed_in(shard)
    names, columns = listed or ([], {})
    if not (title := next(filter(LABEL_TITLE.fullmatch, columns), None)):
        return True
    folders = [posixpath.basename(posixpath.dirname(name)) for name in names]
    if len(set(zip(folders, columns[title], strict=True))) == len(set(folders)) == len(set(columns[title])):
        return True  # they agree
    if shard.suffix.lower() != ".tar" or not _may_be_classes(set(folders)):
        return False
    raise UserError(
        f"In {shard}, the folders ({some(sorted(set(folders)), 4)}) and {title!r} beside the pictures give different "
        "classes. For that column, give the file to data=csv as data.table. For the folders, unpack it."
    )


def labelled_shards(path: Path, folder: Path, shards: list[Path]) -> dict[Path, Listed]:
    """The pictures and the columns of each shard that has any. With no column for the labels, it may be a class."""
    listed = {shard: listed_in(shard) for shard in shards}
    tables = {shard: own for shard, own in listed.items() if own}
    for shard in shards:
        if partitions := partitions_of(folder, shard):
            names, columns = tables.get(shard) or (find_images(shard)[0], {})
            tables[shard] = names, {title: [cell] * len(names) for title, cell in partitions.items()} | columns
    if file := _name_list(path, folder, shards) if tables else None:
        tables = _with_class_names(tables, file)

    titles = {title for _, columns in tables.values() for title in columns}
    if not any(LABEL_TITLE.fullmatch(title) or title in ("0", "folder") for title in titles):
        classes = _class_of_each(folder, shards)
        for shard in shards:
            if classes or (shard in tables and is_folder(shard) and _may_be_classes(_folders_in(shard))):
                names, columns = tables.get(shard) or (find_images(shard)[0], {})
                cells = [classes.get(shard) or posixpath.basename(posixpath.dirname(name)) for name in names]
                tables[shard] = names, columns | {"folder": cells}
    return tables


def _class_of_each(folder: Path, shards: list[Path]) -> dict[Path, str]:
    """As in cat.zip or cat/part-0.parquet. Empty where the names may be those of splits, of parts or of sources."""
    if len(shards) < 2 or any(split_in_name(shard.stem) for shard in shards):
        return {}
    places = {shard: [name for name in plain_folders(folder, shard) if not split_in_name(name)] for shard in shards}
    if all(len(place) == 1 for place in places.values()) and len({place[0] for place in places.values()}) > 1:
        classes = {shard: place[0] for shard, place in places.items()}
    elif len({tuple(place) for place in places.values()}) == 1:
        classes = {shard: shard.stem for shard in shards}
    else:
        return {}
    beside = [file for parent in {folder, *(shard.parent for shard in shards)} for file in children_of(parent)[1]]
    if not _may_be_classes(set(classes.values())) or any(file.suffix in (".csv", ".tsv", ".xlsx") for file in beside):
        return {}
    if any(is_folder(shard) and len(_folders_in(shard)) != 1 for shard in shards):  # those may be the classes
        return {}
    if reason := next(filter(None, (why_not_read(str(file)) for file in beside)), ""):  # it may be one more class
        raise UserError(reason)
    return classes


def _folders_in(archive: Path) -> set[str]:
    return {posixpath.dirname(name) for name in find_images(archive)[0]}


def _may_be_classes(folders: set[str]) -> bool:
    """And not splits, or the parts of a download, such as shard-0 or day1 and day2."""
    names = {posixpath.basename(folder) for folder in folders}
    if len(names) < 2 or all(map(split_in_name, names)) or all(map(_NO_CLASS.fullmatch, names)) or "masks" in names:
        return False
    only_numbers_differ = len({re.sub(r"\s*\(\d+\)|[\W_]*\d+", "", name) for name in names}) == 1
    return not only_numbers_differ or all(map(_NUMBERED_CLASS.fullmatch, names))


def _name_list(path: Path, folder: Path, shards: list[Path]) -> Path | None:
    """It lies with the shards, in one of them, or beside the folders of the splits."""
    places = [*shards[:1], shards[0].parent, folder, *([folder.parent] if split_in_name(folder.name) else [])]
    for place in places:
        files = [file for file in children_of(place)[1] if _NAME_LIST.fullmatch(file.name)]
        files = [file for file in files if _read_names(file)]
        if len({tuple(_read_names(file).items()) for file in files}) > 1:
            raise UserError(f"Any of {some(files)} could name the classes of {path}. Keep one there.")
        if files:
            return files[0]
    return None


def _read_names(file: Path) -> dict[int, str]:
    """A name on each line, perhaps after its number, or the same in JSON. Empty for a file of anything else."""
    text = read_text(file, "utf-8")
    lines = [line.strip() for line in text.strip().splitlines()]
    if file.suffix.lower() == ".json":
        try:
            content = json.loads(text)
        except ValueError as error:
            raise UserError(f"{file} may name the classes, and cannot be read: {error}. Mend or remove it.") from error
        pairs = (
            content.items() if isinstance(content, dict) else enumerate(content if isinstance(content, list) else [])
        )
        lines = [f"{value} {key}" if isinstance(value, int) else f"{key} {value}" for key, value in pairs]
        if not all(map(_NUMBERED_NAME.fullmatch, lines)) or any(line.endswith(("}", "]")) for line in lines):
            log.warning(f"{file} is no plain list of class names, and is not used.")
            return {}
    if all(map(str.isdecimal, lines)) or any(is_image_name(word) for word in re.split(r"[\s,;]", " ".join(lines))):
        return {}
    numbered = {int(found[1]): found[2] for line in lines if (found := _NUMBERED_NAME.fullmatch(line))}
    return numbered if len(numbered) == len(lines) else dict(enumerate(lines))


def _with_class_names(tables: dict[Path, Listed], file: Path) -> dict[Path, Listed]:
    classes = _read_names(file)
    named = {shard: (names, name_classes(columns, classes, str(file))) for shard, (names, columns) in tables.items()}
    if named != tables:
        log.info(f"{file} names the classes: {some(f'{number} is {name}' for number, name in classes.items())}")
    return named
