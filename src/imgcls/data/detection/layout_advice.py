"""For a layout that cannot be read as it was given: a command that has been seen to list it.

Nothing outside the paths that the user named is looked at.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ...containers.paths import children_of, container_at
from ...errors import UserError, some
from ...system.console import silence
from ...system.file_names import why_not_read
from ...system.files import PACKAGE, made_from_yaml
from ...tables.reader import read_table
from ..samples import SPLIT_SPELLINGS, Listing, split_in_name, stops_training
from .columns import MissingKeysError, column_of_classes
from .own_guesses import holds_guesses, is_run
from .shards import shards_at

# For Teachable Machine's cat-!-0.jpg; cat.0.jpg and great_dane_12.jpg; cat12.jpg; 3_a7f.jpg; and 0001_cat.jpg.
_PATTERNS = (r"(.+)-!-", r"(.+)[._ -]\d+\.", r"^(\D+?)[ (]*\d", r"^[^._ -]+", r"([A-Za-z]+)\.\w+$")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".json", ".parquet", ".xml")
_NO_LABELS = re.compile(r"submission|readme|licen[cs]e|predict|pseudo", re.IGNORECASE)
_MOST_TRIED = 5
_MOST_FOLDERS_SEARCHED = 200
_FEW_IMAGES = 10  # such as those of a README
_IN_TRIAL = ContextVar("in_trial", default=False)  # a command that is only being tried needs no advice of its own


def offer(source: str, keys: dict[str, Any]) -> str:
    """The lines that end a refusal; nothing unless these keys under `data` list the data without a fault."""
    keys = {name: value for name, value in keys.items() if value}
    if _IN_TRIAL.get():
        return ""
    try:
        listing = _try(source, keys)
    except (UserError, OSError, ModuleNotFoundError) as error:
        missing = error.__cause__.keys if isinstance(error.__cause__, MissingKeysError) else {}
        return offer(source, keys | missing) if source == "csv" and missing.keys() - keys.keys() else ""
    labels = {sample.all_labels for sample in listing.samples if sample.split not in ("val", "test")}
    faults = [*listing.findings, *(sample.fault for sample in listing.samples if sample.fault)]
    if len(labels) < 2 or any(stops_training(fault, skip_bad_images=False) for fault in faults):
        return ""
    words = [f"data={source}"]
    for name, value in keys.items():
        text = f"[{','.join(map(str, value))}]" if isinstance(value, list | tuple) else str(_short(value))
        words.append(f"data.{name}={shlex.quote(text)}")
    return f"\nThis will probably work:\n  {PACKAGE.name} train {' '.join(words)}"


def _try(source: str, keys: dict[str, Any]) -> Listing:
    """What the command would list."""
    token = _IN_TRIAL.set(True)
    try:
        with silence():
            return made_from_yaml(f"data/{source}", **keys).make_listing()
    finally:
        _IN_TRIAL.reset(token)


def advise_on_folder(root: Path, names: list[str]) -> str:
    """`names` are the images below the root. A table comes first, then class folders, then the files' names."""
    if _IN_TRIAL.get():
        return ""
    if not names and (reason := next(filter(None, (why_not_read(file.name) for file in children_of(root)[1])), "")):
        return f"\n{reason}"
    if len(names) < _FEW_IMAGES and (packed := _packed_data_in(root)):
        commands = list(filter(None, (offer("folder", {"root": path}) for path in packed[:_MOST_TRIED])))
        advice = " Name one of those in data.root." if len(commands) > 1 else "".join(commands)
        return f"\nThe images seem to be in {some(map(_short, packed))}.{advice}"

    tables = _tables_in(root)
    for table in [table for table in tables if _split_of(table) != "test"][:_MOST_TRIED]:
        for images in (None, root, *(root / name for name in _likely_folders(names)[:2])):
            if command := offer("csv", {"table": table, **_tables_of_other_splits(table, tables), "images": images}):
                return f"\nThe labels seem to be in {_short(table)}.{_unused_splits(table, tables)}{command}"
    if sum(table.suffix.lower() == ".xml" for table in tables) > len(names) / 2:
        return "\nThe XML files seem to be Pascal VOC's. To classify what is in their boxes, set data.boxes=true."
    beside = f"\nIf {some(map(_short, tables), 4)} has the labels, give it to data=csv as data.table." if tables else ""
    return beside + next(_advice_without_a_table(root, names), "")


def _advice_without_a_table(root: Path, names: list[str]) -> Iterator[str]:
    """The best comes first."""
    folder, names = _training_folder(root, names)
    if folder != root and (command := offer("folder", {"root": folder})):
        held_out = [each.name for each in children_of(root)[0] if split_in_name(each.name) in ("val", "test")]
        note = f"\nThe command below leaves out {some(held_out)}. Score that afterwards, with imgcls evaluate."
        yield note + command if held_out else command
    if not names or (len(_top_folders(names)) > 1 and (folder != root or any(name.count("/") > 1 for name in names))):
        return  # the folders mean something, so a pattern in the names would be chance
    for pattern in _PATTERNS:
        classes = Counter(class_in_name(re.compile(pattern), name) for name in names)
        is_likely = 1 < len(classes) <= len(names) / 2 and classes.pop("", 0) <= len(names) / 20
        if is_likely and (command := offer("folder", {"root": folder, "label_pattern": pattern})):
            yield f"\nThe names of the files seem to hold the classes: {some(sorted(classes))}.{command}"
    yield (
        "\nIf the class is in each file's name, set data.label_pattern. "
        "If the images are all good, and you want to find unusual ones, set model=good_only."
    )


def refuse_listed_splits(root: Path, splits: dict[str, str], listing: Listing) -> None:
    """Where train/ has class folders, and val/ has a list of its labels."""
    labels = {
        split: {name for each in listing.samples if each.split == split for name in each.labels}
        for split in splits.values()
    }
    classes = labels.get("train", set())
    keys: dict[str, Path] = {}
    for split in splits.values():
        if classes and classes.isdisjoint(labels[split]):
            for table in [table for table in _tables_in(root) if _split_of(table) == split][:_MOST_TRIED]:
                with suppress(UserError):
                    if column_of_classes(read_table(table), classes) is not None:
                        keys.setdefault(f"{split}_table", table)
    if keys:
        training = root / next(folder for folder, split in splits.items() if split == "train")
        raise UserError(
            f"{root} has the labels of some images in a list: {some(map(_short, keys.values()))}. Give it as "
            f"data.{min(keys)}, and the training folder as data.root.{offer('folder', {'root': training, **keys})}"
        )


def _tables_in(root: Path) -> list[Path]:
    """In the root and in its folders. Those named after training come first."""
    folders = [root, *children_of(root)[0]][:_MOST_FOLDERS_SEARCHED]
    files = [file for folder in folders for file in children_of(folder)[1] if file.suffix.lower() in _TABLE_SUFFIXES]
    tables = [
        file for file in files if not (_NO_LABELS.search(file.name) or is_run(file.parent) or holds_guesses(file))
    ]
    return sorted(tables, key=lambda table: ["train", None, "val", "test"].index(_split_of(table)))


def _split_of(table: Path) -> str | None:
    return split_in_name(table.stem) or split_in_name(table.parent.name)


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
    if _split_of(table) != "train":
        return {}
    alike = [
        other
        for other in tables
        if other.suffix == table.suffix and (other.parent == table.parent or other.name == table.name)
    ]
    firsts = {_split_of(other): other for other in reversed(alike)}
    return {f"{split}_table": firsts[split] for split in ("val", "test") if split in firsts}


def _top_folders(names: list[str]) -> list[str]:
    return sorted({name.partition("/")[0] for name in names if "/" in name})


def _likely_folders(names: list[str]) -> list[str]:
    """Those of the top folders whose names suggest the images to train on."""
    return [top for top in _top_folders(names) if split_in_name(top) == "train" or top.lower() in ("images", "imgs")]


def _training_folder(root: Path, names: list[str]) -> tuple[Path, list[str]]:
    """Go down through any folder that is alone, or that is the one to train on. Returns it, and the images below it."""
    while children := _top_folders(names):
        likely = _likely_folders(names)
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
