"""Images from instruments: more than 8 bits, more than three bands, or DICOM. Their values are scaled to 8 bits."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..containers.paths import open_file, read_bytes, stored_values
from ..spec import Scale
from .picture import (
    EXIF_ORIENTATION,
    TIFF_BITS,
    BadImageError,
    ImageSource,
    Picture,
    Values,
    check_size,
    choose_bands,
    is_deep,
    on_white,
    require_bands,
)

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TIFF_BANDS = 277
_NO_DATA = 42113  # GDAL's tag for the value that marks a pixel as not measured
_NEARLY_BLACK = 16


def read_deep_image(
    source: ImageSource,
    image: Image.Image | None,
    value_range: Scale | None,
    bands: tuple[int, ...],
    on_loss: Callable[[str], object],
) -> Picture | None:
    """None where Pillow's own picture is the right one. `image` is None where Pillow cannot open the source."""
    if image is not None and not bands:
        if not is_deep(image):
            if image.format == "TIFF" and image is not source:
                _report_lost_bands(image, on_loss)
            return None
        is_tiff = image.format == "TIFF" and image is not source
        if not value_range and not is_tiff and not image.mode.startswith(("I", "F")):  # Pillow keeps the high bytes
            if np.asarray(image)[..., :3].max() <= _NEARLY_BLACK:
                on_loss(_off_the_scale(0, 65535))
            return None
    return render(read_values(source, image, bands, on_loss), value_range, on_loss)


def read_values(
    source: ImageSource, image: Image.Image | None, bands: tuple[int, ...], on_loss: Callable[[str], object]
) -> Values:
    """Pillow reads colour only at 8 bits, and decodes some deep TIFFs as noise."""
    if image is None:
        return _read_other_format(Path(str(source)), bands, on_loss)
    is_deep_colour = is_deep(image) and len(image.getbands()) > 1
    if image is not source and image.format == "TIFF" and (bands or is_deep(image)):
        return _read_tiff(Path(str(source)), bands, on_loss)
    if image is not source and image.format == "PNG" and is_deep_colour:
        return _read_colour_png(Path(str(source)), image, bands)
    return _read_with_pillow(image, bands)


def render(values: Values, value_range: Scale | None, on_loss: Callable[[str], object]) -> Picture:
    """The picture, with the two ends of `value_range` as black and white. Without one, the file's type decides."""
    scale: Any = value_range if value_range and values.is_deep else values.full_range
    low, high = scale if np.ndim(scale) == 1 else np.array(scale, np.float32).T
    numbers = values.bands
    if not numbers.size:
        raise BadImageError("cannot be read: it holds no pixels")
    outside = ((numbers < low) | (numbers > high)).mean()
    if outside and not value_range and values.is_deep:
        raise BadImageError(
            f"its values lie outside {low:g}..{high:g}. Save it with 8 or 16 bits, or train with "
            "data.value_range=[BLACK,WHITE]"
        )
    scaled = (numbers - low if np.any(low) else numbers) * np.float32(255 / (high - low))
    pixels = np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)
    darkest = _NEARLY_BLACK if tuple(scale) == values.full_range else 1  # on a measured scale, dim pictures are usual
    is_dark = np.nanmax(numbers, initial=0) > max(0, np.max(low)) and pixels.max() <= darkest
    is_in_other_units = outside > 0.05 and (scaled > 50 * 255).mean() > 0.05  # such as 0..255 on a scale of 0..1
    if values.is_deep and (is_dark or is_in_other_units or outside > 0.9):
        on_loss(_off_the_scale(np.min(low), np.max(high)))

    if pixels.shape[2] > 3:
        upright = [_upright(Image.fromarray(band), values.orientation) for band in np.moveaxis(pixels, 2, 0)]
        return Picture(np.dstack([np.asarray(band) for band in upright]), numbers.shape[:2], values.mode)
    if pixels.shape[2] == 2:  # they become red and green
        pixels = np.dstack([pixels, np.zeros_like(pixels[..., 0])])
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if values.alpha is not None:
        image.putalpha(Image.fromarray(values.alpha))
    return Picture(on_white(_upright(image, values.orientation), on_loss), numbers.shape[:2], values.mode)


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    image.getexif()[EXIF_ORIENTATION] = orientation
    return ImageOps.exif_transpose(image)


def _off_the_scale(low: float, high: float) -> str:
    return (
        f"Nearly all of the picture is lost on the scale from {low:g} (black) to {high:g} (white). "
        "For another scale, train with data.value_range=[BLACK,WHITE]"
    )


def _report_lost_bands(tiff: Any, on_loss: Callable[[str], object]) -> None:
    size, pages = tiff.size, 1
    for page in range(1, tiff.n_frames):
        tiff.seek(page)
        pages += tiff.size == size  # a smaller page is a thumbnail
    tiff.seek(0)
    read, count = len(tiff.getbands()), tiff.tag_v2.get(_TIFF_BANDS, 1)
    if pages > 1 or read < count:
        on_loss(_bands_lost(read, count, pages))


def _read_other_format(path: Path, bands: tuple[int, ...], on_loss: Callable[[str], object]) -> Values:
    if (stored := stored_values(path)) is not None:
        return _read_array(stored, bands)
    start = read_bytes(path)[:132]
    if start[128:] == b"DICM" or (start and path.suffix.lower() in (".dcm", ".dicom")):
        from .dicom import read_dicom

        return read_dicom(path, bands, on_loss)
    if start.startswith(_TIFF_STARTS):
        return _read_tiff(path, bands, on_loss)
    if path.suffix.lower() in (".heic", ".heif"):
        raise BadImageError("to read HEIC photos, run `pip install pillow-heif`")
    raise BadImageError("not an image in a format that is read (an empty file, or a saved web page?)")


def _read_array(stored: np.ndarray, bands: tuple[int, ...]) -> Values:
    """Only uint16 has a range of its own. For a model with no stored scale, others are 8-bit levels or fractions."""
    numbers = stored.astype(np.float32)
    are_levels = numbers.max() > 1 and np.array_equal(numbers, np.rint(numbers))
    white = 65535 if stored.dtype.name == "uint16" else 255 if are_levels else 1
    alpha = _alpha_of(numbers[..., 3], white) if numbers.shape[2] == 4 and not bands else None
    return Values(choose_bands(numbers, bands) if bands else numbers[..., :3], (0, white), stored.dtype.name, alpha)


def _read_with_pillow(image: Image.Image, bands: tuple[int, ...]) -> Values:
    upright = ImageOps.exif_transpose(image)
    if not image.mode.startswith(("I", "F")):
        if image.mode not in ("L", "LA", "RGB", "RGBA"):
            upright = upright.convert("RGB")
        return Values(choose_bands(np.atleast_3d(np.asarray(upright)), bands), (0, 255), image.mode, is_deep=False)

    stored, tags = np.asarray(upright), getattr(image, "tag_v2", {})
    white = 1 if image.mode == "F" else 4095 if tags.get(TIFF_BITS) == (12,) else 65535
    alpha = None
    if "transparency" in image.info:
        alpha = np.where(stored == image.info["transparency"], 0, 255).astype(np.uint8)
    stored = _without_no_data(stored, tags.get(_NO_DATA), white)
    return Values(choose_bands(stored[..., None], bands), (0, white), image.mode, alpha)


def _read_colour_png(path: Path, image: Image.Image, bands: tuple[int, ...]) -> Values:
    stored = cv2.imdecode(np.frombuffer(read_bytes(path), np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None:
        raise BadImageError("cannot be read: the PNG is damaged")
    stored = cv2.cvtColor(stored, cv2.COLOR_BGR2RGB if stored.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)
    values = _values_of(stored, image.mode, bands, colours=3, has_alpha=stored.shape[2] == 4)
    return values._replace(orientation=image.getexif().get(EXIF_ORIENTATION, 1))


def _read_tiff(path: Path, bands: tuple[int, ...], on_loss: Callable[[str], object]) -> Values:
    try:
        import tifffile
    except ModuleNotFoundError as error:  # the file may only be damaged, and data.on_bad_image=skip must then work
        raise BadImageError('to read this kind of TIFF, run `pip install -e ".[formats]"` in the clone') from error

    with tifffile.TiffFile(open_file(path)) as file:
        if not file.pages:
            raise BadImageError("cannot be read: the TIFF is damaged")
        first = file.pages.first
        check_size(first.imagewidth, first.imagelength)
        check_size(first.tilewidth or 1, first.tilelength or 1)
        pages = [page for page in file.pages if page.shape == first.shape]  # and not its thumbnails
        count = first.samplesperpixel
        kinds = tifffile.PHOTOMETRIC
        if first.photometric in (kinds.PALETTE, kinds.SEPARATED, kinds.CIELAB) and not bands:
            raise BadImageError(f"its colours are stored as {kinds(first.photometric).name}. Save it as RGB or grey")
        colours = 3 if first.photometric in (kinds.RGB, kinds.YCBCR) else 1
        has_alpha = count == colours + 1 and first.extrasamples in ((1,), (2,))
        if not bands and count > max(3, colours + 1):
            raise BadImageError(
                f"it has {count} bands, and a picture has three, so {count - 3} would be lost. Use them all with "
                "data.bands=all, or choose some, as in data.bands=[1,2,3]"
            )
        require_bands(count * len(pages), bands)
        # Only the pages that hold a chosen band are decoded.
        needed = sorted({(band - 1) // count for band in bands}) or [0]
        stored = np.dstack([_bands_last(pages[at].asarray(), first.axes) for at in needed])
        chosen = tuple(needed.index((band - 1) // count) * count + (band - 1) % count + 1 for band in bands)
        orientation, no_data = first.tags.valueof(EXIF_ORIENTATION, 1), first.tags.valueof(_NO_DATA)
        bits, is_inverted = first.bitspersample, first.photometric == kinds.MINISWHITE

    values = _values_of(stored, f"{count * len(pages)} bands", chosen, 3 if count == 3 else colours, has_alpha, bits)
    if not bands and values.bands.shape[2] + has_alpha < count * len(pages):
        on_loss(_bands_lost(values.bands.shape[2], count, len(pages)))
    numbers = _without_no_data(values.bands, no_data, values.full_range[1])
    if is_inverted:
        numbers = np.float32(values.full_range[1]) - numbers
    return values._replace(bands=numbers, orientation=int(orientation))


def count_tiff_bands(path: Path) -> int:
    import tifffile

    with tifffile.TiffFile(open_file(path)) as file:
        first = file.pages.first
        return first.samplesperpixel * sum(page.shape == first.shape for page in file.pages)


def _bands_lost(read: int, count: int, pages: int) -> str:
    """What to say where `read` bands are taken from a file with `count` of them on each of its pages."""
    lost = f"Only the first of {pages} pages is read" if pages > 1 else f"Only {read} of {count} bands are read"
    example = ",".join(map(str, range(1, min(3, count * pages) + 1)))
    return f"{lost}, and the rest is lost. Choose bands or pages by training with data.bands=[{example}], or data.bands=all"


def _bands_last(stored: np.ndarray, axes: str) -> np.ndarray:
    if axes not in ("YX", "YXS", "SYX"):
        raise BadImageError(f"it is no flat picture: its axes are {axes}")
    return np.moveaxis(stored, 0, -1) if axes == "SYX" else np.atleast_3d(stored)


def _values_of(
    stored: np.ndarray, mode: str, bands: tuple[int, ...], colours: int, has_alpha: bool, bits: int | None = None
) -> Values:
    bits = bits or 8 * stored.itemsize
    white = 1 if stored.dtype.kind == "f" else 2 ** min(bits, 16) - 1
    alpha = _alpha_of(stored[..., colours], white) if has_alpha and not bands else None
    numbers = choose_bands(stored, bands) if bands else stored[..., :colours]
    return Values(numbers, (0, white), f"{mode}, {bits}-bit", alpha, is_deep=bits > 8)


def _alpha_of(band: np.ndarray, white: float) -> np.ndarray:
    return np.rint((band / white).clip(0, 1) * 255).astype(np.uint8)


def _without_no_data(stored: np.ndarray, no_data: str | None, white: float) -> np.ndarray:
    """A mark that lies within the type's range, such as 0, is shown like any other value."""
    if no_data is None or 0 <= float(no_data) <= white:
        return stored
    return np.where(np.isclose(stored, float(no_data), rtol=1e-6), np.nan, stored)
