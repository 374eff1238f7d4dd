"""For a layout that cannot be read as it was given: the command that would probably work."""

import re
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

from ...errors import UserError, some
from ...system.files import PACKAGE
from ...tables.reader import read_table
from ..samples import SPLIT_SPELLINGS, split_in_name
from .columns import MINUS_ONE, MissingKeysError, find_ids, label_positions
from .id_finder import ImageFinder
from .nearby import split_of, tables_near

# For cat.0.jpg and great_dane_12.jpg; cat12.jpg; 3_a7f.jpg; and 0001_cat.jpg.
_PATTERNS = (r"(.+)[._ -]\d+\.", r"^(\D+?)[ (]*\d", r"^[^._ -]+", r"([A-Za-z]+)\.\w+$")
_MOST_TABLES_TRIED = 5


def offer(source: str, keys: dict[str, Any]) -> str:
    """The lines that end a refusal. `keys` are those under `data`."""
    words = [f"data={source}"]
    for name, value in keys.items():
        text = f"[{','.join(map(str, value))}]" if isinstance(value, list | tuple) else str(_short(value))
        words += [f"data.{name}={shlex.quote(text)}"] if value else []
    return f"\nThis will probably work:\n  {PACKAGE.name} train {' '.join(words)}"


def advise_on_folder(root: Path, names: list[str]) -> str:
    """`names` are the images below the root. A table comes first, then class folders, then the files' names."""
    tables = tables_near(root)
    for table in tables[:_MOST_TABLES_TRIED]:
        siblings = _tables_of_other_splits(table, tables)
        for images in (None, *_image_folders(root, names)):
            if keys := complete_keys({"table": table, **siblings, "images": images}):
                return f"\nThe labels seem to be in {_short(table)}.{offer('csv', keys)}"
    beside = f"\nIf {some(map(_short, tables), 4)} has the labels, give it to data=csv as data.table." if tables else ""

    folder, names = _training_folder(root, names)
    children = {name.partition("/")[0] for name in names if "/" in name}
    if len(children) > 1 and (folder != root or any(name.count("/") > 1 for name in names)):
        return beside + (offer("folder", {"root": folder}) if folder != root else "")
    for pattern in map(re.compile, _PATTERNS):
        classes = Counter(class_in_name(pattern, name) for name in names)
        if 1 < len(classes) <= len(names) / 2 and classes.pop("", 0) <= len(names) / 20:
            found = f"\nThe names of the files seem to hold the classes: {some(sorted(classes))}."
            return beside + found + offer("folder", {"root": folder, "label_pattern": pattern.pattern})
    return f"{beside}\nIf the class is in each file's name, set data.label_pattern." if names else beside


def complete_keys(keys: dict[str, Any]) -> dict[str, Any] | None:
    """The keys of `data=csv`, with those that the table seems to need; None if it does not list labelled images."""
    try:
        table = read_table(keys["table"], keys.get("encoding") or "utf-8")
        finder = ImageFinder(Path(keys.get("images") or table.path.parent))
        table, ids = find_ids(table, finder, keys.get("id_column"), "data.id_column")
        found = [finder.matches(cell) for cell in table.column(ids)]
        if 2 * sum(len(files) == 1 and not finder.is_mask(files[0]) for files in found) <= len(found):
            return None
        named = [keys.get("group_column"), keys.get("split_column"), *(keys.get("keep_columns") or ())]
        labels = label_positions(table, keys.get("label_column"), {ids, *(table.position(n, "") for n in named if n)})
    except MissingKeysError as error:
        return keys | error.keys if "label_column" in error.keys else None
    except (UserError, OSError, ModuleNotFoundError):
        return None
    has_minus_one = len(labels) > 1 and any(not MINUS_ONE.isdisjoint(table.column(at)) for at in labels)
    return keys | {"uncertain": keys.get("uncertain") or "ignore"} if has_minus_one else keys


def _tables_of_other_splits(table: Path, tables: list[Path]) -> dict[str, Path]:
    if split_of(table) != "train":
        return {}
    alike = [
        other
        for other in tables
        if other.suffix == table.suffix and (other.parent == table.parent or other.name == table.name)
    ]
    firsts = {split_of(other): other for other in reversed(alike)}
    return {f"{split}_table": firsts[split] for split in ("val", "test") if split in firsts}


def _image_folders(root: Path, names: list[str]) -> list[Path]:
    children = Counter(name.partition("/")[0] for name in names if "/" in name)
    likely = [name for name in children if split_in_name(name) == "train" or name.lower() in ("images", "imgs")]
    return [root, *(root / name for name in likely[:2])]


def _training_folder(root: Path, names: list[str]) -> tuple[Path, list[str]]:
    """Go down through any folder that is alone, or that is the one to train on. Returns it, and the images below it."""
    while children := {name.partition("/")[0] for name in names if "/" in name}:
        likely = [name for name in children if split_in_name(name) == "train" or name.lower() in ("images", "imgs")]
        inner = {name.split("/")[1] for name in names if name.count("/") > 1 and name.partition("/")[0] in likely}
        is_readable = len(inner) > 1 and all(name.lower() in SPLIT_SPELLINGS for name in children)
        if len(likely or children) > 1 or is_readable:
            break
        (child,) = likely or children
        root, names = root / child, [name.partition("/")[2] for name in names if name.startswith(f"{child}/")]
    return root, names


def _short(value: Any) -> Any:
    """A path as the user would type it from here."""
    return value.relative_to(Path.cwd()) if isinstance(value, Path) and value.is_relative_to(Path.cwd()) else value


def class_in_name(pattern: re.Pattern[str], path: str) -> str:
    """The pattern's first group, else all that it matches; empty where it finds nothing."""
    found = pattern.search(path.rpartition("/")[2])
    return (found[1 if pattern.groups else 0] or "").strip() if found else ""
