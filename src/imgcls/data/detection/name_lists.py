"""Finds the names of classes that containers only number: in a file such as classes.txt, or in an array."""

import json
import re
from collections.abc import Collection
from pathlib import Path

from ...containers.arrays import Arrays
from ...containers.class_names import name_classes
from ...containers.container import Listed
from ...containers.paths import children_of, container_at
from ...errors import UserError, some
from ...system.console import log
from ...system.file_names import is_image_name
from ...tables.text import read_text
from ..samples import split_in_name

NameLists = dict[str, dict[int, str]]  # by the name of the file or the array
_NAME_LIST = re.compile(r"((class|label|category)[ _-]?names|classes|labels|categories)\.(txt|json)|.+\.names", re.I)
_NUMBERED_NAME = re.compile(r"(\d+)(?:\s*[,;:=]\s*|\s+)(.+)")


def with_class_names(tables: dict[Path, Listed], folder: Path, known_classes: Collection[str]) -> dict[Path, Listed]:
    """A shard's own list comes first. A model whose `known_classes` are the numbers goes on with those."""
    own = {shard: arrays.name_lists for shard in tables if isinstance(arrays := container_at(shard), Arrays)}
    shared = next(filter(None, own.values()), None) or _lists_near(min(tables), folder)
    knows_numbers = bool(known_classes) and all(map(str.isdecimal, known_classes))
    named = dict(tables)
    used: NameLists = {}
    for shard, (pictures, columns) in tables.items():
        for source, names in (own.get(shard) or shared).items():
            if not knows_numbers or all(map(str.isdecimal, names.values())):
                named[shard] = pictures, name_classes(named[shard][1], names, source)
                used |= {source: names} if named[shard][1] != columns else {}
    for source, names in used.items():
        log.info(f"{source} names the classes: {some(f'{number} is {name}' for number, name in names.items())}")
    return named


def _lists_near(shard: Path, folder: Path) -> NameLists:
    """In the shard, with it, in the folder that was named, or beside the folders of the splits."""
    for place in (shard, shard.parent, folder, *([folder.parent] if split_in_name(folder.name) else [])):
        files = [file for file in children_of(place)[1] if _NAME_LIST.fullmatch(file.name)]
        lists = {str(file): names for file in files if (names := _read_names(file))}
        if any(names != lists[min(lists)] for names in lists.values()):
            raise UserError(f"Any of {some(lists)} could name the classes of {shard}. Keep one there.")
        if lists:
            return {min(lists): lists[min(lists)]}
    return {}


def _read_names(file: Path) -> dict[int, str]:
    """A name on each line, perhaps after its number, or the same in JSON. Empty for a file of anything else."""
    text = read_text(file, "utf-8")
    lines = _json_lines(file, text) if file.suffix.lower() == ".json" else text.strip().splitlines()
    lines = [line.strip() for line in lines]
    if not all(lines) or all(map(str.isdecimal, lines)) or any(map(is_image_name, re.split(r'[\s,;"]', text))):
        log.warning(f"{file} is not used, as it is no list with a class's name on each line.")
        return {}
    numbered = {int(found[1]): found[2] for line in lines if (found := _NUMBERED_NAME.fullmatch(line))}
    return numbered if len(numbered) == len(lines) else dict(enumerate(lines))


def _json_lines(file: Path, text: str) -> list[str]:
    """From a list of names, or a mapping between numbers and names."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} may name the classes, and cannot be read: {error}. Mend or remove it.") from error
    pairs = content.items() if isinstance(content, dict) else enumerate(content if isinstance(content, list) else [])
    swapped = [(value, key) if isinstance(value, int) else (key, value) for key, value in pairs]
    return [f"{key}:{name}" if str(key).isdecimal() and isinstance(name, str) else "" for key, name in swapped]
