"""For a layout that cannot be read as it was given: the command that would probably work."""

import re
import shlex
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...containers.paths import children_of, container_at
from ...errors import UserError, some
from ...system.file_names import why_not_read
from ...system.files import PACKAGE
from ...tables.reader import read_table
from ..samples import SPLIT_SPELLINGS, Listing, split_in_name
from .columns import (
    MissingKeysError,
    NoFilesError,
    column_of_classes,
    find_ids,
    label_positions,
    reading_of_minus_one,
    with_folders_as_labels,
)
from .id_finder import ImageFinder
from .nearby import split_of, tables_near
from .shards import shards_at
from .split_columns import evident_split_column

# For cat.0.jpg and great_dane_12.jpg; cat12.jpg; 3_a7f.jpg; and 0001_cat.jpg.
_PATTERNS = (r"(.+)[._ -]\d+\.", r"^(\D+?)[ (]*\d", r"^[^._ -]+", r"([A-Za-z]+)\.\w+$")
_MOST_TABLES_TRIED = 5
_FEW_IMAGES = 10  # such as those of a README


def offer(source: str, keys: dict[str, Any], promise: str = "This will probably work") -> str:
    """The lines that end a refusal. `keys` are those under `data`."""
    words = [f"data={source}"]
    for name, value in keys.items():
        text = f"[{','.join(map(str, value))}]" if isinstance(value, list | tuple) else str(_short(value))
        words += [f"data.{name}={shlex.quote(text)}"] if value else []
    return f"\n{promise}:\n  {PACKAGE.name} train {' '.join(words)}"


def advise_on_folder(root: Path, names: list[str]) -> str:
    """`names` are the images below the root. A table comes first, then class folders, then the files' names."""
    files = children_of(root)[1]
    if not names and (reason := next(filter(None, (why_not_read(file.name) for file in files)), "")):
        return f"\n{reason}"
    if len(names) < _FEW_IMAGES and (packed := _packed_data_in(root)):
        if len(packed) == 1:
            return offer("folder", {"root": packed[0]})
        return f"\nThe images seem to be in {some(map(_short, packed))}. Name one of those in data.root."
    tables = tables_near(root)
    for table in [table for table in tables if split_of(table) != "test"][:_MOST_TABLES_TRIED]:
        siblings = _tables_of_other_splits(table, tables)
        for images in (None, *_image_folders(root, names)):
            given = {"table": table, **siblings, "images": images}
            if (keys := complete_keys(given)) is not None:
                command = (
                    offer("csv", keys) if keys else offer("csv", given, "This shows the columns that could hold them")
                )
                return f"\nThe labels seem to be in {_short(table)}.{_unused_splits(table, tables)}{command}"
    beside = f"\nIf {some(map(_short, tables), 4)} has the labels, give it to data=csv as data.table." if tables else ""

    folder, names = _training_folder(root, names)
    children = {name.partition("/")[0] for name in names if "/" in name}
    if len(children) > 1 and (folder != root or any(name.count("/") > 1 for name in names)):
        if held_out := [each.name for each in children_of(root)[0] if split_in_name(each.name) in ("val", "test")]:
            beside += (
                f"\nThe command below leaves out {some(held_out)}. Score that afterwards, with imgcls evaluate."
                * (folder != root)
            )
        return beside + (offer("folder", {"root": folder}) if folder != root else "")
    for pattern in map(re.compile, _PATTERNS):
        classes = Counter(class_in_name(pattern, name) for name in names)
        if 1 < len(classes) <= len(names) / 2 and classes.pop("", 0) <= len(names) / 20:
            found = f"\nThe names of the files seem to hold the classes: {some(sorted(classes))}."
            return beside + found + offer("folder", {"root": folder, "label_pattern": pattern.pattern})
    return f"{beside}\nIf the class is in each file's name, set data.label_pattern." if names else beside


def complete_keys(keys: dict[str, Any]) -> dict[str, Any] | None:
    """The keys of `data=csv`, with those that the table seems to need; None if it does not list labelled images.

    They are empty if several columns could hold the labels.
    """
    try:
        table = read_table(keys["table"], keys.get("encoding") or "utf-8")
        finder = ImageFinder(Path(keys.get("images") or table.path.parent))
        table, ids = find_ids(table, finder, keys.get("id_column"), "data.id_column")
        found = [finder.matches(cell) for cell in table.column(ids)]
        if 2 * sum(len(files) == 1 and not finder.is_mask(files[0]) for files in found) <= len(found):
            return None
        table = with_folders_as_labels(table, finder)
        split_column = keys.get("split_column") or evident_split_column(table, ids, keys.get("label_column"))
        named = [keys.get("group_column"), split_column, *(keys.get("keep_columns") or ())]
        labels = label_positions(table, keys.get("label_column"), {ids, *(table.position(n, "") for n in named if n)})
    except NoFilesError:
        return None
    except MissingKeysError as error:
        return keys | error.keys if error.keys else {}
    except (UserError, OSError, ModuleNotFoundError):
        return None
    if len(labels) == 1 and len(set(table.column(labels[0]))) < 2:  # the table of one class's folder
        return None
    return keys | reading_of_minus_one(table, labels) if len(labels) > 1 and not keys.get("uncertain") else keys


def refuse_listed_splits(root: Path, splits: dict[str, str], listing: Listing) -> None:
    """Where train/ has class folders, and val/ has a list of its labels."""
    labels = {
        split: {name for each in listing.samples if each.split == split for name in each.labels}
        for split in splits.values()
    }
    classes = labels.get("train", set())
    keys: dict[str, Path] = {}
    for folder, split in splits.items():
        if classes and classes.isdisjoint(labels[split]):
            tables = [table for table in tables_near(root / folder) if split_of(table) == split]
            for table in tables[:_MOST_TABLES_TRIED]:
                with suppress(UserError):
                    if column_of_classes(read_table(table), classes) is not None:
                        keys.setdefault(f"{split}_table", table)
    if keys:
        training = root / next(folder for folder, split in splits.items() if split == "train")
        problem = f"{root} has the labels of some images in a list: {some(map(_short, keys.values()))}."
        raise UserError(problem + offer("folder", {"root": training, **keys}))


def _unused_splits(table: Path, tables: list[Path]) -> str:
    others = [other.name for other in tables if other != table and re.search("split|partition", other.stem.lower())]
    if not others:
        return ""
    return f" {some(others)} may give the published split, which is kept only if you add it to that table as a column."


def _packed_data_in(root: Path) -> list[Path]:
    folders, files = children_of(root)
    return [file for file in files if container_at(file)] + [
        folder for folder in folders if folder.is_dir() and shards_at(folder)[1]
    ]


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
