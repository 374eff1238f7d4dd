"""Where caches live, and the mark that tells our cache folders from the user's own."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from .files import PACKAGE, absolute_path

MARK = "CACHEDIR.TAG"
# The first line is the standard one (https://bford.info/cachedir/), which makes backup tools pass over a folder.
_MARK_CONTENT = f"Signature: 8a477f597d28d172789f06886806bc55\n# {PACKAGE.name} made this folder.\n".encode()


def cache_folder() -> Path:
    """The folder that the user chose for caches. It may hold their own files too."""
    return absolute_path(os.environ.get("IMGCLS_CACHE") or user_cache_path("imgcls"))


def own_cache_folder() -> Path:
    """The one folder in it that we fill. Only this is marked, so that the user's files are still backed up."""
    return make_marked_folder(cache_folder() / f"{PACKAGE.name}-cache")


def make_marked_folder(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if not is_marked(folder):
        (folder / MARK).write_bytes(_MARK_CONTENT)
    return folder


def is_marked(folder: Path) -> bool:
    return (folder / MARK).is_file() and (folder / MARK).read_bytes() == _MARK_CONTENT
