"""From a picture to the size and channels that a network takes. Training and prediction both resize here."""

import cv2
import numpy as np

from ..spec import Preprocess, Size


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


def in_three_bands(pixels: np.ndarray) -> np.ndarray:
    """For recognising an image of many bands. Each of them counts, so that none hides a difference."""
    if pixels.shape[2] <= 3:
        return pixels
    return np.dstack([part.mean(axis=2).round() for part in np.array_split(pixels, 3, axis=2)]).astype(np.uint8)


def stretch(pixels: np.ndarray, size: Size) -> np.ndarray:
    if pixels.shape[2:] > (4,):  # OpenCV averages four channels at most
        return np.dstack([stretch(pixels[..., first : first + 4], size) for first in range(0, pixels.shape[2], 4)])
    # Two steps, as INTER_AREA averages (and so does not alias) only when neither side grows.
    shrunk = min(pixels.shape[0], size[0]), min(pixels.shape[1], size[1])
    for (height, width), method in ((shrunk, cv2.INTER_AREA), (size, cv2.INTER_LINEAR)):
        if pixels.shape[:2] != (height, width):
            pixels = cv2.resize(pixels, (width, height), interpolation=method).reshape(height, width, -1)
    return pixels
