"""The one image reader. Training, evaluation and prediction all decode and resize here."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ..spec import Preprocess, Size, ValueRange
from ..system.hardware import usable_cores
from .finder import IMAGE_SUFFIXES

T = TypeVar("T")
R = TypeVar("R")
ImageSource = str | Path | Image.Image | np.ndarray

MAX_PIXELS = 250_000_000
Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit is lower; ours is checked below
logging.getLogger("PIL.TiffImagePlugin").setLevel(logging.CRITICAL)  # it logs each file that tifffile then reads
logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs each damaged tag, and not the file's name
_QUICK_SECONDS = 0.0005  # to read an image
EXIF_ORIENTATION, TIFF_BITS = 274, 258
_TIFF_TILE_SIZE = (322, 323)
READ_ERRORS = (Exception,)  # a damaged header can make a decoder raise anything, even a MemoryError

with suppress(ImportError):
    from pillow_heif import register_heif_opener

    register_heif_opener()

# Pillow goes by a file's content. Left to try all its formats, it would hand an EPS file named .jpg to Ghostscript.
_FORMATS = [name for suffix, name in Image.registered_extensions().items() if suffix in IMAGE_SUFFIXES]


class BadImageError(Exception):
    """Why an image cannot be read."""


class Picture(NamedTuple):
    """A decoded image."""

    pixels: np.ndarray  # upright, height × width × 3, uint8
    stored_size: Size
    mode: str  # the file's colour mode, in Pillow's words


def read_image(
    source: ImageSource,
    at_least: Size | None = None,
    value_range: ValueRange | None = None,
    bands: tuple[int, ...] = (),
    on_loss: Callable[[str], object] = lambda loss: None,
) -> Picture:
    """The picture that a viewer shows. A large JPEG is decoded at a reduced scale, down to `at_least`.

    `value_range` and `bands` are those of a `Preprocess`. `on_loss` is told of any content that the picture lacks.
    """
    try:
        if isinstance(source, np.ndarray):
            if source.dtype != np.uint8:
                raise BadImageError(f"an array must be uint8 RGB, height × width × 3, not {source.dtype}")
            source, bands = Image.fromarray(source), ()
        with open_image(source) as image:
            if image is None or bands or is_deep(image) or image.format == "TIFF":
                from .deep_images import read_deep_image

                if picture := read_deep_image(source, image, value_range, bands, on_loss):
                    return picture
            assert image is not None
            width, height = image.size
            orientation = image.getexif().get(EXIF_ORIENTATION, 1)
            if at_least and image is not source:  # the caller's own image is left as it is
                image.draft(None, at_least if orientation in (5, 6, 7, 8) else at_least[::-1])
            upright = image if orientation == 1 else ImageOps.exif_transpose(image)
            return Picture(on_white(upright, on_loss), (height, width), image.mode)
    except (BadImageError, ImportError):  # a missing library is no fault of the file
        raise
    except READ_ERRORS as error:
        raise BadImageError(f"cannot be read: {str(error) or type(error).__name__}") from error


def read_for(
    source: ImageSource,
    preprocess: Preprocess,
    at_least: Size | None = None,
    on_loss: Callable[[str], object] = lambda loss: None,
) -> Picture:
    """The picture as the model of this `Preprocess` sees it, before it is resized."""
    return read_image(source, at_least or preprocess.decode_size, preprocess.value_range, preprocess.bands, on_loss)


def open_image(source: ImageSource) -> AbstractContextManager[Image.Image | None]:
    """The image with its header read; or None for a format that Pillow does not read for us."""
    try:
        image = source if isinstance(source, Image.Image) else Image.open(str(source), formats=_FORMATS)
    except UnidentifiedImageError:
        return nullcontext()
    check_size(*image.size)
    if image.format == "TIFF":  # the decoder takes memory for a whole tile, however small the picture is
        check_size(*(getattr(image, "tag_v2", {}).get(tag, 1) for tag in _TIFF_TILE_SIZE))
    return nullcontext(image) if image is source else image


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


def fit_image(pixels: np.ndarray, size: Size, resize: str, channels: int) -> np.ndarray:
    """Bring RGB pixels to height × width × channels, by stretching, padding or a centre crop."""
    (height, width), (new_height, new_width) = pixels.shape[:2], size
    if resize == "crop":
        scale = min(height / new_height, width / new_width)
        kept_height, kept_width = max(1, round(new_height * scale)), max(1, round(new_width * scale))
        top, left = (height - kept_height) // 2, (width - kept_width) // 2
        pixels = pixels[top : top + kept_height, left : left + kept_width]
    if resize == "pad":
        scale = min(new_height / height, new_width / width)
        pixels = stretch(pixels, (max(1, round(height * scale)), max(1, round(width * scale))))
        tall, wide = new_height - pixels.shape[0], new_width - pixels.shape[1]
        pixels = np.pad(pixels, ((tall // 2, tall - tall // 2), (wide // 2, wide - wide // 2), (0, 0)))
    pixels = stretch(pixels, size)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None] if channels == 1 else pixels


def prepare_image(pixels: np.ndarray, preprocess: Preprocess, size: Size | None = None) -> np.ndarray:
    return fit_image(pixels, size or preprocess.size, preprocess.resize, preprocess.channels)


def stretch(pixels: np.ndarray, size: Size) -> np.ndarray:
    # Two steps, as INTER_AREA averages (and so does not alias) only when neither side grows.
    shrunk = min(pixels.shape[0], size[0]), min(pixels.shape[1], size[1])
    for (height, width), method in ((shrunk, cv2.INTER_AREA), (size, cv2.INTER_LINEAR)):
        if pixels.shape[:2] != (height, width):
            pixels = cv2.resize(pixels, (width, height), interpolation=method).reshape(height, width, -1)
    return pixels


def in_threads(function: Callable[[T], R], items: Iterable[T], chunk: int = 8) -> Iterator[R]:
    """`map` on all cores, in order, and only a little ahead of the reader, so that memory stays flat."""
    threads, remaining = min(usable_cores(), 16), iter(items)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[list[R]]] = deque()
        while part := list(islice(remaining, chunk)):
            pending.append(pool.submit(list, map(function, part)))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def in_threads_if_slow(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The same, but in this thread for as long as the items are quick. On tiny images threads only fight for the GIL."""
    remaining, seconds_to_spare = iter(items), 0.1
    for item in remaining:
        started = time.perf_counter()
        result = function(item)
        seconds_to_spare += _QUICK_SECONDS - (time.perf_counter() - started)
        yield result
        if seconds_to_spare < 0:
            break
    yield from in_threads(function, remaining)
