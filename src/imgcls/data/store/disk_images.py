"""The image cache on disk, which grows by the images that are new.

Each decoding writes a part: a `CacheEntry` that never changes. Its `index` names each image by the file's path, size
and times, so a later run takes what it needs from any part. A part holds an image at one size, the one it was used at.
"""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...containers.paths import are_plain_files, split_at_container
from ...images.cutting import Box, file_of, sharing_pictures
from ...spec import Preprocess, Size
from ...system.cache_folders import own_cache_folder
from ...system.console import log, progress
from ...system.cores import in_parallel
from .entries import ABOUT, CacheEntry, make_room
from .images import ImageFacts, ImageStore, array_name, array_shapes, decode
from .mapped_rows import MappedRows

_VERSION = 6  # raise it when decoding or resizing changes
_INDEX = np.dtype([("key", "<u8"), ("array", "S9")])  # a row for each image of a part
_PARTS_AT_ONCE, _SMALLEST_PART = 8, 20_000  # a long decoding that is stopped keeps its finished parts
_MOST_PARTS = 32  # each costs open files. Beyond this, the smaller half is decoded again, into one


class DiskImages(ImageStore):
    """Finds the images in the cache, and decodes the others. `is_scored` says which of them need no training size."""

    def __init__(self, sources: Sequence[Any], preprocess: Preprocess, is_scored: Callable[[], list[bool]]) -> None:
        self.mapped = {name: MappedRows(len(sources), shape) for name, shape in array_shapes(preprocess).items()}
        super().__init__(sources, preprocess, [ImageFacts()] * len(sources), self.mapped)
        self.keys = np.fromiter(map(file_key, sources), np.uint64)
        self.distinct_keys, self.key_of_row = np.unique(self.keys, return_inverse=True)
        reading = preprocess.decode_size, preprocess.channels, preprocess.resize, preprocess.value_range
        self.prefix = _name(repr((_VERSION, preprocess.size, *reading, preprocess.bands)).encode())
        self.folder = own_cache_folder() / "images"
        self.leases: dict[Path, object] = {}  # while one lives, no other process removes that part

        self._open_parts()
        new, added = np.flatnonzero(~self.mapped["thumbnails"].held).tolist(), 0
        if new:
            scored = is_scored()
            added = self._add([(row, preprocess.size if scored[row] else preprocess.train_size) for row in new])
        how = {0: "reused", len(sources): "built"}.get(added, f"built for {added:,} of {len(sources):,} images")
        size = sum(CacheEntry(part).size() for part in self.leases)
        others = f" and {len(self.leases) - 1} more" if len(self.leases) > 1 else ""
        log.info(f"Image cache: {next(iter(self.leases), self.folder)}{others} ({size / 1e6:,.0f} MB, {how})")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"leases": {}}  # a spawned worker relies on those of its parent

    def holds(self, rows: np.ndarray, size: Size) -> bool:
        return super().holds(rows, size) and bool(self.mapped[array_name(size)].held[rows].all())

    def take(self, rows: np.ndarray, size: Size) -> np.ndarray:
        try:
            return super().take(rows, size)
        except FileNotFoundError:  # a spawned worker maps the files anew, and the cache has been deleted since
            self.mapped[array_name(size)].held[:] = False
            return super().take(rows, size)

    def keep(self, rows: np.ndarray, size: Size) -> None:
        if missing := [(row, size) for row in rows[~self.mapped[array_name(size)].held[rows]]]:
            try:
                log.info(f"Added {self._add(missing):,} images to the cache, at {array_name(size)} pixels")
            except OSError as error:
                log.warning(f"{len(missing):,} images cannot be cached, and are decoded in each epoch: {error}")

    def _open_parts(self) -> None:
        """The one with the most of our images first, so that a part which others have replaced falls out of use."""
        parts = sorted(self.folder.glob(f"{self.prefix}-*/"))
        counts = {part: int((self._places(part)["thumbnails"] >= 0).sum()) for part in parts}
        useful = []
        found = {name: np.zeros(len(self.keys), bool) for name in self.mapped}
        for part in sorted((part for part in parts if counts[part]), key=lambda part: -counts[part]):
            holds = {name: places >= 0 for name, places in self._places(part).items()}
            if any((holds[name] & ~found[name]).any() for name in found):
                useful.append(CacheEntry(part))
                found = {name: found[name] | holds[name] for name in found}
        for entry in useful if len(useful) <= _MOST_PARTS else useful[: _MOST_PARTS // 2]:
            with entry.lock:
                if entry.is_whole():
                    self._open(entry)
                else:
                    entry.clear()

    def _places(self, part: Path) -> dict[str, np.ndarray]:
        """For each array: where each of our rows is in the part's file, or -1."""
        index, places = _read_index(part), {}
        for name in self.mapped:
            keys = index["key"] if name == "thumbnails" else index["key"][index["array"] == name.encode()]
            nearest = self.distinct_keys.searchsorted(keys).clip(max=len(self.distinct_keys) - 1)
            ours = self.distinct_keys[nearest] == keys
            place_of_key = np.full(len(self.distinct_keys), -1)
            place_of_key[nearest[ours]] = np.flatnonzero(ours)
            places[name] = place_of_key[self.key_of_row]
        return places

    def _open(self, entry: CacheEntry) -> None:
        self.leases[entry.folder] = entry.use()
        places, facts = self._places(entry.folder), json.loads((entry.folder / "facts.json").read_bytes())
        if not (places["thumbnails"] >= 0).any():
            raise FileNotFoundError(f"{entry.folder} has just been deleted")
        for row in np.flatnonzero(places["thumbnails"] >= 0):
            self.facts[row] = ImageFacts(*facts[places["thumbnails"][row]])
        for name, array in self.mapped.items():
            array.add_file(entry.folder / name, places[name])

    def _add(self, wanted: list[tuple[int, Size]]) -> int:
        """Decode each row at its size, and return how many could be read."""
        pixels = sum(math.prod(size) for _, size in wanted) * self.preprocess.channels
        needed = pixels + len(wanted) * math.prod(self.mapped["thumbnails"].shape[1:])
        self.folder.mkdir(parents=True, exist_ok=True)
        make_room(needed)
        if needed > 0.8 * shutil.disk_usage(self.folder).free:
            raise OSError(f"it needs {needed / 1e6:,.0f} MB, and too little space is free")
        part_size = max(_SMALLEST_PART, math.ceil(len(wanted) / _PARTS_AT_ONCE))
        for start in range(0, len(wanted), part_size):
            title = "Reading images" + f", part {start // part_size + 1}" * (len(wanted) > part_size)
            self._add_part(wanted[start : start + part_size], title)
        return sum(not self.facts[row].error for row, _ in wanted)

    def _add_part(self, wanted: list[tuple[int, Size]], title: str) -> None:
        # Named by its content, so that of two runs which want the same, one waits for the other.
        name = _name(repr([(int(self.keys[row]), size) for row, size in wanted]).encode())
        entry = CacheEntry(self.folder / f"{self.prefix}-{name}")
        with entry.lock:
            if not entry.is_whole():
                if self._write(entry, wanted, title):
                    self._open(entry)
                return
            self._open(entry)
        # A part leaves out what cannot be read, so each run tries that again, and learns the reason.
        if unread := [(row, size) for row, size in wanted if not self.mapped[array_name(size)].held[row]]:
            self._add_part(unread, title)

    def _write(self, entry: CacheEntry, wanted: list[tuple[int, Size]], title: str) -> bool:
        """Fill and seal the entry; or remove it, if no image can be read or the writing is cut short."""
        entry.clear()
        sources = [self.sources[row] for row, _ in wanted]
        jobs: Iterable[Any] = zip(sharing_pictures(sources), (size for _, size in wanted), strict=True)
        may_fork = are_plain_files(sources)
        jobs = list(jobs) if may_fork else jobs  # a list of boxes would keep every picture that they decode
        decoded = in_parallel(lambda job: decode(job[0], self.preprocess, [job[1]]), jobs, may_fork)
        index, facts, is_sealed = [], [], False
        try:
            with ExitStack() as stack:  # plain writes: through a memory map, a full disk would kill the process
                files = {name: stack.enter_context((entry.folder / name).open("wb")) for name in self.mapped}
                for (fact, arrays), (row, size) in zip(progress(decoded, title, len(wanted)), wanted, strict=True):
                    if fact.error:
                        self.facts[row] = fact
                        continue
                    index.append((self.keys[row], array_name(size)))
                    facts.append(fact)
                    for name, pixels in arrays.items():
                        files[name].write(pixels.tobytes())
                for file in files.values():
                    file.flush()
                    os.fsync(file.fileno())
            if facts:
                (entry.folder / "facts.json").write_text(json.dumps(facts), encoding="ascii")
                first = os.fsencode(file_of(sources[0]) or "")
                (entry.folder / ABOUT).write_bytes(f"{len(facts):,} images, the first of them ".encode() + first)
                (entry.folder / "index").write_bytes(np.array(index, _INDEX).tobytes())
                entry.seal()
                is_sealed = True
        finally:
            if not is_sealed:
                entry.remove()
        return is_sealed


def file_key(source: str | Box) -> int:
    """It changes when the file does."""
    stamp: tuple[int, ...] = ()
    with suppress(OSError):  # decoding reports it
        stat = os.stat(split_at_container(file_of(source) or "")[0])
        stamp = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return int.from_bytes(hashlib.blake2b(repr((source, stamp)).encode(), digest_size=8).digest())


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _read_index(part: Path) -> np.ndarray:
    try:
        return np.fromfile(part / "index", _INDEX)
    except FileNotFoundError:  # another run is writing it, or has just removed it
        return np.zeros(0, _INDEX)
