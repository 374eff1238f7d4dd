"""Keeps what a network computed from the images, beside the image cache and under its rules."""

import math
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ...system.cache_folders import own_cache_folder
from ...system.console import log
from ...system.hardware import usable_memory
from .entries import ABOUT, CacheEntry, make_room

Batches = Callable[[], Iterable[np.ndarray]]


@dataclass
class Features:
    """A float32 array with a row for each image, and a few words for the log on where it came from."""

    array: np.ndarray
    origin: str
    lease: object = None  # while it lives, no other process removes the file


def load_features(key: str, shape: tuple[int, ...], compute: Batches, on_disk: bool) -> Features | None:
    """`key` must change with all that the rows depend on. None if there is no room for them."""
    size = 4 * math.prod(shape)
    if on_disk:
        try:
            return _load_from_disk(key, shape, compute, size)
        except OSError as error:
            log.warning(f"The cache cannot take {size / 1e6:,.0f} MB of features: {error}.")
    if 4 * size > usable_memory():
        return None
    return Features(np.concatenate(list(compute())), f"{size / 1e6:,.0f} MB, in memory")


def _load_from_disk(key: str, shape: tuple[int, ...], compute: Batches, size: int) -> Features:
    folder = own_cache_folder() / "features" / key[:24]
    folder.parent.mkdir(exist_ok=True)
    entry, file = CacheEntry(folder), folder / f"{shape[0]}x{math.prod(shape[1:])}"
    with entry.lock:
        was_whole = entry.is_whole()
        if not was_whole:
            entry.clear()
            try:
                make_room(size)
                if size > 0.8 * shutil.disk_usage(folder).free:
                    raise OSError("too little space is free")
                with file.open("wb") as output:
                    output.writelines(batch.astype(np.float32).tobytes() for batch in compute())
                (folder / ABOUT).write_text(f"the frozen layers' output for {shape[0]:,} views of images", "utf-8")
                entry.seal()
            except BaseException:
                entry.remove()
                raise
        origin = f"{folder}, {size / 1e6:,.0f} MB, {'reused' if was_whole else 'built'}"
        return Features(np.asarray(np.memmap(file, np.float32, "r", shape=shape)), origin, entry.use())
