"""Writing to a name that the user chose, such as `output=`, without losing what is there.

Each file that is written here gets a receipt in the cache. A file is replaced only if it has one, which proves
that it is ours and that nobody has edited it. Any other file is kept under a new name.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import UserError
from ..system.cache_folders import own_cache_folder
from ..system.console import log
from ..system.files import keep_aside, partial_path


@contextmanager
def protected_output(path: Path, checkpoint: Path | None = None) -> Iterator[Path]:
    """Yields a temporary path to write to, which then becomes `path`.

    For a file that holds weights, `checkpoint` is their source. Once that is gone or changed, the file may be
    their only copy, so it is kept too.
    """
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")
    fresh = partial_path(path)
    try:
        yield fresh
        if os.path.lexists(path) and not _is_replaceable(path):
            log.warning(f"{path.name} was there already, and may be the only copy. It is kept as {keep_aside(path)}")
        fresh.replace(path)
    except OSError as error:
        if error.filename == str(fresh):
            error.filename = str(path)
        raise
    finally:
        fresh.unlink(missing_ok=True)
    with suppress(OSError):  # with no receipt, the next command keeps this file too
        receipt = _receipt(path)
        receipt.parent.mkdir(exist_ok=True)
        receipt.write_bytes(_digest(checkpoint).encode() + b" " + bytes(checkpoint) if checkpoint else b"table")


def vouch_for(path: Path) -> None:
    """Record that one of this user's commands wrote the file's content, wherever it is later found."""
    with suppress(OSError):  # without the receipt, the file is treated as a stranger's
        receipt = own_cache_folder() / "receipts" / _digest(path)
        receipt.parent.mkdir(exist_ok=True)
        receipt.touch()


def is_vouched_for(path: Path) -> bool:
    with suppress(OSError):
        return (own_cache_folder() / "receipts" / _digest(path)).exists()
    return False


def is_own_output(path: Path) -> bool:
    """Whether `protected_output` wrote the file at this place, and nobody has edited it."""
    with suppress(OSError):
        return _receipt(path).exists()
    return False


def _is_replaceable(path: Path) -> bool:
    try:
        source = _receipt(path).read_bytes()
        digest, _, checkpoint = source.partition(b" ")
        return source == b"table" or _digest(Path(os.fsdecode(checkpoint))).encode() == digest
    except (OSError, ValueError):  # no receipt, a damaged one, or the checkpoint is gone
        return False


def _receipt(path: Path) -> Path:
    """Named by the file's place and content, so a copy that the user put elsewhere is theirs."""
    name = hashlib.sha256(bytes(path) + _digest(path).encode()).hexdigest()
    return own_cache_folder() / "receipts" / name


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
