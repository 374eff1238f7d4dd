"""The cache's folders on disk: claiming one, noticing damage to it, and removing those that are old or too many."""

import os
import re
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from ...errors import UserError
from ...system.cache_folders import MARK, is_marked, make_marked_folder, own_cache_folder
from ...system.console import log

ABOUT = "about.txt"  # a line that `imgcls cache` shows
_KINDS = ("images", "features")
_KEPT_DAYS, _DEFAULT_GB = 14, 50
_CONTENT = re.compile(r"thumbnails|\d+x\d+|facts\.json|index|about\.txt")
_SEAL = "seal"
_BLOCKS, _BLOCK_BYTES = 256, 2**17  # so at most 32 MB of a file are read to check it


class CacheEntry:
    """A folder of decoded images, or of features. Hold `lock` around checking, writing and using it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = FileLock(folder.with_suffix(".lock"))

    def is_whole(self) -> bool:
        seal = self.folder / _SEAL
        return seal.exists() and seal.read_bytes() == self._fingerprint()

    def seal(self) -> None:
        """Record what the files hold. It comes last, so an entry without a seal is unfinished."""
        (self.folder / _SEAL).write_bytes(self._fingerprint())

    def clear(self) -> None:
        """Delete the files that we write here, and no others."""
        make_marked_folder(self.folder)
        for file in [self.folder / _SEAL, *self._content()]:
            file.unlink(missing_ok=True)

    def use(self) -> BaseFileLock:
        """The entry counts as in use until the returned lock is dropped, or its process ends."""
        make_marked_folder(self.folder)
        self._is_in_use()  # which clears away the locks of earlier runs
        os.utime(self.folder)
        lease = FileLock(self.folder / f"reader-{uuid.uuid4().hex}.lock", thread_local=False)
        lease.acquire()
        return lease

    def size(self) -> int:
        return sum(file.stat().st_size for file in self._content())

    def remove(self) -> None:
        """The folder stays if it has a file that is not ours."""
        self.clear()
        if [file.name for file in self.folder.iterdir()] == [MARK]:
            (self.folder / MARK).unlink()
            self.folder.rmdir()

    def remove_unless_in_use(self) -> bool:
        with suppress(OSError), self.lock.acquire(timeout=0):  # a Timeout is one: another process is writing it
            if not self._is_in_use():
                self.remove()
                return True
        return False

    def _is_in_use(self) -> bool:
        in_use = False
        for lease in self.folder.glob(f"reader-{'[0-9a-f]' * 32}.lock"):
            try:
                FileLock(lease).acquire(timeout=0).lock.release()
                lease.unlink(missing_ok=True)
            except Timeout:
                in_use = True
        return in_use

    def _content(self) -> list[Path]:
        return sorted(file for file in self.folder.iterdir() if _CONTENT.fullmatch(file.name) and file.is_file())

    def _fingerprint(self) -> bytes:
        """Any write changes a file's time. The checksums notice what a crash or a failing disk has done."""
        facts = [
            (file.name, file.stat().st_size, file.stat().st_mtime_ns, list(_sampled_checksums(file)))
            for file in self._content()
        ]
        return repr(facts).encode()


def list_entries() -> list[tuple[float, int, CacheEntry]]:
    """When each entry was last used, and its size. The least recently used comes first."""
    found = []
    for folder in (folder for kind in _KINDS for folder in (own_cache_folder() / kind).glob("*/")):
        with suppress(OSError):  # another process has just removed it
            if not folder.is_symlink() and is_marked(folder):
                found.append((folder.stat().st_mtime, CacheEntry(folder).size(), CacheEntry(folder)))
    return sorted(found, key=lambda each: each[0])


def size_limit() -> float:
    """In bytes, of all entries together."""
    text = os.environ.get("IMGCLS_CACHE_GB") or str(_DEFAULT_GB)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise UserError(f"IMGCLS_CACHE_GB={text} must be a number of gigabytes, such as {_DEFAULT_GB}.")
    return float(text) * 1e9


def make_room(needed_bytes: int) -> None:
    """Remove the entries that are old, and then the least recently used, until the new bytes fit the limit."""
    entries, limit = list_entries(), size_limit()
    total = needed_bytes + sum(size for _, size, _ in entries)
    for last_used, size, entry in entries:
        is_old = last_used < time.time() - _KEPT_DAYS * 86400
        if (is_old or total > limit) and entry.remove_unless_in_use():
            total -= size
    if total > limit:
        log.warning(
            f"What is in use takes the cache to {total / 1e9:,.1f} GB, over its limit of {limit / 1e9:g}, so the next "
            "run on other data will remove some of it. IMGCLS_CACHE_GB raises the limit."
        )


def _sampled_checksums(path: Path) -> Iterator[int]:
    size = path.stat().st_size
    starts = [*range(0, size, max(_BLOCK_BYTES, size // _BLOCKS)), max(0, size - _BLOCK_BYTES)]
    with path.open("rb") as file:
        for start in starts:
            file.seek(start)
            yield zlib.crc32(file.read(_BLOCK_BYTES))
