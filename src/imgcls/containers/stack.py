"""Pictures that are stored as rows of numbers, in an array or a table. Only `Preprocess` scales their values."""

import io
import math
from functools import cached_property

import numpy as np
from PIL import Image

PLANES, INTERLEAVED = "planes", "interleaved"  # all red, then all green, then all blue; or the colours of each pixel
_PLAINLY = 1.3  # how much rougher the pictures must be in the other order
_JUDGED_PICTURES = 200


class Stack:
    """N×H×W with any channels last, or N rows that each hold a square picture, grey or RGB."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.needs_order = values.ndim == 2 and not side_of(values.shape[1], channels=1)
        self.is_8_bit = values.dtype in (np.uint8, np.bool_)  # the type says so, whatever the values are

    def __len__(self) -> int:
        return len(self.values)

    def picture(self, row: int, order: str | None = None) -> np.ndarray:
        """H×W×channels. `order` is that of the colours in a flat row."""
        values = self.values[row]
        if not self.needs_order:
            return np.atleast_3d(values.reshape(math.isqrt(values.size), -1) if values.ndim == 1 else values)
        if not (order := order or self.evident_order):
            raise OSError("its colours may be in planes or interleaved. Save the images as an .npz, N×H×W×3")
        side = side_of(values.size, channels=3)
        return np.moveaxis(values.reshape(3, side, side), 0, -1) if order == PLANES else values.reshape(side, side, 3)

    def file(self, row: int, order: str | None = None) -> bytes:
        """As an uncompressed picture. Stored runs know their data by these bytes, so they must not change."""
        pixels, file = self.picture(row, order), io.BytesIO()
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
        if self._byte_factor:
            small = pixels if pixels.dtype == np.uint8 else np.rint(pixels * self._byte_factor).astype(np.uint8)
            Image.fromarray(small).save(file, "PNG" if pixels.shape[2:] == (4,) else "PPM")
        else:
            import tifffile

            tifffile.imwrite(file, pixels.astype(np.float32), photometric="rgb" if pixels.ndim == 3 else "minisblack")
        return file.getvalue()

    @cached_property
    def evident_order(self) -> str | None:
        """In the right order, neighbouring pixels differ far less, both down and across."""
        rows = range(0, len(self), len(self) // _JUDGED_PICTURES + 1)
        planes, interleaved = (
            np.nan_to_num(np.array([self.picture(row, order) for row in rows], np.float32))
            for order in (PLANES, INTERLEAVED)
        )
        in_planes, by_pixel = _roughness(planes), _roughness(interleaved)
        if _PLAINLY * by_pixel.sum() < in_planes.sum():
            return INTERLEAVED
        # Interleaved grey comes in threes, and so looks smooth as planes too.
        is_grey = 2 * np.abs(np.diff(interleaved, axis=3)).mean() < in_planes[1]
        return PLANES if (_PLAINLY * in_planes < by_pixel).all() and not is_grey else None

    @cached_property
    def _byte_factor(self) -> float | None:
        """It only keeps `file` small. Unless the type has 8 bits, that file gives the checksum and never the pixels."""
        values = self.values
        if values.dtype == np.uint8:
            return 1.0
        if values.dtype == np.uint16 or not 0 <= values.min() <= values.max() <= 255:
            return None
        return 255.0 if values.max() <= 1 else 1.0 if np.array_equal(values.astype(np.uint8), values) else None


def side_of(count: int, channels: int) -> int:
    """Of the square picture that so many numbers make, or 0."""
    side = math.isqrt(count // channels)
    return side if side * side * channels == count else 0


def _roughness(pictures: np.ndarray) -> np.ndarray:
    """The mean step between neighbours, down and across."""
    return np.array([np.abs(np.diff(pictures, axis=axis)).mean() for axis in (1, 2)])


class StackedPictures:
    """A container of stacks. A name that ends as in `7@planes` also gives the order of the colours."""

    def __init__(self, places: dict[str, tuple[Stack, int]]) -> None:
        self.places, self.names = places, list(places)

    def read(self, name: str) -> bytes:
        stack, row, order = self.find(name)
        return stack.file(row, order)

    def find(self, name: str) -> tuple[Stack, int, str | None]:
        bare, _, order = name.rpartition("@")
        return (*self.places[name], None) if name in self.places else (*self.places[bare], order)
