"""Which files below a folder are images."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..containers.paths import children_of, members_below
from ..errors import UserError, some
from ..spec import check_image_limit
from ..system.file_names import is_clutter, is_image_name
from .samples import Finding, split_in_name


def walk_files(folder: Path) -> list[str]:
    """The files at any depth, as paths below `folder` with forward slashes. Links are followed.

    The folder may be a container, or lie inside one.
    """
    if (members := members_below(folder)) is not None:
        return sorted(name for name in members if not any(map(is_clutter, name.split("/"))))
    return sorted(each_file(folder))


def each_file(folder: Path) -> Iterator[str]:
    """The same for a folder on disk, as they are found."""

    def refuse(error: OSError) -> None:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}. It must be a readable folder.")

    count, waiting = 0, [(folder, "")]
    while waiting:  # a level at a time, as before Python 3.12 a whole os.walk fails at a depth of 1,000
        here, prefix = waiting.pop()
        _, folders, files = next(os.walk(here, onerror=refuse))
        if prefix and _is_a_run(files):  # runs/ often lies beside a table, and its plots are no data
            continue
        for name in folders:
            if not is_clutter(name) and not _loops_back(here / name):
                waiting.append((here / name, f"{prefix}{name}/"))
        names = [prefix + name for name in files if not is_clutter(name)]
        check_image_limit(count := count + len(names), folder)
        yield from names


def _is_a_run(files: list[str]) -> bool:
    return "config.yaml" in files and "log.txt" in files and not any(map(is_image_name, files))


def _loops_back(folder: Path) -> bool:
    return folder.is_symlink() and any(up.resolve().is_relative_to(folder.resolve()) for up in folder.parents)


def find_images(folder: Path) -> tuple[list[str], list[Finding]]:
    """The images below a folder, and a warning about any other files there."""
    files = walk_files(folder)
    others = [name for name in files if not is_image_name(name)]
    note = Finding("not_an_image", f"{folder} has files that are not read as images: {some(others, 4)}")
    return [name for name in files if is_image_name(name)], [note] if others else []


def packed_folder(root: Path) -> Path:
    """An archive usually holds just the folder that was packed, and then that is the one meant."""
    while not root.is_dir() and len(folders := children_of(root)[0]) == 1:
        if split_in_name(folders[0].name) or not children_of(folders[0])[0]:
            break
        root = folders[0]
    return root
