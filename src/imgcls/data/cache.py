"""Decodes each image once, into uint8 arrays that whole batches are sliced from.

On disk the arrays are memory-mapped, so workers, ranks and folds share them and they may exceed memory.
"""

import hashlib
import json
import math
import os
import shutil
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import UserError
from ..spec import Preprocess, Size
from ..system.cache_folders import cache_folder, own_cache_folder
from ..system.console import log, progress
from ..system.hardware import usable_memory
from .disk_cache import CacheEntry
from .duplicates import THUMBNAIL_SIZE
from .images import BadImageError, ImageSource, in_threads, prepare_image, read_for, stretch

_VERSION = 2  # raise it when decoding or resizing changes
Shapes = dict[str, tuple[int, ...]]


class ImageFacts(NamedTuple):
    """What reading an image showed, or why it could not be read."""

    error: str = ""
    height: int = 0
    width: int = 0
    mode: str = ""
    checksum: int = 0
    brightest: int = 0
    lost: str = ""  # content of the file that the picture lacks, such as further pages


class ImageStore:
    """A row for each image. A size that it holds no array for is decoded from the files each time."""

    def __init__(
        self,
        sources: Sequence[ImageSource],
        preprocess: Preprocess,
        facts: list[ImageFacts],
        arrays: dict[str, np.ndarray] | Path,
        lease: object = None,
    ) -> None:
        self.lease = lease  # while it lives, no other process removes the folder
        self.sources, self.preprocess, self.facts, self.home = sources, preprocess, facts, arrays

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        if not isinstance(self.home, Path):
            return self.home
        return {
            name: np.asarray(np.memmap(self.home / name, np.uint8, "r", shape=(len(self.facts), *shape)))
            for name, shape in _shapes(self.preprocess).items()
        }

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker maps the files again, and is not sent a copy.
        return {name: value for name, value in vars(self).items() if name not in ("arrays", "lease")}

    def take(self, rows: np.ndarray, size: Size) -> np.ndarray:
        """N × height × width × channels."""
        if array_name(size) in self.arrays:
            return self.arrays[array_name(size)].take(rows, axis=0)
        return np.stack(list(in_threads(partial(self._decode, size=size), rows, chunk=2)))

    def _decode(self, row: int, size: Size) -> np.ndarray:
        try:
            pixels = read_for(self.sources[row], self.preprocess).pixels
        except BadImageError as error:
            raise UserError(f"{self.sources[row]} changed during the run: {error}. Put it back.") from error
        return prepare_image(pixels, self.preprocess, size)


def array_name(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def load_images(sources: Sequence[ImageSource], preprocess: Preprocess, cache: str) -> ImageStore:
    """Read every image, or find them already read. `cache` is auto, disk, memory or none."""
    shapes = _shapes(preprocess)
    size = len(sources) * sum(map(math.prod, shapes.values()))
    # Images that a source already holds as arrays have no file whose change we could notice.
    if cache in ("auto", "disk") and not (sources and all(isinstance(source, str) for source in sources)):
        cache = "memory"
    if cache in ("auto", "disk"):
        try:
            return _load_from_disk(sources, preprocess, size)
        except OSError as error:
            problem = f"The image cache ({size / 1e6:,.0f} MB) cannot be written in {cache_folder()}: {error}."
            if cache == "disk":
                raise UserError(f"{problem} Set IMGCLS_CACHE to another folder, or data.cache=none.") from error
            cache = "memory" if 4 * size < usable_memory() else "none"
            log.warning(f"{problem} Using data.cache={cache}; IMGCLS_CACHE can name another folder.")
    if cache == "none":
        shapes = {"thumbnails": shapes["thumbnails"]}
    elif size > usable_memory():
        raise UserError(f"The images need {size / 1e9:,.1f} GB, more than is free. Set data.cache=disk.")
    arrays = {name: np.empty((len(sources), *shape), np.uint8) for name, shape in shapes.items()}
    facts = _scan(sources, preprocess, shapes, lambda name, row, pixels: np.copyto(arrays[name][row], pixels))
    return ImageStore(sources, preprocess, facts, arrays)


def _load_from_disk(sources: Sequence[ImageSource], preprocess: Preprocess, size: int) -> ImageStore:
    reading = preprocess.resize, preprocess.value_range, preprocess.bands
    key = hashlib.sha256(repr((_VERSION, _shapes(preprocess), *reading)).encode())
    for source in sources:
        key.update(repr((source, _stamp(str(source)))).encode())
    folder = own_cache_folder() / "images" / key.hexdigest()[:24]
    folder.parent.mkdir(exist_ok=True)
    entry, index = CacheEntry(folder), folder / "facts.json"
    with entry.lock:
        whole = entry.is_whole()
        # A file that was unreadable may be readable now, such as HEIC once its plug-in is installed.
        whole = whole and not any(
            facts.error and _is_readable(source, preprocess)
            for source, facts in zip(sources, _read_facts(index), strict=True)
        )
        if not whole:
            _build(entry, sources, preprocess, size)
        store = ImageStore(sources, preprocess, _read_facts(index), folder, entry.use())
    log.info(f"Image cache: {folder} ({size / 1e6:,.0f} MB, {'reused' if whole else 'built'})")
    return store


def _build(entry: CacheEntry, sources: Sequence[ImageSource], preprocess: Preprocess, size: int) -> None:
    entry.clear()
    entry.remove_old_neighbours()
    if size > 0.8 * shutil.disk_usage(entry.folder).free:
        raise OSError("too little space is free")
    shapes = _shapes(preprocess)
    try:
        # Plain writes: through a memory map, a full disk would kill the process.
        with ExitStack() as stack:
            files = {name: stack.enter_context((entry.folder / name).open("wb")) for name in shapes}
            facts = _scan(sources, preprocess, shapes, lambda name, _, pixels: files[name].write(pixels.tobytes()))
            for file in files.values():
                file.flush()
                os.fsync(file.fileno())
        (entry.folder / "facts.json").write_text(json.dumps(facts), encoding="ascii")
        entry.seal()
    except BaseException:
        entry.clear()
        raise


def _read_facts(index: Path) -> list[ImageFacts]:
    return [ImageFacts(*row) for row in json.loads(index.read_bytes())]


def _is_readable(source: ImageSource, preprocess: Preprocess) -> bool:
    try:
        read_for(source, preprocess)
    except BadImageError:
        return False
    return True


def _stamp(path: str) -> tuple[int, ...]:
    try:
        stat = os.stat(path)
    except OSError:  # the scan reports it
        return ()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _shapes(preprocess: Preprocess) -> Shapes:
    sizes = (preprocess.size, preprocess.train_size)
    return {"thumbnails": (*THUMBNAIL_SIZE, 3)} | {array_name(size): (*size, preprocess.channels) for size in sizes}


def _scan(
    sources: Sequence[ImageSource],
    preprocess: Preprocess,
    shapes: Shapes,
    keep: Callable[[str, int, np.ndarray], object],
) -> list[ImageFacts]:
    def read(source: ImageSource) -> tuple[ImageFacts, dict[str, np.ndarray]]:
        losses: list[str] = []
        try:
            pixels, (height, width), mode = read_for(source, preprocess, on_loss=losses.append)
        except BadImageError as error:  # its row keeps the others in place, and is never used
            return ImageFacts(str(error)), {name: np.zeros(shape, np.uint8) for name, shape in shapes.items()}
        resized = {
            name: stretch(pixels, THUMBNAIL_SIZE) if name == "thumbnails" else prepare_image(pixels, preprocess, (h, w))
            for name, (h, w, _) in shapes.items()
        }
        checksum = zlib.crc32(Path(source).read_bytes() if isinstance(source, str) else pixels.tobytes())
        brightest, lost = int(resized["thumbnails"].max()), ". ".join(dict.fromkeys(losses))
        return ImageFacts("", height, width, mode, checksum, brightest, lost), resized

    facts = []
    for row, (fact, resized) in enumerate(progress(in_threads(read, sources), "Reading images", len(sources))):
        facts.append(fact)
        for name, pixels in resized.items():
            keep(name, row, pixels)
    return facts
