"""Sketches: 352 numbers for an image's colours and edges, which change little when an object is photographed again.

No network is involved, and distances are whole numbers, so that every model and every machine finds the same groups.
"""

from functools import cache

import cv2
import numpy as np

from .resizing import stretch

_HUES, _SATURATIONS, _VALUES = 12, 4, 6
_DIRECTIONS = 16  # of the edges, in each quarter of the picture
_COLOURS, _EDGES = _HUES * _SATURATIONS * _VALUES, 4 * _DIRECTIONS
SKETCH_LENGTH = _COLOURS + _EDGES
_CHUNK = 4096


def sketch(thumbnails: np.ndarray) -> np.ndarray:
    """A row of uint8 for each RGB thumbnail: a histogram of its colours, and one of its edges' directions."""
    count, side = thumbnails.shape[:2]
    stacked = np.ascontiguousarray(thumbnails).reshape(-1, side, 3)  # OpenCV takes them as one tall picture
    hue, saturation, value = cv2.split(cv2.cvtColor(stacked, cv2.COLOR_RGB2HSV))
    tint = hue // (180 // _HUES) * _SATURATIONS + saturation // (256 // _SATURATIONS)
    colours = tint.astype(np.int16) * _VALUES + value.astype(np.int16) * _VALUES // 256

    grey = cv2.cvtColor(stacked, cv2.COLOR_RGB2GRAY).reshape(count, side, side).astype(np.int32)
    down, across = grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1], grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]
    slopes, (direction, strength) = (down + 255) * 511 + across + 255, _edge_tables()
    half = np.arange(side - 2) * 2 // (side - 2)
    edges = (half[:, None] * 2 + half) * _DIRECTIONS + direction[slopes]
    return np.hstack([_histograms(colours, count, _COLOURS), _histograms(edges, count, _EDGES, strength[slopes])])


def sketch_inputs(images: np.ndarray) -> np.ndarray:
    """The same for images as a model is given them: N × height × width × channels, of any size."""
    in_colour = images[..., :3] if images.shape[3] >= 3 else images[..., [0, 0, 0]]
    return sketch(np.stack([stretch(np.ascontiguousarray(image), (32, 32)) for image in in_colour]))


def standardise(sketches: np.ndarray) -> np.ndarray:
    """As int8, with what sets an image apart from the others. Colours and edges count the same."""
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(sketches), _CHUNK)]
    mean = sketches.sum(axis=0, dtype=np.int64) / len(sketches)
    squares = sum(np.square(sketches[chunk], dtype=np.uint16).sum(axis=0, dtype=np.int64) for chunk in chunks)
    deviation = np.sqrt((squares / len(sketches) - mean**2).clip(min=0))
    used = np.flatnonzero(deviation)  # grey images fill few of the colours
    points = np.zeros((len(sketches), len(used)), np.int8)
    for part in (used < _COLOURS, used >= _COLOURS):
        if len(bins := used[part]):
            scale = deviation[bins] + deviation[bins].mean()  # so that a bin which is rarely filled stays small
            for chunk in chunks:
                values = (sketches[chunk][:, bins] - mean[bins]) / scale
                points[chunk, part] = np.rint(127 * values / np.linalg.norm(values, axis=1)[:, None].clip(min=1e-9))
    return points


def squared_distances(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Of each of some standardised sketches to each of the others. float32 holds these sums exactly."""
    some, others = some.astype(np.float32), others.astype(np.float32)
    distances = -2 * some @ others.T
    distances += np.square(some).sum(axis=1)[:, None]
    distances += np.square(others).sum(axis=1)
    return distances


@cache
def _edge_tables() -> tuple[np.ndarray, np.ndarray]:
    """The direction and the strength of every slope that 8 bits can have."""
    down, across = np.mgrid[-255:256, -255:256].reshape(2, -1)
    direction = np.rint(np.arctan2(down, across) / (2 * np.pi) * _DIRECTIONS).astype(np.int8) % _DIRECTIONS
    return direction, np.rint(np.hypot(down, across))


def _histograms(bins: np.ndarray, count: int, width: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The root of each bin's share, so that a large area does not drown a small one."""
    places = bins.reshape(count, -1) + width * np.arange(count)[:, None]
    sums = np.bincount(places.ravel(), None if weights is None else weights.ravel(), count * width).reshape(count, -1)
    return np.rint(255 * np.sqrt(sums / sums.sum(axis=1, keepdims=True).clip(min=1))).astype(np.uint8)
