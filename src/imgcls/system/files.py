"""Paths that users give, and files that are whole or absent."""

import itertools
import json
import os
import pkgutil
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ..errors import UserError

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the configs inside the package; a clone has them at its top.
CONFIGS = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parents[1] / "configs"


def existing_path(value: str | Path | None, key: str) -> Path:
    """The absolute path that a config key names."""
    if value is None or value == "":
        raise UserError(f"{key} is not set. Add {key}=PATH to the command.")
    if isinstance(value, Sequence) and not isinstance(value, str):
        raise UserError(f"{key} takes one path, and no list. For several folders, name one that holds them all.")
    path = absolute_path(value)
    is_in_archive = any(parent.suffix.lower() in (".zip", ".tar") and parent.is_file() for parent in path.parents)
    if not (is_in_archive or path.exists()):
        raise UserError(f"{key}={value}: {path} does not exist. Set {key} to a path that does.")
    return path


def absolute_path(value: str | Path) -> Path:
    # The shell leaves the ~ of `data.root=~/photos` to us.
    return Path(os.path.abspath(os.path.expanduser(value)))


def partial_path(path: Path) -> Path:
    """Where `path` is written before it is whole. The name shows that a leftover is ours."""
    return path.with_name(f".{path.name[:50]}.{PACKAGE.name}.{os.getpid()}.partial")


def leftover_partials(folder: Path) -> list[Path]:
    """What killed processes of ours were writing in the folder."""
    ours = re.compile(rf"\..+\.{PACKAGE.name}\.\d+\.partial")
    return [file for file in folder.glob(".*.partial") if ours.fullmatch(file.name)]


def keep_aside(path: Path) -> Path:
    """Rename labels.csv to labels.kept-1.csv, or to the next such name that is free, and return that."""
    names = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


@contextmanager
def write_atomically(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """Write beside `path` and rename, so that a crash or a full disk leaves the old file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    try:
        with (
            partial.open("wb") if binary else partial.open("w", encoding="utf-8", errors="surrogateescape", newline="")
        ) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename if error.filename not in (None, str(partial)) else str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as file:
        file.write(text)


def write_json(path: Path, content: Any) -> None:
    """JSON has no NaN and no Infinity, so these become null."""
    content = json.loads(json.dumps(content), parse_constant=lambda _: None)
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def made_from_yaml(choice: str, without: tuple[str, ...] = (), **changes: Any) -> Any:
    """Call the `_target_` of a plain file in configs/, so that Python need not repeat its values."""
    import yaml

    keys = yaml.safe_load((CONFIGS / f"{choice}.yaml").read_text("utf-8")) | changes
    target = pkgutil.resolve_name(keys.pop("_target_"))
    return target(**{name: value for name, value in keys.items() if name not in without})
