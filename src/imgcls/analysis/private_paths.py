"""Keeps absolute paths out of a page. People pass pages around, and a path names its user, host or client."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

LEFT_OUT = "…"
# A path has no end mark in a sentence or a command. A folder's name may hold spaces, so it runs to the next slash,
# unless a file's suffix, a key= or the start of another path comes first.
_FOLDER = r"""[^\s/\\]+(?:(?<!\.\w{3})(?<!\.\w{4})\ +(?!\.\.)[^\s/\\=]+){0,8}(?<![,:='"(\[])[/\\]+"""
_REST = rf"""(?:{_FOLDER})*[^\s/\\,:'")\]}}]*"""
_WORD_START = r"""(?:(?<![^\s,:='"(\[{])|(?<=://)|(?<=:///))"""
_ROOT = r"(?:/|[A-Za-z]:[/\\]+|\\\\|(?:\.\./)+)(?=[\w.@~])"  # or a way up to one
_HOME = re.compile(r"(?:.*/)?(?:home|Users)/[^/]+")  # also that of a run from another machine


@dataclass
class PrivatePaths:
    """Rewrites a page's values. A path below `start` becomes relative to it, and any other loses its folders."""

    page: Path
    start: str  # the folder where the command began
    id_folder: str = ""  # where ids are absolute paths, what follows this folder is kept, as it tells them apart
    names: Collection[str] = ()  # classes, which may look like paths: Open Images has /m/01g317
    may_link: bool = True

    def __post_init__(self) -> None:
        # The folders that are known are matched whole, whatever their names hold.
        known = sorted(filter(_plain, [self.start, os.path.expanduser("~")]), key=len, reverse=True)
        roots = [rf"{re.escape(folder)}(?:[/\\]|(?![^\s,:'\")\]}}]))" for folder in known]
        self._paths = re.compile(rf"{_WORD_START}(?:{'|'.join([*roots, _ROOT])})(?:(?<=[/\\]){_REST})?")

    def hide(self, value: Any) -> Any:
        """Text is shortened, wherever it lies in lists and dicts, and a Path becomes a link."""
        if isinstance(value, dict):
            return type(value)({key: self.hide(item) for key, item in value.items()})
        if isinstance(value, list | tuple):
            return [self.hide(item) for item in value]
        if isinstance(value, Path):
            return self._link(value)
        if not isinstance(value, str) or value.startswith("data:image/"):
            return value
        return self._paths.sub(lambda found: self._short(found[0]), value)

    def _short(self, path: str) -> str:
        if path in self.names or re.fullmatch(r"(\.\./)+[^/]+/?", path):  # ../photos is only a last part already
            return path
        whole = _plain(path)
        if inside := _below(whole, self.start):
            return inside
        if inside := _below(whole, self.id_folder):
            return LEFT_OUT if inside == "." else f"{LEFT_OUT}/{inside}"
        return LEFT_OUT if _is_home(whole) else f"{LEFT_OUT}/{whole.rpartition('/')[2]}"

    def _link(self, file: Path) -> str:
        """Only if the way from the page to the file stays below the start."""
        if self.may_link and _below(_plain(str(file)), self.start) and _below(_plain(str(self.page)), self.start):
            return quote(os.fsencode(Path(os.path.relpath(file, self.page.parent)).as_posix()))
        return ""


def last_parts(paths: list[str]) -> list[str]:
    """For a plot's legend. Runs that lie far apart have the folders between them in their names."""
    names = [path.rpartition("/")[2] for path in paths]
    return [name if names.count(name) == 1 else f"{name} #{at}" for at, name in enumerate(names, 1)]


def _below(path: str, folder: str) -> str:
    """The path from the folder on. Empty if it lies elsewhere, or if the way leads through a home folder."""
    top = _plain(folder)
    if not folder or not f"{path}/".startswith(f"{top}/"):
        return ""
    parts = path[len(top) :].split("/")[1:]
    if any(_is_home("/".join([top, *parts[: at + 1]])) for at in range(len(parts))):
        return ""
    return "/".join(parts) or "."


def _is_home(path: str) -> bool:
    return bool(_HOME.fullmatch(path)) or path == _plain(os.path.expanduser("~"))


def _plain(path: str) -> str:
    return re.sub(r"[/\\]+", "/", path).rstrip("/")
