"""A folder of the image cache on disk: claiming it, noticing damage to it, and removing it when it is old."""

import os
import re
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from ..system.cache_folders import MARK, is_marked, make_marked_folder

_KEPT_DAYS = 14
_CONTENT = re.compile(r"thumbnails|\d+x\d+|facts\.json")
_SEAL = "seal"
_BLOCKS, _BLOCK_BYTES = 256, 2**17  # so at most 32 MB of a file are read to check it


class CacheEntry:
    """The decoded images of one data set at one size. Hold `lock` around the use of any method."""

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

    def remove_old_neighbours(self) -> None:
        for folder in self.folder.parent.glob("*/"):
            with suppress(OSError):  # such as a user's file in it, or a process that is building it
                is_old = folder.stat().st_mtime < time.time() - _KEPT_DAYS * 86400
                if is_old and folder != self.folder and not folder.is_symlink() and is_marked(folder):
                    CacheEntry(folder)._remove_unless_in_use()

    def _remove_unless_in_use(self) -> None:
        with self.lock.acquire(timeout=0):
            if not self._is_in_use():
                self.clear()
                (self.folder / MARK).unlink()
                self.folder.rmdir()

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


def _sampled_checksums(path: Path) -> Iterator[int]:
    size = path.stat().st_size
    starts = [*range(0, size, max(_BLOCK_BYTES, size // _BLOCKS)), max(0, size - _BLOCK_BYTES)]
    with path.open("rb") as file:
        for start in starts:
            file.seek(start)
            yield zlib.crc32(file.read(_BLOCK_BYTES))
