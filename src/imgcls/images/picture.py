"""What every format is decoded to, and the checks that all formats share."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..spec import Size, ValueRange
from .cutting import Box

ImageSource = str | Path | Image.Image | np.ndarray | Box
MAX_PIXELS = 250_000_000
EXIF_ORIENTATION, TIFF_BITS = 274, 258


class BadImageError(Exception):
    """Why an image cannot be read."""


class Picture(NamedTuple):
    """A decoded image."""

    pixels: np.ndarray  # upright, height × width × 3 (or more bands), uint8
    stored_size: Size
    mode: str  # the file's colour mode, in Pillow's words


def check_size(width: int, height: int) -> None:
    if not width or not height:
        raise BadImageError(f"cannot be read: its header gives a size of {width}×{height}")
    if width * height > MAX_PIXELS:
        raise BadImageError(f"{width}×{height} is over {MAX_PIXELS // 10**6} megapixels; shrink it")


def is_deep(image: Image.Image) -> bool:
    """Whether it stores over 8 bits a band. Pillow's mode shows that only for grey images."""
    if image.format == "PNG" and ";16" in str(getattr(image, "tile", "")):
        return True
    return image.mode.startswith(("I", "F")) or max(getattr(image, "tag_v2", {}).get(TIFF_BITS, [8])) > 8


def on_white(image: Image.Image, on_loss: Callable[[str], object]) -> np.ndarray:
    """RGB pixels, with any transparency composed on white."""
    if image.has_transparency_data:
        image = image.convert("RGBA")
        # A true alpha channel is mostly clear or solid. One that is neither holds a measurement.
        clear, *partly, _ = image.getchannel("A").histogram()
        if 2 * sum(partly) > image.width * image.height or clear == image.width * image.height:
            on_loss(
                "The alpha channel whitens nearly all of the picture. If it is a band, such as infrared, train with "
                "data.bands=[1,2,3] to leave it out, or with data.bands=[4,1,2] to use it"
            )
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


class Values(NamedTuple):
    """An image's numbers, as they are stored."""

    bands: np.ndarray  # height × width × bands. NaN marks a pixel that was not measured
    full_range: ValueRange  # what the type of the file shows as black and white
    mode: str
    alpha: np.ndarray | None = None  # uint8
    orientation: int = 1
    is_deep: bool = True  # or else `full_range` is right whatever the data set's scale


def choose_bands(stored: np.ndarray, bands: tuple[int, ...]) -> np.ndarray:
    require_bands(stored.shape[2], bands)
    return stored[..., [band - 1 for band in bands]] if bands else stored


def require_bands(count: int, bands: tuple[int, ...]) -> None:
    if max(bands, default=0) > count:
        raise BadImageError(f"data.bands asks for band {max(bands)}, and the image has {count}")


def loses_bands(loss: str) -> bool:
    """Whether a loss is of pages, frames or bands, which a key can choose, and not only of contrast."""
    return "data.bands" in loss
