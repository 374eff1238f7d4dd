"""Measures the scale for all the deep images of a data set: the values that become black and white."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import cv2
import numpy as np

from ..spec import ValueRange
from ..system.cores import in_threads
from .deep_images import read_values
from .picture import BadImageError, ImageSource
from .reader import READ_ERRORS, open_image

_MARGIN = 0.05  # of the range, at each end, for images that were not measured


def measure_value_range(sources: Sequence[ImageSource], bands: tuple[int, ...]) -> ValueRange | None:
    """None where no image is deep, or where each is shown well by the range of its own type."""
    measured = [found[0] for found in in_threads(partial(_measure, bands=bands), sources, chunk=2) if found]
    if not measured:
        return None
    lows, highs, black, white = np.array(measured).T

    if own_white := _white_of_8_bit_pictures(lows, highs, white):
        return 0.0, own_white

    # Ordinary 16-bit photographs stay as a viewer shows them, and so match any 8-bit ones beside them.
    darkest, brightest = (lows - black) / (white - black), (highs - black) / (white - black)
    fills_its_type = np.median(brightest) > 1 / 4 and np.median(brightest - darkest) > 1 / 8
    if fills_its_type and darkest.min() >= 0 and brightest.max() <= 1:
        types = set(zip(black.tolist(), white.tolist(), strict=True))
        return types.pop() if len(types) == 1 else None

    return _range_of(lows, highs)


def measure_each_band(sources: Sequence[ImageSource], bands: tuple[int, ...]) -> tuple[ValueRange, ...] | None:
    """A scale for each band, so that a faint one gets as many grey levels as a bright one."""
    measured = list(filter(None, in_threads(partial(_measure, bands=bands, apart=True), sources, chunk=2)))
    return (
        tuple(_range_of(lows, highs) for lows, highs, _, _ in np.array(measured).transpose(1, 2, 0))
        if measured
        else None
    )


def _white_of_8_bit_pictures(lows: np.ndarray, highs: np.ndarray, whites: np.ndarray) -> float | None:
    """For those kept in a wider type, as they are or divided by 255. However dim, they then match their 8-bit files."""
    steps = 255 * highs[(whites == 1) & (highs > 0)]
    if (whites == 255).sum() > len(steps):
        white = 255.0
    elif len(steps) and (whites == 1).all() and (abs(steps - steps.round()) < 1e-3).mean() > 0.9:
        white = 1.0
    else:
        return None
    return white if lows.min() >= 0 and highs.max() <= white else None


def _range_of(lows: np.ndarray, highs: np.ndarray) -> ValueRange:
    # One overexposed or empty picture does not set the scale.
    low, high = np.quantile(lows, 0.02, method="higher"), np.quantile(highs, 0.98, method="lower")
    if low >= high:
        low, high = lows.min(), max(highs.max(), lows.min() + 1)
    # Round numbers seldom move when images are added, so the cache stays valid.
    margin = _MARGIN * (high - low)
    step = 2.0 ** np.floor(np.log2(margin))
    start, end = np.floor((low - margin) / step) * step, np.ceil((high + margin) / step) * step
    return float(max(start, 0) if low >= 0 else start), float(end)


def _measure(source: ImageSource, bands: tuple[int, ...], apart: bool = False) -> list[tuple[float, ...]]:
    """For all the bands together, or for each: the `_extremes`, and then the ends of its type's range."""
    with suppress(BadImageError, *READ_ERRORS), open_image(source) as image:  # the full reading reports these
        values = read_values(source, image, bands, lambda _: None)
        numbers = np.ascontiguousarray(values.bands, np.float32)
        parts = np.dsplit(numbers, numbers.shape[2]) if apart else [numbers]
        if values.is_deep and all(np.isfinite(part).any() for part in parts):
            return [(*_extremes(part), *values.full_range) for part in parts]
    return []


def _extremes(numbers: np.ndarray) -> tuple[float, float]:
    """The lowest and the highest value that belong to the picture."""
    known = np.isfinite(numbers)
    low, middle, high = np.quantile(numbers[known][:: numbers.size // 100_000 + 1], [0.02, 0.5, 0.98]).tolist()
    # A median removes hot and dead pixels, and keeps small bright objects, which a quantile would cut off.
    filled = np.where(known, numbers, np.float32(middle))
    smooth = np.dstack([cv2.medianBlur(band, 5)[2:-2, 2:-2] for band in cv2.split(filled)])
    return float(smooth.min(initial=low)), float(smooth.max(initial=high))
