"""Decoded images, as uint8 arrays that whole batches are sliced from."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...containers.paths import read_bytes
from ...errors import UserError
from ...images.fingerprints import FINGERPRINT, THUMBNAIL_SIZE, fingerprint
from ...images.picture import BadImageError, ImageSource
from ...images.reader import read_for
from ...images.resizing import in_three_bands, prepare_image, stretch
from ...images.sketches import sketch
from ...spec import Preprocess, Size
from ...system.cores import in_threads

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
    """A row for each image. What its arrays do not hold is decoded from the files each time."""

    def __init__(
        self, sources: Sequence[ImageSource], preprocess: Preprocess, facts: list[ImageFacts], arrays: Mapping[str, Any]
    ) -> None:
        self.sources, self.preprocess, self.facts, self._arrays = sources, preprocess, facts, arrays

    @property
    def arrays(self) -> Mapping[str, Any]:
        """`thumbnails`, and one for each size. Index them with a row, or an array of rows."""
        return self._arrays

    def take(self, rows: np.ndarray, size: Size) -> np.ndarray:
        """N × height × width × channels."""
        if self.holds(rows, size):
            return self.arrays[array_name(size)][rows]
        return np.stack(list(in_threads(partial(self._decode, size=size), rows, chunk=2)))

    def thumbnails(self, rows: np.ndarray) -> np.ndarray:
        """N × 32 × 32 × 3. A source that holds small grey images as one array makes them only on request."""
        if "thumbnails" in self.arrays:
            return self.arrays["thumbnails"][rows]
        small = [stretch(image, THUMBNAIL_SIZE) for image in self.take(rows, self.preprocess.size)]
        return np.stack(small).repeat(3, axis=3)

    def fingerprints(self, rows: np.ndarray) -> np.ndarray:
        """By which a later run recognises these images."""
        parts = [rows[start : start + 2048] for start in range(0, len(rows), 2048)]
        prints = [fingerprint(self.thumbnails(part), [self.facts[row].checksum for row in part]) for part in parts]
        return np.concatenate([np.zeros(0, FINGERPRINT), *prints])

    def sketches(self, rows: np.ndarray) -> np.ndarray:
        """By which second shots are found."""
        parts = np.array_split(rows, len(rows) // 128 + 1)
        return np.concatenate(list(in_threads(lambda part: sketch(self.thumbnails(part)), parts, chunk=4)))

    def holds(self, rows: np.ndarray, size: Size) -> bool:
        return array_name(size) in self.arrays

    def keep(self, rows: np.ndarray, size: Size) -> None:
        """These rows will be taken at this size in every epoch. The cache on disk adds those that it lacks."""

    def _decode(self, row: int, size: Size) -> np.ndarray:
        try:
            pixels = read_for(self.sources[row], self.preprocess).pixels
        except BadImageError as error:
            raise UserError(f"{self.sources[row]} changed during the run: {error}. Put it back.") from error
        return prepare_image(pixels, self.preprocess, size)


def array_name(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def array_shapes(preprocess: Preprocess) -> Shapes:
    sizes = (preprocess.size, preprocess.train_size)
    return {"thumbnails": (*THUMBNAIL_SIZE, 3)} | {array_name(size): (*size, preprocess.channels) for size in sizes}


def decode(
    source: ImageSource, preprocess: Preprocess, sizes: Iterable[Size]
) -> tuple[ImageFacts, dict[str, np.ndarray]]:
    """An image's facts, and its row of the thumbnails and of each size's array."""
    losses: list[str] = []
    try:
        pixels, (height, width), mode = read_for(source, preprocess, on_loss=losses.append)
    except BadImageError as error:
        return ImageFacts(str(error)), {}
    thumbnail = in_three_bands(stretch(pixels, THUMBNAIL_SIZE))
    resized = {array_name(size): prepare_image(pixels, preprocess, size) for size in sizes}
    checksum = zlib.crc32(read_bytes(source) if isinstance(source, str) else pixels.tobytes())
    facts = ImageFacts("", height, width, mode, checksum, int(thumbnail.max()), ". ".join(dict.fromkeys(losses)))
    return facts, {"thumbnails": thumbnail, **resized}
