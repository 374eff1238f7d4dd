"""NumPy's .npz and .npy files. Nothing in them is unpickled."""

import io
import math
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import UserError, some
from ..spec import check_image_limit
from ..system.hardware import usable_memory
from .container import TextColumns, as_cell, distinct_names

_CHANNELS = (1, 3, 4)
# What may stand beside the split in an array's name, as in train_images, x_train and trainY.
_ROLE = re.compile(r"(?i:images?|imgs?|data|labels?|targets?)|(?<![a-zA-Z])[xy](?![a-z])|[XY](?![a-z])")


class Arrays:
    """An array of images, and one of labels, for each split. An image is named as in `train_images/0`."""

    def __init__(self, path: Path) -> None:
        self.path, arrays = path, _load(path)
        self.images = {key: stack for key, array in arrays.items() if (stack := _as_images(array, path)) is not None}
        self.others = {key: array for key, array in arrays.items() if key not in self.images}
        if not self.images:
            shapes = some(f"{key or 'an array'} of {array.shape}" for key, array in arrays.items())
            raise UserError(
                f"{path} holds {shapes}. Images need the shape N×H×W, or N×H×W×3, and their labels must be in the same file."
            )
        check_image_limit(sum(map(len, self.images.values())), path)
        self.names = [f"{key}/{row}".lstrip("/") for key, stack in self.images.items() for row in range(len(stack))]

    def read(self, name: str) -> bytes:
        key, _, row = name.rpartition("/")
        return as_file(self.images[key][int(row)])

    def table(self) -> tuple[list[str], TextColumns]:
        """The arrays' names tell the splits, and which labels go with which images."""
        splits = {key: _ROLE.sub("", key).strip("_- ").lower() for key in (*self.images, *self.others)}
        if len(self.images) > 1 and len({splits[key] for key in self.images} - {""}) < len(self.images):
            raise UserError(
                f"{self.path} has images in {some(self.images)}. Name each by its split, as in train_images."
            )
        rows: list[dict[str, str]] = []
        for key, stack in self.images.items():
            own = [{"split": splits[key]} if len(self.images) > 1 else {} for _ in stack]
            for other, array in self.others.items():
                is_of_split = len(self.images) == 1 or splits[key] in other.lower()
                if is_of_split and array.shape[:1] == (len(stack),):
                    title = (
                        "label" if splits[other] == splits[key] else other.lower().replace(splits[key], "").strip("_")
                    )
                    _add_columns(own, title or other, array)
            rows += own
        lists = [
            array for key, array in self.others.items() if re.fullmatch(r"(class|label)_?names|classes", key.lower())
        ]
        if lists and lists[0].dtype.kind in "SU":
            names = distinct_names({str(number): as_cell(name) for number, name in enumerate(lists[0].tolist())})
            if all(row.get("label") in names for row in rows):
                rows = [row | {"label": names[row["label"]]} for row in rows]
        titles = dict.fromkeys(title for row in rows for title in row)
        return self.names, {title: [row.get(title, "") for row in rows] for title in titles}


def as_file(pixels: np.ndarray) -> bytes:
    """As an uncompressed picture, so that it is read as any other is. Deep values keep their depth."""
    pixels, file = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels, io.BytesIO()
    if pixels.dtype == np.uint8:
        Image.fromarray(pixels).save(file, "PNG" if pixels.shape[2:] == (4,) else "PPM")
    else:
        import tifffile

        tifffile.imwrite(file, pixels.astype(np.float32), photometric="rgb" if pixels.ndim == 3 else "minisblack")
    return file.getvalue()


def in_8_bits(values: np.ndarray) -> np.ndarray:
    """As uint8, if they are whole numbers from 0 to 255, or fractions from 0 to 1. Others, and uint16, stay deep."""
    if values.dtype in (np.uint8, np.uint16) or not values.size or not 0 <= values.min() <= values.max() <= 255:
        return values
    if values.max() <= 1:
        return np.rint(values * 255.0).astype(np.uint8)
    return small if np.array_equal(small := values.astype(np.uint8), values) else values


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        if path.suffix.lower() == ".npy":
            return {"": np.load(path, mmap_mode="r", allow_pickle=False)}
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if 2 * size > usable_memory():
            raise UserError(
                f"{path} unpacks to {size / 1e9:,.1f} GB, over half of the free memory. Save it as Parquet."
            )
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{path} is damaged, or holds Python objects, which are not loaded because they could run code. Save "
            "plain arrays of numbers or text."
        ) from error


def _as_images(array: np.ndarray, path: Path) -> np.ndarray | None:
    """N×H×W, with any channels last; or None for an array of anything else."""
    if array.dtype.kind not in "buif":
        return None
    if path.suffix.lower() == ".npy" and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS)):
        array = array[None]  # one picture
    elif array.ndim == 2 and (side := math.isqrt(array.shape[1])) ** 2 == array.shape[1] and side >= 16:
        array = array.reshape(-1, side, side)
    elif array.ndim == 4 and array.shape[3] not in _CHANNELS and array.shape[1] in _CHANNELS:
        array = np.moveaxis(array, 1, -1)
    is_stack = (array.ndim == 3 and array.shape[2] > 4) or (array.ndim == 4 and array.shape[3] in _CHANNELS)
    return in_8_bits(array) if is_stack else None


def _add_columns(rows: list[dict[str, str]], title: str, array: np.ndarray) -> None:
    """An array with several numbers for each image gives a column for each class, named by its place."""
    for row, values in zip(rows, array.reshape(len(rows), -1).tolist(), strict=True):
        cells = [as_cell(int(value) if isinstance(value, float) and value.is_integer() else value) for value in values]
        row |= {title: cells[0]} if len(cells) == 1 else {str(place): cell for place, cell in enumerate(cells)}
