"""`data.cache=memory` and `none`, which also stand in for a cache on disk that cannot be written."""

import math
import shutil
import tempfile
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...containers.paths import are_plain_files
from ...errors import UserError
from ...images.cutting import sharing_pictures
from ...images.picture import ImageSource
from ...spec import Preprocess
from ...system.cache_folders import cache_folder
from ...system.console import log, progress
from ...system.cores import in_parallel
from ...system.hardware import usable_memory
from .images import ImageStore, array_shapes, decode

_MOST_THUMBNAIL_BYTES = 200_000_000  # in memory


def load_without_disk(
    sources: Sequence[ImageSource], preprocess: Preprocess, cache: str, disk_error: OSError | None
) -> ImageStore:
    """Under `none` only the thumbnails are kept."""
    shapes = array_shapes(preprocess)
    size = len(sources) * sum(map(math.prod, shapes.values()))
    if disk_error:
        problem = f"The image cache cannot be written in {cache_folder()}: {disk_error}."
        if cache == "disk":
            raise UserError(f"{problem} Set IMGCLS_CACHE to another folder, or data.cache=none.") from disk_error
        cache = "memory" if 4 * size < usable_memory() else "none"
        log.warning(f"{problem} Using data.cache={cache}; IMGCLS_CACHE can name another folder.")

    sizes = {preprocess.size, preprocess.train_size}
    if cache == "none":
        arrays, sizes = {"thumbnails": _room_for_thumbnails((len(sources), *shapes["thumbnails"]))}, set()
    elif size > usable_memory():
        raise UserError(f"The images need {size / 1e9:,.1f} GB, more than is free. Set data.cache=disk.")
    else:
        arrays = {name: np.zeros((len(sources), *shape), np.uint8) for name, shape in shapes.items()}
    decode_one = partial(decode, preprocess=preprocess, sizes=sizes)
    decoded = in_parallel(decode_one, sharing_pictures(sources), are_plain_files(sources))
    facts = []
    for row, (fact, resized) in enumerate(progress(decoded, "Reading images", len(sources))):
        facts.append(fact)
        for name, pixels in resized.items():
            arrays[name][row] = pixels
    return ImageStore(sources, preprocess, facts, arrays)


def _room_for_thumbnails(shape: tuple[int, ...]) -> np.ndarray:
    """A million take 3 GB. So many go into a file with no name, which ends with the process."""
    size = math.prod(shape)
    if size <= _MOST_THUMBNAIL_BYTES or 2 * size > shutil.disk_usage(tempfile.gettempdir()).free:
        return np.zeros(shape, np.uint8)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.uint8, "w+", shape=shape))
