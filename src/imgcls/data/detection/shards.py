"""Which containers a path stands for, and the split of each."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from ...containers.arrays import label_file_of
from ...containers.container import Listed
from ...containers.paths import children_of, container_at, is_folder, members_below
from ...errors import UserError, some
from ...system.console import log
from ...system.file_names import is_image_name
from ..finder import each_file
from ..samples import split_in_name

_SHARD_SUFFIXES = (".parquet", ".pq", ".tar", ".npz")
_SHARD_NUMBER = re.compile(r"(.*)-\d+-of-(\d+)")
_PARTITION = re.compile(r"(\w+)=(.*)")
_SPLIT_TITLES = ("split", "subset", "set", "partition")


def shards_at(path: Path) -> tuple[Path, list[Path]]:
    """The folder that their ids start from, and the containers that the path stands for. One shard brings its set."""
    if path.is_dir():
        shards = _shards_below(path)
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


def _shards_below(folder: Path) -> list[Path]:
    files = []
    for name in each_file(folder):
        if is_image_name(name):  # so it is a folder of images, whatever else lies in it
            return []
        files.append(folder / name)
    shards = [file for file in files if file.suffix.lower() in _SHARD_SUFFIXES]
    arrays = sorted(file for file in files if file.suffix.lower() == ".npy")
    if any(map(label_file_of, arrays)) or (arrays and not shards and _is_a_stack(arrays[0])):
        shards += arrays
    shards = sorted(set(shards) - set(map(label_file_of, shards)))
    # A zip beside labelled shards is the download that they came in.
    zips = [file for file in files if file.suffix.lower() == ".zip"]
    if zips and all(is_folder(shard) and listed_in(shard) is None for shard in shards):
        shards += zips
    return shards


def _is_a_stack(file: Path) -> bool:
    """And not a single picture, or another array."""
    with suppress(UserError):
        return len(members_below(file) or []) > 1
    return False


def listed_in(shard: Path) -> Listed | None:
    container = container_at(shard)
    return container.table() if container else None


def partitions_of(folder: Path, shard: Path) -> dict[str, str]:
    """The columns that Spark and Arrow keep in the names of folders, as in label=cat/."""
    found = filter(None, map(_PARTITION.fullmatch, shard.relative_to(folder).parts[:-1]))
    return {each[1]: unquote(each[2]).replace("__HIVE_DEFAULT_PARTITION__", "") for each in found}


def names_a_split(title: str, value: str) -> bool:
    """As split=train does, and label=train does not."""
    return title.lower() in _SPLIT_TITLES and bool(split_in_name(value))


def _set_of(shard: Path) -> tuple[str, ...] | None:
    numbered = _SHARD_NUMBER.match(shard.stem)
    return numbered.groups() if numbered else None


def splits_of(folder: Path, shards: list[Path], has_class_folders: bool) -> dict[Path, str | None]:
    """By each shard's name, or by its folder's. Training is None, as it is for `data.table`."""
    places = {shard: plain_folders(folder, shard) for shard in shards}
    splits = {}
    for shard in shards:
        named = [value for title, value in partitions_of(folder, shard).items() if names_a_split(title, value)]
        splits[shard] = next(filter(None, map(split_in_name, (*named, shard.stem, *reversed(places[shard])))), None)
    if any(splits.values()) and (unnamed := [shard.name for shard in shards if not splits[shard]]):
        raise UserError(
            f"{folder} has {some(unnamed, 3)} beside shards that are named by their split. Say which to use, with "
            "data=csv and data.table, data.val_table and data.test_table."
        )
    for split in [] if has_class_folders else set(splits.values()):
        if len(own := {folder.joinpath(*places[shard]) for shard in shards if splits[shard] == split}) > 1:
            raise UserError(f"{some(sorted(own), 4)} may be versions of one data set. Name one of those folders.")
    is_whole_set = "train" in splits.values()  # and not only the shards to evaluate on
    return {shard: split if is_whole_set and split != "train" else None for shard, split in splits.items()}


def plain_folders(folder: Path, shard: Path) -> list[str]:
    """Those between the two that are no partitions."""
    return [name for name in shard.relative_to(folder).parts[:-1] if not _PARTITION.fullmatch(name)]
