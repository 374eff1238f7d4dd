"""Which look-alikes are surely copies: the same picture, renamed, resized, mirrored or saved again.

A thumbnail cannot show a crack or a spot, so each pair is compared at the size of the smaller image. They are
copies only if they differ nowhere by more than resizing and JPEG explain. In doubt they stay look-alikes, which
are never excluded. scripts/benchmarks/duplicates.py measures the limits below.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from ...images.cutting import file_of
from ...images.picture import ImageSource
from ...images.reader import open_image, read_for
from ...images.resizing import stretch
from ...system.console import progress
from ...system.cores import in_threads
from ..store.images import ImageStore

_LONGEST_SIDE = 1024
_FLIPS = ((), (1,), (0,))  # none, mirrored, upside down
_SAME_ENCODING_RMS = 0.7  # in grey levels; saving a JPEG again with its own settings changes it less
_WEBP_STEP = 16  # its file does not say how lossy it is


class Tolerance(NamedTuple):
    """The difference, in grey levels, that two copies may show."""

    rounding: float
    per_jpeg_step: float
    per_detail: float

    def allowed(self, step: float, detail: Any) -> Any:
        return self.rounding + self.per_jpeg_step * step + self.per_detail * detail


_SHADING = Tolerance(0.25, 0.035, 0.1)  # on average, over the broad shading of the whole picture
_SPOT = Tolerance(2.5, 0.27, 1.0)  # at any one place


class Encoding(NamedTuple):
    """How a file stores its picture."""

    size: tuple[int, int]
    steps: tuple[int, ...]  # of its quantisation, the coarsest frequency first; zeros if it is lossless


def confirm_copies(store: ImageStore, rows: np.ndarray, alike: np.ndarray) -> np.ndarray:
    """Those of the `alike` pairs, of positions in `rows`, that are surely copies."""
    if not len(alike):
        return alike
    thumbnails = store.arrays["thumbnails"]

    @cache
    def encoding(row: int) -> Encoding:
        return _encoding(store.sources[row], (store.facts[row].height, store.facts[row].width))

    def is_copy(pair: np.ndarray) -> bool:
        one, other = rows[pair].tolist()
        distance, flip = _closest_view(thumbnails[one], thumbnails[other])
        if not distance and store.facts[one].checksum == store.facts[other].checksum:
            return True
        encodings = encoding(one), encoding(other)
        if _same_encoding(*encodings, flip) and distance > _SAME_ENCODING_RMS:
            return False
        return _same_picture(store, (one, other), encodings, flip)

    # A copy is nearer to its original than to any other look-alike, so the shortest links are enough to test.
    lengths = [1 + _closest_view(*thumbnails[rows[pair]])[0] for pair in alike]
    ends = alike.astype(np.int32)  # an older SciPy takes no other indices here
    graph = coo_array((lengths, (ends[:, 0], ends[:, 1])), shape=(len(rows), len(rows)))
    links = np.sort(np.stack(minimum_spanning_tree(graph).nonzero(), axis=1), axis=1)
    return links[list(progress(in_threads(is_copy, links), "Comparing look-alikes", len(links)))]


def _closest_view(one: np.ndarray, other: np.ndarray) -> tuple[float, tuple[int, ...]]:
    """The least root-mean-square difference of two thumbnails, and the flip that gives it."""
    return min((cv2.norm(one, np.flip(other, flip)) / one.size**0.5, flip) for flip in _FLIPS)


def _encoding(source: ImageSource, size: tuple[int, int]) -> Encoding:
    if not (file := file_of(source)):
        return Encoding(size, (0,))
    with open_image(file) as image:  # None for a format that Pillow does not know, such as DICOM
        is_webp = image is not None and image.format == "WEBP"
        tables = getattr(image, "quantization", None) or {0: [_WEBP_STEP if is_webp else 0]}
    return Encoding(size, tuple(tables[min(tables)]))


def _same_encoding(one: Encoding, other: Encoding, flip: tuple[int, ...]) -> bool:
    """Mirroring moves a JPEG's blocks, so it then loses as much again."""
    return one == other and not (flip and any(one.steps))


def _same_picture(
    store: ImageStore, rows: tuple[int, int], encodings: tuple[Encoding, Encoding], flip: tuple[int, ...]
) -> bool:
    pictures = [read_for(store.sources[row], store.preprocess, (_LONGEST_SIDE, _LONGEST_SIDE)).pixels for row in rows]
    pictures[1] = np.ascontiguousarray(np.flip(pictures[1], flip))
    height, width = np.minimum(pictures[0].shape[:2], pictures[1].shape[:2])
    scale = min(1, _LONGEST_SIDE / max(height, width))
    size = max(1, round(height * scale)), max(1, round(width * scale))
    one, other = (stretch(pixels, size) for pixels in pictures)
    # An image of many bands must agree in each three of them.
    triples = (np.arange(start, start + 3) % one.shape[2] for start in range(0, one.shape[2], 3))
    return all(_same_colours(one[..., bands], other[..., bands], encodings, flip) for bands in triples)


def _same_colours(
    one: np.ndarray, other: np.ndarray, encodings: tuple[Encoding, Encoding], flip: tuple[int, ...]
) -> bool:
    first, second = (cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2YCrCb) for pixels in (one, other))
    difference = first.astype(np.float32) - second
    brightness, colour = difference[..., 0], difference[..., 1:]
    if _same_encoding(*encodings, flip) and _rms(brightness) > _SAME_ENCODING_RMS:
        return False

    step = math.hypot(*(encoding.steps[0] for encoding in encodings))
    # Resizing and JPEG blur the edges that both pictures have. A crack is an edge that only one of them has.
    detail = np.minimum(_detail(first.astype(np.float32)), _detail(second.astype(np.float32)))
    if _rms(cv2.GaussianBlur(brightness, (0, 0), 3)) > _SHADING.allowed(step, np.median(detail)):
        return False
    spots = np.maximum(
        abs(cv2.GaussianBlur(brightness, (0, 0), 1)), abs(cv2.GaussianBlur(colour, (0, 0), 2)).max(axis=2) / 2
    )
    return bool((spots <= _SPOT.allowed(step, detail)).all())


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values).mean()))


def _detail(picture: np.ndarray) -> np.ndarray:
    """How much each pixel's surroundings vary."""
    variation = abs(picture - cv2.blur(picture, (5, 5))).sum(axis=2)
    return cv2.blur(variation, (7, 7))
