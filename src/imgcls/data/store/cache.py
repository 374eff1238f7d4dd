"""Decodes each image once, into uint8 arrays that whole batches are sliced from.

On disk (disk_images.py) the arrays are memory-mapped, so workers, ranks and folds share them and they may exceed memory.
"""

from collections.abc import Callable, Sequence

from ...images.cutting import file_of
from ...images.fingerprints import THUMBNAIL_SIZE
from ...images.picture import ImageSource
from ...spec import Preprocess
from .disk_images import DiskImages
from .images import ImageStore
from .memory_images import load_without_disk


def load_images(
    sources: Sequence[ImageSource],
    preprocess: Preprocess,
    cache: str,
    is_scored: Callable[[], list[bool]] | None = None,
) -> ImageStore:
    """Read every image, or find them already read. `cache` is auto, disk, memory or none.

    `is_scored` tells the cache on disk which images will probably be validated or tested on, and not trained on.
    """
    # Images that a source already holds as arrays have no file whose change we could notice.
    are_files = bool(sources) and all(map(file_of, sources))
    disk_error = None
    if cache in ("auto", "disk") and are_files:
        try:
            return DiskImages(sources, preprocess, is_scored or (lambda: [False] * len(sources)))
        except OSError as error:
            disk_error = error
    return load_without_disk(sources, preprocess, cache, disk_error)


def load_thumbnails(sources: Sequence[ImageSource], preprocess: Preprocess) -> ImageStore:
    """For recognising images and their copies, which needs no cache."""
    rules = {name: getattr(preprocess, name) for name in ("value_range", "bands", "reduces_jpegs")}
    reading = Preprocess(THUMBNAIL_SIZE, **rules)
    return load_images(sources, reading, "none")
