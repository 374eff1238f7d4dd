"""How pictures become the network's input: by the user's keys, or else as its weights expect."""

import heapq
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import UserError, some
from ...images.picture import BadImageError, is_deep
from ...images.reader import READ_ERRORS, count_bands, open_image
from ...images.value_range import measure_each_band, measure_value_range
from ...spec import MAX_BANDS, DataSpec, Preprocess
from ...system.console import log
from ..augment import Augmentation
from ..options import DataOptions
from ..samples import Sample
from .inventory import Inventory

MAX_IMAGE_SIDE = 4096
_MEASURED_IMAGES = 200
_NEVER_DEEP = (".jpg", ".jpeg", ".webp", ".bmp", ".gif")


def choose_input(keys: Mapping[str, Any], expected: Preprocess, has_weights: bool) -> dict[str, Any]:
    """`image_size`, `channels`, `resize` and `normalize` of the keys, with each `auto` resolved."""
    defaults = {
        "image_size": expected.size,
        "channels": expected.channels,
        "resize": expected.resize,
        "normalize": "weights" if has_weights else "data",
    }
    chosen = {name: default if keys[name] == "auto" else keys[name] for name, default in defaults.items()}
    size = chosen["image_size"]
    sides: list[Any] = list(size) if isinstance(size, list | tuple) else [size, size]
    if len(sides) != 2 or not all(type(side) is int and 0 < side <= MAX_IMAGE_SIDE for side in sides):
        raise UserError(f"data.image_size={size} must be a number or [height,width], from 1 to {MAX_IMAGE_SIDE}.")
    rounded = [nearest_multiple(side, expected.patch) for side in sides]
    if rounded != sides:
        log.info(
            f"data.image_size is rounded from {sides[0]}×{sides[1]} to {rounded[0]}×{rounded[1]}, a multiple of the "
            f"network's patch of {expected.patch} pixels"
        )
    return chosen | {"image_size": rounded}


def nearest_multiple(side: float, step: int) -> int:
    """At least one step."""
    return max(1, round(side / step)) * step


def choose_preprocess(
    chosen: Mapping[str, Any], expected: Preprocess, augmentation: Augmentation, channel_choices: tuple[int, ...]
) -> Preprocess:
    """From what `choose_input` gives. Under `normalize=data`, the mean and deviation have yet to be measured."""
    (height, width), channels = chosen["image_size"], chosen["channels"]
    if channels not in channel_choices and not (channels > 3 and 3 in channel_choices):
        raise UserError(f"data.channels={channels} is not possible here. Choose {some(channel_choices)}.")
    mean, std = ((0.0,), (1.0,)) if chosen["normalize"] == "none" else (expected.mean, expected.std)
    if len(mean) != channels:
        mean, std = (sum(mean) / len(mean),) * channels, (sum(std) / len(std),) * channels
    preprocess = Preprocess(
        (height, width),
        channels,
        chosen["resize"],
        mean,
        std,
        augmentation.margin,
        augmentation.flips,
        patch=expected.patch,
        reduces_jpegs=expected.reduces_jpegs,
    )
    if preprocess.takes_points and (preprocess.train_size, chosen["normalize"]) != ((1, 1), "none"):
        raise UserError("Points have no size, and take augment=none and data.normalize=none. Remove those keys.")
    return preprocess


def choose_reading(preprocess: Preprocess, samples: list[Sample], options: DataOptions) -> Preprocess:
    """Add the bands, and the scale of all deep images. Under `auto` that is measured."""
    bands, value_range = _all_bands(samples) if options.bands == "all" else options.bands, options.value_range
    if value_range == "auto":
        value_range = None
        if deep := _some_deep_files(samples):
            value_range = measure_each_band(deep, bands) if len(bands) > 3 else measure_value_range(deep, bands)
    if value_range:
        ranges = np.array(value_range).reshape(-1, 2)
        typed = ",".join(f"[{black:g},{white:g}]" for black, white in ranges)
        typed = typed if len(ranges) == 1 else f"[{typed}]"
        if (ranges[:, 0] >= ranges[:, 1]).any() or len(ranges) not in (1, len(bands)):
            raise UserError(
                f"data.value_range={typed} must be [BLACK,WHITE], the lower value first, or a list with such a pair "
                "for each of data.bands."
            )
        log.info(f"Images that are not stored in 8 bits are scaled from black to white by data.value_range={typed}")
    if len(bands) > 3:
        log.info(f"data.bands: the network takes {len(bands)} bands. The pages show band {some(bands[:3])}")
        mean, std = ((float(np.mean(values)),) * len(bands) for values in (preprocess.mean, preprocess.std))
        preprocess = replace(preprocess, channels=len(bands), mean=mean, std=std)
    elif bands:
        log.info(f"data.bands: the picture is made of band {some(bands)}")
    if preprocess.channels > max(3, len(bands)):
        raise UserError(f"data.channels={preprocess.channels} needs as many data.bands. Set those, or data.bands=all.")
    return replace(preprocess, value_range=value_range, bands=bands, allows_loss=options.on_lost_content == "warn")


def _all_bands(samples: list[Sample]) -> tuple[int, ...]:
    """Every one of a sample of the files must have as many."""
    counts = {}
    for sample in samples[:: len(samples) // _MEASURED_IMAGES + 1]:
        with suppress(BadImageError, *READ_ERRORS):  # the full reading reports these
            counts[count_bands(sample.path)] = sample.id
    if len(counts) != 1 or max(counts) > MAX_BANDS:
        found = some(f"{image_id} has {count}" for count, image_id in counts.items()) if counts else "none can be read"
        raise UserError(
            f"data.bands=all needs files with the same number of bands, up to {MAX_BANDS}, but {found}. "
            "List the bands to use, as in data.bands=[1,2,3,4]."
        )
    return tuple(range(1, max(counts) + 1))


def _some_deep_files(samples: list[Sample]) -> list[str]:
    """They are picked by their ids, so that adding an image seldom changes the choice. No test image is."""
    files = (
        each for each in samples if each.path and each.split != "test" and not each.path.lower().endswith(_NEVER_DEEP)
    )
    deep = []
    for sample in heapq.nsmallest(_MEASURED_IMAGES, files, key=lambda sample: zlib.crc32(ascii(sample.id).encode())):
        with suppress(BadImageError, *READ_ERRORS), open_image(sample.path) as image:  # the full reading reports these
            if image is None or is_deep(image):
                deep.append(sample.path)
    return deep


def channel_statistics(inventory: Inventory) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and deviation of up to 1,000 training images."""
    rows, preprocess = inventory.rows[inventory.indices("train")], inventory.store.preprocess
    sums = np.zeros((2, preprocess.channels))
    chosen = rows[:: len(rows) // 1000 + 1]
    for part in np.array_split(chosen, len(chosen) // 16 + 1):
        pixels = inventory.store.take(part, preprocess.size) / 255
        sums += len(part) * np.stack([pixels.mean(axis=(0, 1, 2)), np.square(pixels).mean(axis=(0, 1, 2))])
    mean, square = sums / len(chosen)
    std = np.sqrt(np.maximum(square - mean**2, 1e-4))
    return tuple(mean.round(4).tolist()), tuple(std.round(4).tolist())


def require_fit(spec: DataSpec, preprocess: Preprocess, model_spec: DataSpec, model_preprocess: Preprocess) -> None:
    """Refuse data whose targets or pixels mean something else to the model."""
    if not spec.has_outputs_of(model_spec):
        raise UserError(
            f"The data is {spec.describe()}, but the model is {model_spec.describe()}. Make the module with "
            "for_data(data, …), or score it with `imgcls evaluate`."
        )
    if [column.name for column in spec.inputs] != (needed := [column.name for column in model_spec.inputs]):
        raise UserError(f"The model takes the input_columns {needed}, and the data has others. Give it just those.")
    reading, model_reading = ((each.value_range, each.bands) for each in (preprocess, model_preprocess))
    if reading != model_reading and not model_preprocess.by_loader:
        raise UserError(
            f"The data's value_range and bands are {reading}, but the model's are {model_reading}. Remove them."
        )
    if not model_preprocess.accepts(preprocess):
        raise UserError(
            f"The data gives images of {preprocess.input_shape} by {preprocess.resize}, but the model takes "
            f"{model_preprocess.input_shape} by {model_preprocess.resize}. Leave image_size, channels and resize at auto."
        )
