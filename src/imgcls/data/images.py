"""The one image reader. Training, evaluation and prediction all decode and resize here."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ..spec import Preprocess, Size
from ..system.hardware import usable_cores

T = TypeVar("T")
R = TypeVar("R")
ImageSource = str | Path | Image.Image | np.ndarray

MAX_PIXELS = 250_000_000
Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit is lower; ours is checked below
_EXIF_ORIENTATION, _TIFF_BITS = 274, 258

with suppress(ImportError):
    from pillow_heif import register_heif_opener

    register_heif_opener()


class BadImageError(Exception):
    """Why an image cannot be read."""


class Picture(NamedTuple):
    """A decoded image."""

    pixels: np.ndarray  # upright, height × width × 3, uint8
    stored_size: Size
    mode: str  # the file's colour mode, in Pillow's words


def read_image(source: ImageSource, at_least: Size | None = None) -> Picture:
    """The picture that a viewer shows. A large JPEG is decoded at a reduced scale, down to `at_least`."""
    try:
        if isinstance(source, np.ndarray):
            if source.dtype != np.uint8:
                raise BadImageError(f"an array must be uint8 RGB, height × width × 3, not {source.dtype}")
            source = Image.fromarray(source)
        with nullcontext(source) if isinstance(source, Image.Image) else Image.open(source) as image:
            width, height = image.size
            if width * height > MAX_PIXELS:
                raise BadImageError(f"{width}×{height} is over {MAX_PIXELS // 10**6} megapixels; shrink it")
            orientation = image.getexif().get(_EXIF_ORIENTATION, 1)
            if at_least and image is not source:  # the caller's own image is left as it is
                image.draft(None, at_least if orientation in (5, 6, 7, 8) else at_least[::-1])
            bits = 12 if getattr(image, "tag_v2", {}).get(_TIFF_BITS) == (12,) else 16
            upright = image if orientation == 1 else ImageOps.exif_transpose(image)
            return Picture(_to_rgb(upright, bits), (height, width), image.mode)
    except UnidentifiedImageError as error:
        if Path(str(source)).suffix.lower() in (".heic", ".heif"):
            raise BadImageError("to read HEIC photos, run `pip install pillow-heif`") from error
        raise BadImageError("not an image (an empty file, or a saved web page?)") from error
    except (OSError, ValueError, SyntaxError, TypeError, EOFError) as error:  # Pillow's decoders raise all these
        raise BadImageError(f"cannot be read: {error}") from error


def _to_rgb(image: Image.Image, bits: int) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # Pillow's convert() would clip these to white
        values, white = np.asarray(image), 1 if image.mode == "F" else 2**bits - 1
        if not (values.min() >= 0 and values.max() <= white):
            raise BadImageError(f"its values lie outside 0..{white}; save it with 8 or 16 bits")
        grey = np.rint(values * np.float32(255 / white)).astype(np.uint8)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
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
