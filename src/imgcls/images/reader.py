"""The one image reader. Training, evaluation and prediction all decode here."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ..containers.paths import open_file, stored_values
from ..spec import Preprocess, Scale, Size
from ..system.file_names import IMAGE_SUFFIXES
from .cutting import Box, SharedPicture, box_slices
from .deep_images import count_tiff_bands, read_deep_image, render
from .picture import EXIF_ORIENTATION, BadImageError, ImageSource, Picture, Values, check_size, choose_bands, on_white
from .profiles import in_srgb

Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit is lower; ours is checked below
logging.getLogger("PIL.TiffImagePlugin").setLevel(logging.CRITICAL)  # it logs each file that tifffile then reads
logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs each damaged tag, and not the file's name
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # a phone's JPEG may hold a second picture too, which is only a preview
_TIFF_TILE_SIZE = (322, 323)
READ_ERRORS = (Exception,)  # a damaged header can make a decoder raise anything, even a MemoryError

with suppress(ImportError):
    from pillow_heif import register_heif_opener

    register_heif_opener()

# Pillow goes by a file's content. Left to try all its formats, it would hand an EPS file named .jpg to Ghostscript.
_FORMATS = [name for suffix, name in Image.registered_extensions().items() if suffix in IMAGE_SUFFIXES]


def read_image(
    source: ImageSource,
    at_least: Size | None = None,
    value_range: Scale | None = None,
    bands: tuple[int, ...] = (),
    on_loss: Callable[[str], object] = lambda loss: None,
) -> Picture:
    """The picture that a viewer shows. With `at_least`, a large JPEG is decoded at a reduced scale, down to that size.

    `value_range` and `bands` are those of a `Preprocess`. `on_loss` is told of any content that the picture lacks.
    """
    if isinstance(source, Box):
        return _read_box(source, value_range, bands, on_loss)
    try:
        if isinstance(source, np.ndarray) and len(bands) > 3:  # as its file would hold it
            stored = choose_bands(np.atleast_3d(source), bands)
            return render(Values(stored, (0, 255), "bands", is_deep=source.dtype != np.uint8), value_range, on_loss)
        if isinstance(source, np.ndarray):
            if source.dtype != np.uint8:
                raise BadImageError(f"an array must be uint8, height × width, or that × 3 for RGB, not {source.dtype}")
            source, bands = Image.fromarray(source[..., 0] if source.shape[2:] == (1,) else source), ()
        with open_image(source) as image:
            if picture := read_deep_image(source, image, value_range, bands, on_loss):
                return picture
            assert image is not None
            width, height = image.size
            orientation = image.getexif().get(EXIF_ORIENTATION, 1)
            if at_least and image is not source:  # the caller's own image is left as it is
                image.draft(None, at_least if orientation in (5, 6, 7, 8) else at_least[::-1])
            if image.format in _ANIMATED and image is not source and getattr(image, "is_animated", False):
                on_loss("Only the first frame is read, and the rest is lost. data.bands=[1,2,3] chooses its colours")
            upright = image if orientation == 1 else ImageOps.exif_transpose(image)
            return Picture(on_white(in_srgb(upright), on_loss), (height, width), image.mode)
    except (BadImageError, ImportError):  # a missing library is no fault of the file
        raise
    except READ_ERRORS as error:
        raise BadImageError(f"cannot be read: {str(error) or type(error).__name__}") from error


def _read_box(box: Box, value_range: Scale | None, bands: tuple[int, ...], on_loss: Callable[[str], object]) -> Picture:
    """It is cut from the picture at its full size."""
    decode = partial(read_image, box.path, None, value_range, bands, on_loss)
    whole = (box.shared or SharedPicture()).get((value_range, bands), decode)
    pixels = whole.pixels[box_slices(box.corners, box.margin, *whole.pixels.shape[:2])].copy()
    if not pixels.size:
        raise BadImageError("its box lies outside the picture")
    return Picture(pixels, pixels.shape[:2], whole.mode)


def read_for(
    source: ImageSource,
    preprocess: Preprocess,
    at_least: Size | None = None,
    on_loss: Callable[[str], object] = lambda loss: None,
) -> Picture:
    """The picture as the model of this `Preprocess` sees it, before it is resized."""
    return read_image(source, at_least or preprocess.decode_size, preprocess.value_range, preprocess.bands, on_loss)


def count_bands(path: str) -> int:
    """Of all its pages."""
    if (values := stored_values(path)) is not None:
        return values.shape[2]
    with open_image(path) as image:
        if image is None or image.format == "TIFF":
            return count_tiff_bands(Path(path))
        return 3 if image.mode in ("P", "CMYK", "YCbCr") else len(image.getbands())


def open_image(source: ImageSource) -> AbstractContextManager[Image.Image | None]:
    """The image with its header read; or None for a format that Pillow does not read for us."""
    if isinstance(source, str | Path) and stored_values(source) is not None:
        return nullcontext()
    try:
        image = source if isinstance(source, Image.Image) else Image.open(open_file(str(source)), formats=_FORMATS)
    except UnidentifiedImageError:
        return nullcontext()
    check_size(*image.size)
    if image.format == "TIFF":  # the decoder takes memory for a whole tile, however small the picture is
        check_size(*(getattr(image, "tag_v2", {}).get(tag, 1) for tag in _TIFF_TILE_SIZE))
        if image is not source:  # or Pillow maps the file into memory, which scrambles one that lies on its side
            image.filename = ""  # type: ignore[attr-defined]
    return nullcontext(image) if image is source else image
